"""The checks and repairs that every study passes, for inference and for training alike."""

import dataclasses
from collections.abc import Sequence

from mpunet.anatomy.modality import check_modality
from mpunet.anatomy.registry import get_anatomy_profile
from mpunet.imaging.study import Study
from mpunet.models.config import ModelConfig, Preprocessing, Task
from mpunet.models.sequences import check_sequences, is_accepted_subset
from mpunet.transforms.input_validation import AlignedStudy, align_by_headers, sanitize_study
from mpunet.transforms.sequence_support import check_partial_sequences
from mpunet.utils.errors import CheckFailure, WarningRecord, override_failures


def prepare_study(
    study: Study, config: ModelConfig, *, override_checks: bool = False
) -> AlignedStudy:
    """Run a model's whole input stage, dropping the sequences that fail a check.

    A sequence is dropped only if the model accepts the remaining ones, which are checked again.

    Args:
        study: The scans as they were read.
        config: The model's config.
        override_checks: Keep every sequence, and record each failed check instead.

    Returns:
        The sequences that were kept, with the reference among them.

    Raises:
        OverridableInputError: A check failed, and dropping sequences does not resolve it.
        InputError: A scan is invalid, or the model does not accept this set of sequences.
    """
    remaining = dict(study)
    resolved: list[CheckFailure] = []
    while True:
        warnings = check_sequences(remaining, config)
        reference = choose_reference(remaining, config.task)
        aligned = _run_checks(remaining, config.task, reference, config.preprocessing)
        aligned = _add_support_failures(aligned, remaining, config)
        if override_checks or not aligned.failures:
            break
        # Later failures may only be consequences of the first.
        failure = aligned.failures[0]
        kept = {key: scan for key, scan in remaining.items() if key not in failure.sequences}
        if len(kept) == len(remaining) or not is_accepted_subset(kept, config):
            raise _merge_failures([*resolved, failure]).to_error()
        remaining = kept
        resolved.append(failure)
    titles = {sequence.key: sequence.title for sequence in config.task.sequences}
    dropped = {key: failure for failure in resolved for key in failure.sequences}
    drop_warnings = [
        WarningRecord(
            "dropped_sequence",
            f"{titles[key]} was left out. {failure.cause}.",
            {**failure.values, "sequence": key, "check": failure.code},
        )
        for key, failure in dropped.items()
    ]
    aligned = _decide_failures(aligned, override_checks)
    return dataclasses.replace(
        aligned,
        warnings=(*drop_warnings, *warnings, *aligned.warnings),
        dropped_sequences={key: failure.cause for key, failure in dropped.items()},
    )


def validate_and_align_study(
    study: Study,
    task: Task,
    reference: str,
    settings: Preprocessing,
    *,
    override_checks: bool = False,
) -> AlignedStudy:
    """Run the input stage on exactly these sequences, as training must: none is dropped.

    Args:
        study: The scans as they were read.
        task: The model's task.
        reference: The key of the sequence that the others are aligned with.
        settings: The model's preprocessing.
        override_checks: Record each failed check instead of raising an error.

    Returns:
        Volumes ready for `preprocess_volumes`, with their transforms and all warnings.

    Raises:
        OverridableInputError: A check failed.
        InputError: A scan is invalid.
    """
    return _decide_failures(_run_checks(study, task, reference, settings), override_checks)


def choose_reference(study: Study, task: Task) -> str:
    """Return the task's reference, or in its absence the sequence with the smallest voxels."""
    if task.reference in study:
        return task.reference
    provided_keys = [key for key in task.sequence_keys if key in study]
    return min(provided_keys, key=lambda key: round(study[key].volume.grid.voxel_ml, 7))


def _run_checks(study: Study, task: Task, reference: str, settings: Preprocessing) -> AlignedStudy:
    sanitized, warnings = sanitize_study(study, task, reference, settings)
    profile = get_anatomy_profile(settings.anatomy)
    mri_keys = [key for key in profile.mri_sequence_keys if key in study]
    failures = [failure for key in mri_keys for failure in check_modality(key, study[key])]
    # An anatomy's own checks presume MRI, and would name a wrong cause.
    aligned = align_by_headers(sanitized) if failures else profile.prepare_study(sanitized)
    return dataclasses.replace(
        aligned,
        warnings=(*warnings, *aligned.warnings),
        failures=(*failures, *aligned.failures),
    )


def _add_support_failures(aligned: AlignedStudy, study: Study, config: ModelConfig) -> AlignedStudy:
    # Only a masked reference tells the organ from the rest of its field of view.
    if config.preprocessing.normalisation != "foreground":
        return aligned
    partial_keys = [
        str(warning.values["sequence"])
        for warning in aligned.warnings
        if warning.code == "partial_coverage"
    ]
    sources = {key: scan.source for key, scan in study.items()}
    failures = check_partial_sequences(partial_keys, sources, config)
    return dataclasses.replace(aligned, failures=(*aligned.failures, *failures))


def _decide_failures(aligned: AlignedStudy, override_checks: bool) -> AlignedStudy:
    records = override_failures(aligned.failures, override_checks)
    return dataclasses.replace(
        aligned, warnings=(*records, *aligned.warnings), failures=(), overridden_checks=records
    )


def _merge_failures(failures: Sequence[CheckFailure]) -> CheckFailure:
    """Join the causes, because the last one alone would not explain the missing sequences."""
    causes = dict.fromkeys(failure.cause for failure in failures)
    return dataclasses.replace(failures[0], cause=", and ".join(causes))
