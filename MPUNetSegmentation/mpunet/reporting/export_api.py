"""`mpunet.export`: converting saved labels, from Python."""

import dataclasses
import os
from pathlib import Path

from mpunet.analysis.label_mapping import Assignments
from mpunet.io.case_loading import load_labelled_case
from mpunet.io.sources import Source, load_study
from mpunet.models.registry import ModelName, find_model
from mpunet.reporting.export import Export, check_export_path, export_case


def export(
    model: ModelName,
    study: str | os.PathLike[str] | None = None,
    /,
    *,
    labels: str | os.PathLike[str],
    output: str | os.PathLike[str],
    margin_mm: float = 0.0,
    with_images: bool = False,
    count_as: Assignments | None = None,
    psa: float | None = None,
    any_examination: bool = False,
    override_checks: bool = False,
    overwrite: bool = False,
    **sources: Source | None,
) -> Export:
    """Convert saved labels: `export("brain", "study", labels="a.seg.nrrd", output="a.stl")`.

    Args:
        model: "brain", "prostate" or the path of an exported model. It does not segment.
        study: A directory to search for the sequences, or a 4D file.
        labels: A label map, a .seg.nrrd file or a DICOM Segmentation.
        output: Its suffix selects the format.
        margin_mm: As for `export_case`.
        with_images: As for `export_case`.
        count_as: The model's label that a value or a segment of the file counts as, or "none".
        psa: The prostate-specific antigen in ng/mL, for a report.
        any_examination: Allow DICOM objects of different patients or examinations.
        override_checks: For a report, use scans that the input checks would drop or refuse.
        overwrite: Allow replacing any file but an input or a scan.
        **sources: Paths or SimpleITK images by sequence key; they override those in `study`.

    Returns:
        The files, and the warnings about the labels and the export.

    Raises:
        InputError: An input is invalid, or `output` may not or cannot be written.
    """
    label_path, output_path = Path(labels).expanduser(), Path(output).expanduser()
    output_format = check_export_path(output_path, [label_path], margin_mm, overwrite)
    loaded_model = find_model(model)
    provided = {key: source for key, source in sources.items() if source is not None}
    case = load_labelled_case(
        loaded_model,
        load_study(study, provided, loaded_model.config),
        label_path,
        psa=psa,
        count_as=count_as,
        align=output_format.is_report,
        any_examination=any_examination,
        override_checks=override_checks,
    )
    result = export_case(
        case, output_path, margin_mm=margin_mm, with_images=with_images, overwrite=overwrite
    )
    return dataclasses.replace(result, warnings=(*case.warnings, *result.warnings))
