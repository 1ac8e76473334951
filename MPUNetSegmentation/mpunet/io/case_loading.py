"""Building a labelled case from a study and a label file, without segmenting."""

import dataclasses
from pathlib import Path

import numpy as np

from mpunet.analysis.label_mapping import Assignments
from mpunet.analysis.labelled_case import LabelledCase, LabelOrigin, check_psa
from mpunet.analysis.measurements import crop_to_foreground
from mpunet.anatomy.input_stage import prepare_study
from mpunet.anatomy.registry import get_anatomy_profile
from mpunet.imaging.study import Scan, Study, check_same_dicom_study
from mpunet.imaging.volume import Grid
from mpunet.models.registry import Model
from mpunet.transforms.field_of_view import check_field_of_view, find_field_of_view
from mpunet.transforms.sanitization import sanitize_volume
from mpunet.utils.errors import (
    OverridableInputError,
    WarningRecord,
    override_failures,
    split_outcomes,
)

_GRID_TOLERANCE_MM = 1e-3


def load_labelled_case(
    model: Model,
    study: Study,
    label_path: Path,
    *,
    psa: float | None = None,
    origin: LabelOrigin | None = None,
    count_as: Assignments | None = None,
    align: bool = True,
    any_examination: bool = False,
    override_checks: bool = False,
) -> LabelledCase:
    """Read saved labels for a study.

    Args:
        model: Defines the labels and the input stage.
        study: The scans by sequence key.
        label_path: A label map, a .seg.nrrd file or a DICOM Segmentation.
        psa: The prostate-specific antigen in ng/mL, if known.
        origin: Replaces what the file itself says about its origin.
        count_as: As for `read_labels`.
        align: Apply `align_labelled_case`, which a report needs.
        any_examination: Allow DICOM objects of different patients or examinations.
        override_checks: As for `align_labelled_case`.

    Returns:
        The case.

    Raises:
        InputError: The labels or `psa` are invalid, or the study does not suit the model.
    """
    from mpunet.io.label_readers import read_labels  # Slicer's worker lacks the readers' packages

    check_psa(psa)
    if not any_examination:
        check_same_dicom_study((scan.source, scan.dicom_study_id) for scan in study.values())
    saved = read_labels(
        label_path, model, study, count_as=count_as, any_examination=any_examination
    )
    # The path may name the patient, and a report prints these messages.
    warnings = [
        dataclasses.replace(w, message=w.message.replace(str(label_path), "The label file"))
        for w in saved.warnings
    ]
    profile = get_anatomy_profile(model.config.preprocessing.anatomy)
    case = LabelledCase(
        model=model,
        study=study,
        reference=saved.reference,
        labels=saved.labels,
        segments=saved.segments,
        origin=origin or saved.origin,
        warnings=(*warnings, *profile.check_volume_range(saved.labels.nonzero_ml)),
        psa=psa,
        extra_segments=saved.extra_segments,
    )
    return align_labelled_case(case, override_checks=override_checks) if align else case


def align_labelled_case(case: LabelledCase, *, override_checks: bool = False) -> LabelledCase:
    """Run the model's input stage on a case's scans.

    Args:
        case: Its labels stay where they are.
        override_checks: Use scans that the input checks would drop or refuse.

    Returns:
        `case` with the transforms, the brain mask and the stage's warnings, and without the
        sequences that the stage dropped.

    Raises:
        OverridableInputError: A check failed, and dropping sequences does not resolve it or
            would drop the one that the labels lie on; or the scan's edge cuts the labels off.
        InputError: The study does not suit the model.
    """
    aligned = prepare_study(case.study, case.model.config, override_checks=override_checks)
    reference = case.reference
    if cause := aligned.dropped_sequences.get(reference):
        reference = aligned.reference
        if not _is_same_grid(case.reference_scan.volume.grid, case.study[reference].volume.grid):
            raise OverridableInputError(
                f"{cause}, and the labels lie on that scan: provide the right one."
            )
    edge_warnings = _check_edges(case, case.study[reference], override_checks)
    to_reference = np.linalg.inv(aligned.transforms[reference])
    known_messages = {warning.message for warning in case.warnings}
    new_warnings = [
        warning
        for warning in (*aligned.warnings, *edge_warnings)
        if warning.message not in known_messages
        # That one gives the model's accuracy, which says nothing about other labels.
        and (warning.code != "missing_sequences" or case.origin != "unknown")
    ]
    return dataclasses.replace(
        case,
        study={key: scan for key, scan in case.study.items() if key in aligned.transforms},
        dropped_scans={
            **case.dropped_scans,
            **{k: case.study[k] for k in aligned.dropped_sequences},
        },
        reference=reference,
        transforms={key: to_reference @ matrix for key, matrix in aligned.transforms.items()},
        brain_mask=aligned.brain_mask and aligned.brain_mask.apply_transform(to_reference),
        warnings=(*new_warnings, *case.warnings),
    )


def _check_edges(case: LabelledCase, scan: Scan, override_checks: bool) -> list[WarningRecord]:
    """Refuse labels that the edge of `scan` cuts off, or warn if the model names no anatomy."""
    config = case.model.config
    masked = config.preprocessing.normalisation == "foreground"
    volume, _ = sanitize_volume(scan, masked)
    labels, field_of_view = crop_to_foreground(case.labels), find_field_of_view(volume, masked)
    if config.preprocessing.anatomy and config.report != "volumes":
        outcomes = check_field_of_view(labels, field_of_view, scan.source, "segmentation")
    else:
        profile = get_anatomy_profile(None)
        outcomes = profile.check_labels(labels, volume, field_of_view, scan.source, config.report)
    failures, warnings = split_outcomes(outcomes)
    return [*override_failures(failures, override_checks), *warnings]


def _is_same_grid(first: Grid, second: Grid) -> bool:
    return first.shape == second.shape and np.allclose(
        first.index_to_lps, second.index_to_lps, atol=_GRID_TOLERANCE_MM
    )
