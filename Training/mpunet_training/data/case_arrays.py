"""Preprocessing one case into cached arrays, with the functions that inference uses."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from mpunet.anatomy.input_stage import validate_and_align_study
from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.volume import Grid, Volume
from mpunet.models.config import Preprocessing, Task
from mpunet.transforms.preprocessing import preprocess_volumes
from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError, OverridableInputError
from mpunet.utils.serialization import read_record, write_record
from mpunet_training.data.cache import ArrayName, compute_digest, get_array_path
from mpunet_training.data.cases import LabelledCase
from mpunet_training.data.label_files import align_ground_truth, read_ground_truth
from mpunet_training.data.scan_files import compute_scan_digest, read_scans
from mpunet_training.data.source_snapshot import take_snapshot

# Increment it when this module writes different arrays; PIPELINE_VERSION covers the engine.
_ARRAY_FORMAT_VERSION = 2
_KEY_LENGTH = 20
_POINTS_PER_LABEL = 500
_MAX_OUTSIDE_FRACTION = 0.1
_UNREPORTED_OUTSIDE_FRACTION = 0.01


@dataclass(frozen=True)
class CaseSummary:
    """What preprocessing a case has shown. It is cached beside the arrays.

    Attributes:
        key: The cache key that names the arrays.
        scan_digest: Identifies the reference sequence's voxels.
        warnings: What the user should check.
        has_failed_checks: The case was accepted only because the checks were overridden.
    """

    key: str
    scan_digest: str
    warnings: tuple[str, ...]
    has_failed_checks: bool


def write_case_arrays(
    case: LabelledCase, task: Task, settings: Preprocessing, directory: Path, override_checks: bool
) -> CaseSummary:
    """Validate and preprocess a case, unless its arrays are up to date.

    Args:
        case: The case.
        task: The model's task.
        settings: The model's preprocessing.
        directory: The prepared directory.
        override_checks: Accept, with a warning, scans that fail a content check. No sequence is
            dropped either way.

    Returns:
        The summary, which is the same whether or not the arrays were cached.

    Raises:
        InputError: A scan or the ground truth is invalid, or `directory` cannot be written.
    """
    key = _compute_cache_key(case, task, settings)
    paths = {name: get_array_path(directory, key, name) for name in get_args(ArrayName)}
    summary_path = paths["labels"].with_name(f"{key}.json")
    if all(path.exists() for path in [summary_path, *paths.values()]):
        summary = read_record(CaseSummary, summary_path)
        if override_checks or not summary.has_failed_checks:
            return summary
    scans = read_scans(case)
    ground_truth = read_ground_truth(case, scans[task.reference])
    try:
        study = validate_and_align_study(
            scans, task, task.reference, settings, override_checks=override_checks
        )
    except OverridableInputError as error:
        raise InputError(f"{error} Or --exclude the case, or add --override-checks.") from error
    ground_truth = align_ground_truth(ground_truth, scans, study.transforms, task)
    network_input = preprocess_volumes(study.volumes, task.sequence_keys, task.reference, settings)
    warnings = [warning.message for warning in study.warnings]
    warnings += _check_label_coverage(case, ground_truth, network_input.grid)
    labels = resample_labels(ground_truth, network_input.grid)
    arrays: dict[ArrayName, NDArray[Any]] = {
        "channels": network_input.channels.astype(np.float16),
        "labels": labels,
        "points": _sample_label_points(labels),
    }
    for name, array in arrays.items():
        with write_atomically(paths[name]) as temporary_path:
            np.save(temporary_path, array)
    digest = compute_scan_digest(scans[task.reference])
    summary = CaseSummary(key, digest, tuple(warnings), bool(study.overridden_checks))
    write_record(summary, summary_path)
    return summary


def remove_stale_arrays(directory: Path, current_keys: Collection[str]) -> None:
    """Delete the cached files in a prepared `directory` whose key is not among `current_keys`."""
    key_pattern = "[0-9a-f]" * _KEY_LENGTH
    for path in get_array_path(directory, key_pattern, "labels").parent.glob(f"{key_pattern}.*"):
        if path.suffix in (".npy", ".json") and path.name[:_KEY_LENGTH] not in current_keys:
            path.unlink()


def _compute_cache_key(case: LabelledCase, task: Task, settings: Preprocessing) -> str:
    """Hash the case and the preprocessing as the manifest stores them."""
    inputs = {
        "array_format_version": _ARRAY_FORMAT_VERSION,
        "case": dataclasses.asdict(case),
        "files": dataclasses.asdict(take_snapshot([case])),
        "sequence_keys": task.sequence_keys,
        "reference": task.reference,
        "preprocessing": dataclasses.asdict(settings),
    }
    return compute_digest(inputs)[:_KEY_LENGTH]


def _check_label_coverage(case: LabelledCase, ground_truth: Volume, grid: Grid) -> list[str]:
    total_count = np.count_nonzero(ground_truth.array)
    covered_count = np.count_nonzero(ground_truth.array[ground_truth.grid.get_box_around(grid)])
    outside_fraction = (total_count - covered_count) / max(int(total_count), 1)
    message = (
        f"{case.labels} has {outside_fraction:.0%} of its labelled voxels outside the scans: "
        "check that it belongs to them."
    )
    if outside_fraction > _MAX_OUTSIDE_FRACTION:
        raise InputError(message)
    return [message] if outside_fraction > _UNREPORTED_OUTSIDE_FRACTION else []


def _sample_label_points(labels: NDArray[np.uint8]) -> NDArray[np.int16]:
    """Draw equally many voxels of each label, so that a small one is sampled as often."""
    rng, indices, values = np.random.default_rng(0), np.argwhere(labels), labels[labels != 0]
    points = [
        rng.choice(indices[values == value], _POINTS_PER_LABEL) for value in np.unique(values)
    ]
    return np.array(points, np.int16).reshape(-1, _POINTS_PER_LABEL, 3)
