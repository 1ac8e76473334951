"""Writing a label map as NIfTI, NRRD, MetaImage or a Slicer segmentation."""

import errno
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mpunet.analysis.label_origin import format_origin_tags
from mpunet.analysis.structures import Structure
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.formats import NIFTI_SUFFIXES
from mpunet.io.output_formats import get_output_format
from mpunet.io.seg_nrrd import build_seg_nrrd_metadata
from mpunet.models.config import Label
from mpunet.utils.c_runtime import use_utf8_file_names

_ORIGIN_KEY = "MPUNet_Origin"


def write_labels(
    labels: Volume,
    segments: Sequence[Label],
    reference_scan: Scan,
    path: Path,
    tags: Mapping[str, str] | None = None,
    overlays: Sequence[Structure] = (),
) -> None:
    """Write a label map, not atomically.

    Args:
        labels: Label values of type uint8, on the grid of `reference_scan`.
        segments: The names, colours and terminology of those values.
        reference_scan: A NIfTI file gets its sform and qform.
        path: Its suffix selects the format: .nii.gz, .nii, .seg.nrrd, .nrrd or .mha.
        tags: From `build_origin_tags`.
        overlays: Further structures on the same grid, for .seg.nrrd; each takes a layer.

    Raises:
        OSError: The file cannot be written completely.
    """
    suffix, tags = get_output_format(path).suffix, tags or {}
    if suffix in NIFTI_SUFFIXES:
        from mpunet.io.nifti import write_nifti  # Slicer has no nibabel

        write_nifti(labels, path, reference_scan.nifti_forms, format_origin_tags(tags))
        return
    image, metadata = to_itk_image(labels), {_ORIGIN_KEY: format_origin_tags(tags)}
    if suffix == ".seg.nrrd":
        metadata = build_seg_nrrd_metadata(labels, segments, tags, overlays)
    if overlays:
        masks = [Volume(s.build_mask().view(np.uint8), labels.index_to_lps) for s in overlays]
        image = sitk.Compose([image, *map(to_itk_image, masks)])
    for key, value in metadata.items():
        image.SetMetaData(key, value)
    try:
        with use_utf8_file_names():
            sitk.WriteImage(image, path, useCompression=True)
    except RuntimeError as error:
        raise OSError(errno.EIO, "the disk may be full") from error
    # Both writers ignore an error while closing the file, as on a full disk.
    if not _has_stream_trailer(path, suffix, sitk.GetArrayViewFromImage(image).data):
        raise OSError(errno.EIO, "the disk may be full")


def _has_stream_trailer(path: Path, suffix: str, voxels: memoryview) -> bool:
    """Check the last field of the compressed `voxels`: zlib's checksum, or gzip's size."""
    if suffix == ".mha":
        return path.read_bytes().endswith(zlib.adler32(voxels).to_bytes(4, "big"))
    return path.read_bytes().endswith((voxels.nbytes % 2**32).to_bytes(4, "little"))
