"""NIfTI files.

SimpleITK is not used: it reads a truncated file silently, rejects a sheared one, and takes the
voxels of x.nii when asked for x.nii.gz.
"""

import gzip
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.study import NiftiForms
from mpunet.imaging.volume import Grid, Volume, convert_ras_lps
from mpunet.io.formats import ImageHeader
from mpunet.utils.errors import InputError

# nibabel logs each fault of a header before raising; the InputError suffices.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

_NIBABEL_ERRORS = (
    nibabel.filebasedimages.ImageFileError,
    nibabel.spatialimages.HeaderDataError,
    nibabel.wrapstruct.WrapStructError,
)

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns
_SCANNER_XFORM_CODE = 1
_SCALED_TYPE = np.dtype(np.float32)
_FORM_TOLERANCE_MM = 1e-3

# A qform cannot represent shear; below this, other tools treat the two forms as equal.
_MAX_QFORM_SHEAR = 1e-3


def read_nifti_header(path: Path) -> ImageHeader:
    """Read a file's geometry.

    Args:
        path: A NIfTI-1 or NIfTI-2 file.

    Returns:
        The header. Its grid is in millimetres, and lies where Slicer positions the file.

    Raises:
        InputError: The file has neither an sform nor a qform.
    """
    with _open_image(path) as image:
        if not (image.header["sform_code"] or image.header["qform_code"]):
            raise InputError(
                f"{path} has sform_code=0 and qform_code=0, so no orientation: export it again."
            )
    mm_per_unit = _MM_PER_UNIT_CODE.get(int(image.header["xyzt_units"]) & 7, 1.0)
    to_mm = np.diag([mm_per_unit] * 3 + [1])
    forms = _get_differing_forms(image.header, to_mm)
    ijk_to_ras = _select_form(forms) if forms else to_mm @ image.affine
    shape = (*image.shape, 1, 1)
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    voxel_bytes = max(image.get_data_dtype().itemsize, _SCALED_TYPE.itemsize if is_scaled else 1)
    grid = Grid(shape[2::-1], convert_ras_lps(ijk_to_ras))
    metadata = {"descrip": image.header["descrip"].item().decode("latin-1")}
    return ImageHeader(grid, math.prod(shape[3:]), voxel_bytes, forms, metadata)


def read_nifti_voxels(path: Path) -> NDArray[Any]:
    """Read a file's voxels.

    Args:
        path: A NIfTI-1 or NIfTI-2 file.

    Returns:
        An array of (channel, slice, row, column), in native byte order.
    """
    with _open_image(path) as image:
        array: NDArray[Any] = image.dataobj.get_unscaled().T
        image.dataobj.file_like.read(1)  # gzip verifies the checksum only at the end of the file
    if (image.dataobj.slope, image.dataobj.inter) != (1, 0):  # nibabel would make float64 copies
        array = array.astype(np.promote_types(array.dtype, _SCALED_TYPE))
        array *= image.dataobj.slope
        array += image.dataobj.inter
    return array.reshape(-1, *array.shape[-3:]).astype(array.dtype.newbyteorder("="), copy=False)


def write_nifti(
    volume: Volume, path: Path, forms: NiftiForms | None = None, description: str = ""
) -> None:
    """Write a NIfTI-1 file, not atomically.

    Args:
        volume: If its grid is sheared, the file gets an sform alone.
        path: Ends in .nii or .nii.gz.
        forms: Those of the scan whose grid `volume` has, to write in place of its own matrix.
        description: For the header's `descrip`: at most 79 ASCII characters.
    """
    ijk_to_ras = convert_ras_lps(volume.index_to_lps)
    image: Any = nibabel.Nifti1Image(volume.array.T, ijk_to_ras)
    if forms is None:
        qform_code = 0 if _is_sheared(ijk_to_ras) else _SCANNER_XFORM_CODE
        forms = NiftiForms(ijk_to_ras, _SCANNER_XFORM_CODE, ijk_to_ras, qform_code)
    image.set_qform(forms.qform, forms.qform_code)
    image.set_sform(forms.sform, forms.sform_code)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    # `to_filename` leaves the file open after an error, and Windows cannot delete an open file.
    with nibabel.openers.ImageOpener(str(path), "wb") as file:
        image.to_stream(file)


def _get_differing_forms(header: Any, to_mm: NDArray[np.float64]) -> NiftiForms | None:
    sform_code, qform_code = int(header["sform_code"]), int(header["qform_code"])
    if not (sform_code and qform_code):
        return None
    try:
        sform, qform = to_mm @ header.get_sform(), to_mm @ header.get_qform()
    except (ValueError, *_NIBABEL_ERRORS):  # no valid quaternion
        return None
    if not np.isfinite(qform).all() or np.allclose(sform, qform, atol=_FORM_TOLERANCE_MM):
        return None
    return NiftiForms(sform, sform_code, qform, qform_code)


def _select_form(forms: NiftiForms) -> NDArray[np.float64]:
    """Follow ITK, so that every output overlays the scan in Slicer; but keep a stack's shear."""
    has_same_origin = np.allclose(forms.sform[:, 3], forms.qform[:, 3], atol=_FORM_TOLERANCE_MM)
    if _is_sheared(forms.sform):
        return forms.sform if has_same_origin else forms.qform
    return forms.sform if forms.sform_code == _SCANNER_XFORM_CODE else forms.qform


def _is_sheared(matrix: NDArray[np.float64]) -> bool:
    cosines = matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(min=1e-12)
    return not np.allclose(cosines.T @ cosines, np.eye(3), atol=_MAX_QFORM_SHEAR)


@contextmanager
def _open_image(path: Path) -> Iterator[Any]:
    # With a path in place of a file object, nibabel would open x.nii when asked for x.Nii.
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        header_bytes = file.read(nibabel.Nifti2Header.sizeof_hdr)
        is_nifti2 = nibabel.Nifti2Header.may_contain_header(header_bytes)
        image_type = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
        try:
            yield image_type.from_file_map(image_type.make_file_map({"image": file}), mmap=False)
        except _NIBABEL_ERRORS as error:
            raise ValueError(f"{path} has an invalid NIfTI header") from error
