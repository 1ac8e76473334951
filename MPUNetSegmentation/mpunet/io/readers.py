"""Reading NIfTI, NRRD and MetaImage files. Every failure becomes an InputError."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from mpunet.imaging.itk import get_itk_channels, get_itk_grid
from mpunet.imaging.study import Scan, check_file_size, check_grid
from mpunet.imaging.volume import Grid, Volume
from mpunet.io.bids import read_sidecar
from mpunet.io.formats import ITK_IMAGE_IO_BY_SUFFIX, NIFTI_SUFFIXES, ImageHeader, get_image_suffix
from mpunet.utils.c_runtime import use_utf8_file_names
from mpunet.utils.errors import InputError


def read_header(path: Path) -> ImageHeader:
    """Read and check an image file's header, without its voxels.

    Args:
        path: A NIfTI, NRRD or MetaImage file.

    Returns:
        The header.

    Raises:
        InputError: The file is missing, of another format, damaged or too large.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist: check the path.")
    suffix = get_image_suffix(path)
    if not suffix or not path.is_file():
        raise InputError(f"{path} is not an image: provide a NIfTI, NRRD or MetaImage file.")
    with _convert_read_errors(path):
        if suffix in NIFTI_SUFFIXES:
            from mpunet.io.nifti import read_nifti_header  # Slicer lacks nibabel

            header = read_nifti_header(path)
        else:
            reader = _create_itk_reader(path)
            with use_utf8_file_names():
                reader.ReadImageInformation()
            channel_count = reader.GetNumberOfComponents() * math.prod(reader.GetSize()[3:])
            metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
            voxel_bytes = sitk.Image([1, 1], reader.GetPixelID(), 1).GetSizeOfPixelComponent()
            header = ImageHeader(get_itk_grid(reader), channel_count, voxel_bytes, None, metadata)
    check_grid(header.grid, str(path))
    voxel_count = header.channel_count * math.prod(header.grid.shape)
    check_file_size(voxel_count, header.voxel_bytes, str(path))
    return header


def read_channels(path: Path) -> list[Volume]:
    """Read every volume in an image file.

    Args:
        path: A NIfTI, NRRD or MetaImage file.

    Returns:
        One volume, or one for each index of a fourth axis or for each vector component.

    Raises:
        InputError: As `read_header`, or the voxels are damaged or not real numbers.
    """
    return _read_voxels(path, read_header(path).grid)


def read_volume(path: Path) -> Volume:
    """Read a 3D image file.

    Args:
        path: A NIfTI, NRRD or MetaImage file.

    Returns:
        The volume, in the file's own type and voxel order.

    Raises:
        InputError: As `read_channels`, or the file contains several volumes.
    """
    return _read_voxels(path, read_volume_header(path).grid)[0]


def read_volume_header(path: Path) -> ImageHeader:
    """As `read_header`, but a file that contains several volumes raises InputError too."""
    header = read_header(path)
    if header.channel_count != 1:
        raise InputError(
            f"{path} contains {header.channel_count} volumes: provide a single 3D volume."
        )
    return header


def read_scan(path: Path) -> Scan:
    """As `read_volume`, with the file's NIfTI forms and the acquisition in its JSON sidecar."""
    header = read_volume_header(path)
    (volume,) = _read_voxels(path, header.grid)
    acquisition = read_sidecar(path).acquisition
    return Scan(str(path), volume, (path,), acquisition=acquisition, nifti_forms=header.nifti_forms)


def read_channel_scans(path: Path) -> list[Scan]:
    """As `read_channels`, with the file's NIfTI forms."""
    header = read_header(path)
    return [
        Scan(f"Volume {number} of {path}", volume, (path,), nifti_forms=header.nifti_forms)
        for number, volume in enumerate(_read_voxels(path, header.grid), 1)
    ]


def _read_voxels(path: Path, grid: Grid) -> list[Volume]:
    with _convert_read_errors(path):
        if get_image_suffix(path) in NIFTI_SUFFIXES:
            from mpunet.io.nifti import read_nifti_voxels

            arrays = read_nifti_voxels(path)
        else:
            with use_utf8_file_names():
                arrays = get_itk_channels(_create_itk_reader(path).Execute())
    if arrays.dtype.kind not in "iuf":
        raise InputError(
            f"{path} has colour or complex voxels of type {arrays.dtype}: "
            "provide the grey-scale scan."
        )
    return [Volume(array, grid.index_to_lps) for array in arrays]


def _create_itk_reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(ITK_IMAGE_IO_BY_SUFFIX[str(get_image_suffix(path))])
    reader.SetFileName(str(path))
    return reader


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{path} may not be read: check its permissions.") from error
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error) as error:
        raise InputError(
            f"{path} is truncated, damaged or not an image: copy or export it again."
        ) from error
