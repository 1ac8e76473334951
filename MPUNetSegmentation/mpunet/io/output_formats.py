"""The formats in which a labelled case can be written. Slicer's process imports this."""

from dataclasses import dataclass
from pathlib import Path

from mpunet.utils.errors import InputError

MAX_MARGIN_MM = 50.0


class MissingSeriesError(InputError):
    """A DICOM format has no series to refer to; `with_images` provides one."""


@dataclass(frozen=True)
class OutputFormat:
    """A format of `export_case`.

    Attributes:
        name: Selects it where there is no file name.
        suffix: Selects it in a file name.
        title: Names it in a menu or a message.
        is_dicom: It refers to a DICOM series.
        allows_overlap: It can hold a margin and the user's own segments beside the labels.
        is_report: It holds the report, which needs the sequences aligned.
    """

    name: str
    suffix: str
    title: str
    is_dicom: bool = False
    allows_overlap: bool = False
    is_report: bool = False


OUTPUT_FORMATS = (
    OutputFormat("nii.gz", ".nii.gz", "NIfTI label map"),
    OutputFormat("nii", ".nii", "Uncompressed NIfTI label map"),
    OutputFormat("seg.nrrd", ".seg.nrrd", "Slicer segmentation", allows_overlap=True),
    OutputFormat("nrrd", ".nrrd", "NRRD label map"),
    OutputFormat("mha", ".mha", "MetaImage label map"),
    OutputFormat("seg", ".dcm", "DICOM Segmentation", is_dicom=True, allows_overlap=True),
    OutputFormat(
        "rtstruct", ".rtstruct.dcm", "DICOM RT Structure Set", is_dicom=True, allows_overlap=True
    ),
    OutputFormat(
        "pdf.dcm", ".pdf.dcm", "Report as DICOM encapsulated PDF", is_dicom=True, is_report=True
    ),
    OutputFormat("stl", ".stl", "STL surfaces", allows_overlap=True),
)


def get_output_format(path: Path) -> OutputFormat:
    """Select a format by the longest suffix that matches, in any letter case.

    Args:
        path: The file to write.

    Returns:
        The format.

    Raises:
        InputError: No format has that suffix.
    """
    # The dot makes "rtstruct.dcm" a structure set too.
    matches = [f for f in OUTPUT_FORMATS if f".{path.name.lower()}".endswith(f.suffix)]
    if not matches or not path.suffix:
        suffixes = ", ".join(output_format.suffix for output_format in OUTPUT_FORMATS)
        raise InputError(f"{path} cannot be written: name a file with the suffix {suffixes}.")
    return max(matches, key=lambda output_format: len(output_format.suffix))


def find_output_format(name: str) -> OutputFormat:
    """Select a format by its name or its suffix, with or without the dot, in any letter case.

    Args:
        name: Such as "rtstruct" or ".seg.nrrd".

    Returns:
        The format.

    Raises:
        InputError: There is no such format.
    """
    key = name.strip().lower().removeprefix(".")
    for output_format in OUTPUT_FORMATS:
        if key in (output_format.name, output_format.suffix[1:]):
            return output_format
    names = ", ".join(output_format.name for output_format in OUTPUT_FORMATS)
    raise InputError(f"'{name}' is not an output format: choose from {names}.")


def check_margin(margin_mm: float, output_format: OutputFormat) -> None:
    """Raise InputError unless `margin_mm` is 0, or in range and `output_format` can hold it."""
    if not 0 <= margin_mm <= MAX_MARGIN_MM:
        raise InputError(
            f"margin_mm must be in [0, {MAX_MARGIN_MM:g}], got {margin_mm:g}: correct or omit it."
        )
    if margin_mm and not output_format.allows_overlap:
        suffixes = ", ".join(f.suffix for f in OUTPUT_FORMATS if f.allows_overlap)
        raise InputError(
            f"A {output_format.suffix} file cannot hold a margin: omit it, or write {suffixes}."
        )


def create_missing_series_error(source: str, cause: str) -> MissingSeriesError:
    """Return the error for the scan named `source`; `cause` is a predicate, such as "is not"."""
    return MissingSeriesError(
        f"A DICOM export must refer to a DICOM series, and {source} {cause}: provide the original "
        "DICOM files, or add --with-images (in Python, with_images=True) to write the scan too, "
        "as a new anonymous series."
    )
