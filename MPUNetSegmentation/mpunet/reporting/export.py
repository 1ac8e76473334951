"""Writing a labelled case in any output format: the one implementation behind every front end."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mpunet.analysis.label_origin import build_origin_tags
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.structures import Structure, build_structures
from mpunet.anatomy.report_registry import get_report_profile
from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Grid, Volume
from mpunet.io.output_formats import (
    MissingSeriesError,
    OutputFormat,
    check_margin,
    get_output_format,
)
from mpunet.io.ownership import check_output_file, compute_model_id, write_output
from mpunet.io.writers import write_labels
from mpunet.models.config import Label
from mpunet.utils.errors import WarningRecord

if TYPE_CHECKING:
    from mpunet.io.dicom.converted_series import ConvertedSeries
    from mpunet.io.dicom.source_series import SourceSeries

_Writer = Callable[[Path], None]

_MAX_SLUG_LENGTH = 40


@dataclass(frozen=True)
class Export:
    """What `export_case` wrote.

    Attributes:
        paths: The named file, then any further STL files or the directory of a converted scan.
        warnings: What the user should know about these files.
    """

    paths: tuple[Path, ...]
    warnings: tuple[WarningRecord, ...]


def check_export_path(
    path: Path, input_paths: Iterable[Path], margin_mm: float = 0.0, overwrite: bool = False
) -> OutputFormat:
    """Make those checks of `export_case` that need no study, so that a command can fail early.

    Args:
        path: The output file.
        input_paths: Files that must not be replaced.
        margin_mm: As for `export_case`.
        overwrite: As for `export_case`.

    Returns:
        The format that `path` selects.

    Raises:
        InputError: The suffix or `margin_mm` is invalid, or `path` may not be replaced.
    """
    output_format = get_output_format(path)
    check_margin(margin_mm, output_format)
    check_output_file(path, input_paths, overwrite=overwrite)
    return output_format


def export_case(
    case: LabelledCase,
    path: Path,
    *,
    margin_mm: float = 0.0,
    with_images: bool = False,
    overwrite: bool = False,
) -> Export:
    """Write a case atomically, in the format that the suffix of `path` selects.

    Args:
        case: The study and its labels.
        path: The output file. An STL file holds all labels together, and each other structure
            gets a file beside it.
        margin_mm: Add a structure of all labels with this margin, within the brain if there is one.
        with_images: If a DICOM format has no series to refer to, write the reference scan beside
            `path` as a new, anonymous one.
        overwrite: As for `write_output`.

    Returns:
        The files, and the warnings.

    Raises:
        InputError: The suffix or `margin_mm` is invalid, or a file cannot be written.
        MissingSeriesError: A DICOM format has no series to refer to, and `with_images` is false.
        OutputExistsError: A file may not be replaced, and `overwrite` is false.
    """
    output_format, converted = get_output_format(path), None
    check_margin(margin_mm, output_format)
    grid, warnings = case.reference_scan.volume.grid, list[WarningRecord]()
    if output_format.is_dicom:
        series, converted = _find_series(case.reference_scan, with_images)
        grid, warnings = series.grid, list(series.warnings)
    structures: list[Structure] = []
    if output_format.allows_overlap:
        structures, margin_warnings = _build_structures(case, grid, margin_mm)
        warnings += margin_warnings
    elif case.extra_segments and not output_format.is_dicom:
        warnings.append(_create_omission_warning(case, output_format))

    if output_format.is_dicom:
        writers = {path: _create_dicom_writer(case, structures, series, output_format)}
    elif output_format.name == "stl":
        writers = _create_stl_writers(structures, path)
    else:
        writers = {path: functools.partial(_write_label_map, case, structures)}
    paths = list(writers)
    with ExitStack() as stack:
        # No file is replaced until all of them are written.
        for output_path, write in writers.items():
            write(stack.enter_context(write_output(output_path, case, overwrite=overwrite)))
        if converted:
            from mpunet.io.dicom.converted_series import write_converted_series

            paths.append(write_converted_series(converted, path.parent))
            warnings.append(_create_conversion_warning(converted))
    return Export(tuple(paths), tuple(warnings))


def _find_series(scan: Scan, with_images: bool) -> tuple["SourceSeries", "ConvertedSeries | None"]:
    # The DICOM modules are imported on demand, because pydicom is slow to load.
    from mpunet.io.dicom.converted_series import convert_scan
    from mpunet.io.dicom.source_series import read_source_series

    try:
        return read_source_series(scan), None
    except MissingSeriesError:
        if not with_images:
            raise
    converted = convert_scan(scan.volume)
    return converted.series, converted


def _build_structures(
    case: LabelledCase, grid: Grid, margin_mm: float
) -> tuple[list[Structure], list[WarningRecord]]:
    profile = get_report_profile(case.model.config.report)
    if margin_mm:
        case = dataclasses.replace(case, brain_mask=profile.get_brain_mask(case))
    foreground = Label(1, profile.foreground_name, (0, 0, 0), profile.region_terminology)
    return build_structures(case, grid, foreground, margin_mm)


def _build_tags(case: LabelledCase) -> dict[str, str]:
    return build_origin_tags(case.labels, case.origin, compute_model_id(case.model))


def _write_label_map(case: LabelledCase, structures: Sequence[Structure], path: Path) -> None:
    grid = case.reference_scan.volume.grid
    labels = Volume(resample_labels(case.labels, grid), grid.index_to_lps)
    overlays = [structure for structure in structures if structure.kind in ("margin", "extra")]
    write_labels(labels, case.segments, case.reference_scan, path, _build_tags(case), overlays)


def _create_dicom_writer(
    case: LabelledCase,
    structures: Sequence[Structure],
    series: "SourceSeries",
    output_format: OutputFormat,
) -> _Writer:
    from mpunet.io.dicom import encapsulated_pdf, rtstruct, seg

    if output_format.name == "rtstruct":
        return functools.partial(rtstruct.write_rtstruct, structures, series)
    if output_format.name == "seg":
        segments = [structure for structure in structures if structure.kind != "region"]
        return functools.partial(seg.write_dicom_seg, segments, series, _build_tags(case))
    from mpunet.reporting.case_report import build_report

    return lambda path: encapsulated_pdf.write_encapsulated_pdf(
        build_report(case).to_pdf(), series, path
    )


def _create_stl_writers(structures: Sequence[Structure], path: Path) -> dict[Path, _Writer]:
    from mpunet.analysis.surfaces import build_surface
    from mpunet.io.stl import write_stl

    def write_structure(structure: Structure, output_path: Path) -> None:
        write_stl(build_surface(structure.cropped_volume), structure.algorithm_type, output_path)

    structures_by_path = {path: structures[0]}
    for structure in structures[1:]:
        slug = "-".join(re.findall(r"[^\W_]+", structure.label.name.lower()))[:_MAX_SLUG_LENGTH]
        stem = f"{path.stem}_{slug or 'segment'}"
        sibling, number = path.with_stem(stem), 1
        while sibling in structures_by_path:
            number += 1
            sibling = path.with_stem(f"{stem}-{number}")
        structures_by_path[sibling] = structure
    return {
        output_path: functools.partial(write_structure, structure)
        for output_path, structure in structures_by_path.items()
        # An empty structure needs a file only to replace its earlier surface.
        if output_path == path or structure.cropped_mask.size or output_path.exists()
    }


def _create_omission_warning(case: LabelledCase, output_format: OutputFormat) -> WarningRecord:
    names = [extra.label.name for extra in case.extra_segments]
    message = (
        f"A {output_format.suffix} file holds the model's labels alone, so it lacks "
        f"{', '.join(map(repr, names))}."
    )
    return WarningRecord("omitted_segments", message, {"segments": names})


def _create_conversion_warning(converted: "ConvertedSeries") -> WarningRecord:
    patient_id = converted.series.study.PatientID
    message = (
        f"The export refers to a new series in {converted.directory_name}, of the patient "
        f"{patient_id}: import both. It does not link to the patient's own DICOM images."
    )
    return WarningRecord("converted_scan", message, {"patient_id": patient_id})
