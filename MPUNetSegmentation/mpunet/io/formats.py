"""The image file formats: their suffixes, and what their headers have in common."""

from dataclasses import dataclass
from pathlib import Path

from mpunet.imaging.study import NiftiForms
from mpunet.imaging.volume import Grid

NIFTI_SUFFIXES = (".nii.gz", ".nii")
ITK_IMAGE_IO_BY_SUFFIX = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, *ITK_IMAGE_IO_BY_SUFFIX)
_OTHER_SUFFIXES = (
    *(".json", ".txt", ".csv", ".tsv", ".xml", ".html", ".png", ".jpg", ".pdf"),
    *(".bval", ".bvec", ".raw"),
)


@dataclass(frozen=True)
class ImageHeader:
    grid: Grid
    channel_count: int
    voxel_bytes: int  # once decoded
    nifti_forms: NiftiForms | None
    metadata: dict[str, str]  # for NIfTI, "descrip" alone


def get_image_suffix(path: Path | str) -> str | None:
    """Return the suffix of `path` in lower case, or None if it is not an image format's."""
    name = str(path).lower()
    return next((suffix for suffix in _IMAGE_SUFFIXES if name.endswith(suffix)), None)


def may_be_dicom(path: str) -> bool:
    """Return whether the suffix of `path` is none of another format: DICOM files have any."""
    return not path.lower().endswith(_IMAGE_SUFFIXES + _OTHER_SUFFIXES)


def get_image_stem(path: Path) -> str | None:
    """Return the name of `path` without its image suffix, or None if it has none."""
    suffix = get_image_suffix(path)
    return path.name[: -len(suffix)] if suffix else None
