"""The layouts that `mpunet batch` takes: PACS exports, DICOM discs, BIDS and case directories."""

from collections import Counter
from pathlib import Path

from mpunet.cli.batch.naming import get_base_name
from mpunet.io.candidates import ImageFile
from mpunet.io.cohort import Candidate, CohortCase, discover_cases, override_choices
from mpunet.io.discovery import Requirements, get_sequence_keys
from mpunet.models.registry import find_model, list_bundled_models
from mpunet.utils.errors import InputError
from mpunet_training.data.cases import ScanFile, SourceCase, map_cases, summarize_names
from mpunet_training.data.layouts.label_sources import CaseLabels, find_labels
from mpunet_training.data.layouts.records import CaseSelection, Layout


def read_cohort(root: Path, requirements: Requirements, selection: CaseSelection) -> Layout:
    """Discover the cases as a batch does, and pair them with their labels.

    Args:
        root: The cohort's directory, absolute.
        requirements: The model's config or the sequence keys; if empty, the bundled models' keys.
        selection: Which cases to use, and where their labels are.

    Returns:
        The layout. A study without labels is left out with a warning, except in a directory for
        each case with its labels beside the scans.

    Raises:
        InputError: A labelled case has a damaged or ambiguous scan, or several label files; or a
            label file belongs to no case.
    """
    requirements = requirements or _list_bundled_sequence_keys()
    keys = get_sequence_keys(requirements)
    label_directory = selection.label_directory and selection.label_directory.resolve()
    cohort = discover_cases(root, requirements, excluded=list(filter(None, [label_directory])))
    found = find_labels(root, cohort.cases, label_directory, selection.include_unedited)
    names = _assign_names(cohort.cases) | found.names
    selected = [case for case in cohort.cases if names[case.id] not in selection.excluded_names]
    expects_labels = not (label_directory or cohort.is_bids) and all(c.path for c in cohort.cases)
    unlabelled = {
        case.id: names[case.id]
        for case in selected
        if case.id not in found.labels and not expects_labels
    }
    labelled = [case for case in selected if case.id not in unlabelled]
    warnings = [*cohort.skipped, *found.warnings]
    if left_out := [name for key, name in unlabelled.items() if key not in found.names]:
        warnings.append(f"Left out, as they have no labels: {summarize_names(left_out)}.")

    def build_case(case: CohortCase) -> SourceCase:
        name = names[case.id]
        try:
            labels = _require_one_label_file(case, found.labels.get(case.id, []))
            selections = {key: text for key, text in labels.selections.items() if key in keys}
            case = override_choices(case, selections, requirements)
            warnings.extend(f"Case {name}: {text}" for text in _check_choices(case, labels))
        except InputError as error:
            raise InputError(f"Case {name}: {error}") from error
        scans = {key: _locate_scan(choice.candidate) for key, choice in case.choices.items()}
        return SourceCase(
            name, scans, str(labels.path), patient=case.patient_id, origin=labels.origin
        )

    cases = map_cases(build_case, labelled)
    used_keys = {key for case in cases for key in case.scans}
    values_by_name = _merge_label_values([found.labels[case.id][0] for case in labelled])
    return Layout(
        cases,
        {key: key.upper() for key in keys if key in used_keys},
        values_by_name or None,
        omitted_names=tuple(set(names.values()) - {case.name for case in cases}),
        warnings=tuple(warnings),
    )


def _list_bundled_sequence_keys() -> list[str]:
    tasks = (find_model(name).config.task for name in list_bundled_models())
    return list(dict.fromkeys(key for task in tasks for key in task.sequence_keys))


def _assign_names(cases: list[CohortCase]) -> dict[str, str]:
    """Return the names that a batch gives, by case id: reports must not name a DICOM patient."""
    counts: Counter[str] = Counter()
    names = {}
    for case in cases:
        name = get_base_name(case)
        counts[name] += 1
        names[case.id] = name if counts[name] == 1 else f"{name}-{counts[name]}"
    return names


def _require_one_label_file(case: CohortCase, files: list[CaseLabels]) -> CaseLabels:
    if not files:
        raise InputError(
            f"{case.source} has no labels: add seg.nii.gz, a .seg.nrrd file or a DICOM "
            "Segmentation (an RT Structure Set is not read), or --exclude the case."
        )
    if len(files) > 1:
        raise InputError(f"{files[0].path} and {files[1].path} are both its labels: remove one.")
    return files[0]


def _check_choices(case: CohortCase, labels: CaseLabels) -> list[str]:
    """Refuse a case that would lose a sequence, and return a warning for each choice made."""
    for choice in case.rejected_choices.values():
        if choice.candidate.error:
            raise InputError(choice.candidate.error)
    if case.error:
        raise InputError(case.error)
    return [
        *(f"{key} is left out, as in the batch." for key, x in labels.selections.items() if not x),
        *(
            f"{key} is {choice.candidate.label} ({choice.reason})."
            for key, choice in case.choices.items()
            if choice.alternatives and key not in labels.selections
        ),
    ]


def _merge_label_values(files: list[CaseLabels]) -> dict[str, int]:
    """One output directory may hold the results of several models."""
    merged = {name: value for file in files for name, value in file.values_by_name.items()}
    for file in files:
        if not file.values_by_name.items() <= merged.items():
            raise InputError(
                f"{file.path} numbers its labels {dict(file.values_by_name)}, unlike other "
                f"results ({merged}): --exclude those of the other model."
            )
    return merged


def _locate_scan(candidate: Candidate) -> ScanFile:
    image = candidate.image
    if isinstance(image, ImageFile):
        return ScanFile(str(image.path), image.channel_index)
    files = tuple(map(str, image.files))
    return ScanFile(files[0], dicom_files=files, dicom_frames=tuple(image.frame_indices.tolist()))
