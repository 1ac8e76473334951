"""The checks that a study of any anatomy must pass."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.resampling import average_blocks, interpolate_at_points, sample_mask_points
from mpunet.imaging.study import Acquisition, Study, check_scan
from mpunet.imaging.volume import Points, Transform, Volume
from mpunet.models.config import Preprocessing, Task
from mpunet.transforms.field_of_view import FieldOfView, find_field_of_view
from mpunet.transforms.preprocessing import get_model_grid
from mpunet.transforms.sanitization import sanitize_volume
from mpunet.utils.errors import (
    CheckFailure,
    CheckOutcome,
    InputError,
    WarningRecord,
    split_outcomes,
)

_MAX_MODEL_VOXELS = 100_000_000
# A larger scan is averaged down towards the model's spacing at once, to bound the memory.
_MAX_WORKING_VOXELS = 20_000_000
_DUPLICATE_CORRELATION = 0.999
# The `min_coverage` and `full_coverage` of `check_coverage`.
_REQUIRED_COVERAGE = (0.5, 0.85)
_OPTIONAL_COVERAGE = (0.15, 0.15)


@dataclass(frozen=True, eq=False)
class SanitizedStudy:
    """The input of an anatomy's input stage.

    Attributes:
        volumes: From `sanitize_volume`, by sequence key, in the task's order.
        sources: Each sequence's name in messages.
        reference: The key of the sequence on whose grid the result will lie.
        optional_keys: The sequences that the model does not rely on.
        foreground_points: Sample positions in the reference's nonzero voxels.
        acquisitions: What each sequence's header states, if anything.
        field_of_view: The reference's.
    """

    volumes: Mapping[str, Volume]
    sources: Mapping[str, str]
    reference: str
    optional_keys: frozenset[str]
    foreground_points: Points
    acquisitions: Mapping[str, Acquisition | None]
    field_of_view: FieldOfView


@dataclass(frozen=True, eq=False)
class AlignedStudy:
    """The output of an anatomy's input stage, ready for `preprocess_volumes`.

    Attributes:
        reference: The key of the sequence on whose grid the result will lie.
        field_of_view: The reference's, before any masking.
        volumes: By sequence key, in the reference's space.
        transforms: For each sequence, from its own LPS space to the reference's.
        warnings: In the order in which they arose.
        brain_mask: In the reference's space, on a coarse grid; None unless a brain was extracted.
        failures: The failed checks that are still to be decided, the most fundamental first.
        dropped_sequences: By key, why a provided sequence was left out.
        overridden_checks: The failed checks that the user overrode; they are among `warnings`.
    """

    reference: str
    field_of_view: FieldOfView
    volumes: Mapping[str, Volume]
    transforms: Mapping[str, Transform]
    warnings: tuple[WarningRecord, ...]
    brain_mask: Volume | None = None
    failures: tuple[CheckFailure, ...] = ()
    dropped_sequences: Mapping[str, str] = field(default_factory=dict)
    overridden_checks: tuple[WarningRecord, ...] = ()


def sanitize_study(
    study: Study, task: Task, reference: str, settings: Preprocessing
) -> tuple[SanitizedStudy, list[WarningRecord]]:
    """Check and sanitise each scan, and check that no two are the same.

    Args:
        study: The scans as they were read.
        task: The model's task.
        reference: The key of the reference sequence.
        settings: The model's preprocessing.

    Returns:
        The sanitised study, and the warnings of `sanitize_volume`.

    Raises:
        InputError: A scan is invalid, is too large for the model's grid, or duplicates another.
    """
    volumes, warnings, masked = {}, [], settings.normalisation == "foreground"
    for key in (key for key in task.sequence_keys if key in study):
        scan = study[key]
        check_scan(scan)
        volume, scan_warnings = sanitize_volume(scan, masked)
        warnings += scan_warnings
        grid = get_model_grid(volume.grid, settings)
        if math.prod(grid.shape) > _MAX_MODEL_VOXELS:
            size = " x ".join(f"{size_mm:.0f}" for size_mm in grid.spacing_mm * grid.shape)
            raise InputError(f"{scan.source} spans {size} mm: check its spacing, or crop it.")
        if key == reference:
            field_of_view = find_field_of_view(volume, masked)
        factors = np.clip(grid.spacing_mm // volume.grid.spacing_mm, 1, volume.array.shape)
        if volume.array.size > _MAX_WORKING_VOXELS and factors.max() > 1:
            volume = average_blocks(volume, factors.astype(int).tolist(), masked)
        volumes[key] = volume
    foreground = Volume(volumes[reference].array != 0, volumes[reference].index_to_lps)
    sanitized = SanitizedStudy(
        volumes,
        {key: scan.source for key, scan in study.items()},
        reference,
        frozenset(sequence.key for sequence in task.sequences if sequence.optional),
        sample_mask_points(foreground),
        {key: scan.acquisition for key, scan in study.items()},
        field_of_view,
    )
    _check_distinct_scans(sanitized, task)
    return sanitized, warnings


def find_covered_points(volume: Volume, points: Points) -> NDArray[np.bool_]:
    """Return, for each of the LPS `points`, whether `volume` has a nonzero value there."""
    return np.asarray(np.nan_to_num(interpolate_at_points(volume, points)) != 0)


def check_coverage(
    study: SanitizedStudy,
    key: str,
    volume: Volume,
    points: Points,
    min_coverage: float,
    full_coverage: float,
) -> list[CheckOutcome]:
    """Check that a sequence has data where the reference has.

    Args:
        study: Names the sequence and the reference in messages.
        key: The sequence's key.
        volume: The sequence, in the reference's space.
        points: Sample positions in the organ or the foreground of the reference.
        min_coverage: The fraction of `points` below which the check fails.
        full_coverage: The fraction below which it warns.

    Returns:
        A "partial_coverage" failure or warning, if one is due.
    """
    coverage = float(np.mean(find_covered_points(volume, points)))
    cause = f"{study.sources[key]} covers {coverage:.0%} of {study.sources[study.reference]}"
    if coverage < min_coverage:
        remedy = "check that both are whole, and come from one examination"
        return [CheckFailure("partial_coverage", cause, remedy, (key,), {"coverage": coverage})]
    if coverage >= full_coverage:
        return []
    message = f"{cause}: the rest was segmented without it."
    return [WarningRecord("partial_coverage", message, {"sequence": key, "coverage": coverage})]


def align_by_headers(study: SanitizedStudy) -> AlignedStudy:
    """Accept each sequence at the position that its header states.

    Args:
        study: From `sanitize_study`.

    Returns:
        The same volumes, with identity transforms and the outcomes of `check_coverage`.
    """
    outcomes = []
    for key, volume in study.volumes.items():
        limits = _OPTIONAL_COVERAGE if key in study.optional_keys else _REQUIRED_COVERAGE
        outcomes += check_coverage(study, key, volume, study.foreground_points, *limits)
    failures, warnings = split_outcomes(outcomes)
    transforms = {key: np.eye(4) for key in study.volumes}
    return AlignedStudy(
        study.reference, study.field_of_view, study.volumes, transforms, warnings, failures=failures
    )


def _check_distinct_scans(study: SanitizedStudy, task: Task) -> None:
    titles, sources = {s.key: s.title for s in task.sequences}, study.sources
    samples = {
        key: np.nan_to_num(interpolate_at_points(volume, study.foreground_points))
        for key, volume in study.volumes.items()
    }
    for first, second in itertools.combinations(samples, 2):
        pair = samples[first], samples[second]
        if min(map(np.ptp, pair)) > 0 and np.corrcoef(*pair)[0, 1] > _DUPLICATE_CORRELATION:
            raise InputError(
                f"{sources[first]} ({titles[first]}) and {sources[second]} ({titles[second]}) are "
                "the same scan: provide a different one for each sequence."
            )
