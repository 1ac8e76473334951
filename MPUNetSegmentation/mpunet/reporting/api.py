"""`mpunet.report`: the report of saved labels, from Python."""

import os
from pathlib import Path

from mpunet.analysis.label_mapping import Assignments
from mpunet.io.case_loading import load_labelled_case
from mpunet.io.sources import Source, load_study
from mpunet.models.registry import ModelName, find_model
from mpunet.reporting.case_report import Report, build_report


def report(
    model: ModelName,
    study: str | os.PathLike[str] | None = None,
    /,
    *,
    labels: str | os.PathLike[str],
    psa: float | None = None,
    patient: str | bool | None = None,
    count_as: Assignments | None = None,
    any_examination: bool = False,
    override_checks: bool = False,
    **sources: Source | None,
) -> Report:
    """Measure saved labels: `report("brain", "study", labels="edited.seg.nrrd").save("r.pdf")`.

    Args:
        model: "brain", "prostate" or the path of an exported model. It does not segment.
        study: A directory to search for the sequences, or a 4D file.
        labels: A label map, a .seg.nrrd file or a DICOM Segmentation.
        psa: The prostate-specific antigen in ng/mL.
        patient: A text that names the patient, or True to take one from the DICOM header.
        count_as: The model's label that a value or a segment of the file counts as, or "none".
        any_examination: Allow DICOM objects of different patients or examinations.
        override_checks: Use scans that the input checks would drop or refuse.
        **sources: Paths or SimpleITK images by sequence key; they override those in `study`.

    Returns:
        The report.

    Raises:
        InputError: The model, the study, the labels or `psa` are invalid.
    """
    loaded_model = find_model(model)
    provided = {key: source for key, source in sources.items() if source is not None}
    case = load_labelled_case(
        loaded_model,
        load_study(study, provided, loaded_model.config),
        Path(labels).expanduser(),
        psa=psa,
        count_as=count_as,
        any_examination=any_examination,
        override_checks=override_checks,
    )
    return build_report(case, patient=patient)
