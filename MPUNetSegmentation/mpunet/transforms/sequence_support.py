"""Checking that, wherever it matters, the sequences that have data suffice for the model.

A convolutional network treats a region without data as it does a missing sequence.
"""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Grid, Volume, expand_box
from mpunet.models.config import ModelConfig
from mpunet.models.sequences import is_accepted_subset
from mpunet.transforms.preprocessing import NetworkInput
from mpunet.utils.errors import CheckFailure

# Masks that were made separately for each sequence leave thinner gaps than this.
_MIN_GAP_VOXELS = 5
_GAP_RADIUS = _MIN_GAP_VOXELS // 2
_MIN_CONTACT_ML = 0.3
_REMEDY = "provide scans with all their slices"


def check_partial_sequences(
    partial_keys: Collection[str], sources: Mapping[str, str], config: ModelConfig
) -> list[CheckFailure]:
    """Check that the model accepts the sequences that cover the whole organ.

    Args:
        partial_keys: The sequences that cover only a part of it.
        sources: The name in messages of each sequence of the study.
        config: The model's config.

    Returns:
        At most one "partial_coverage" failure.
    """
    if not partial_keys or is_accepted_subset(sources.keys() - set(partial_keys), config):
        return []
    names = " and ".join(sources[key] for key in partial_keys)
    cause = f"A part of the organ is missing from {names}, and the other scans do not suffice there"
    return [CheckFailure("partial_coverage", cause, _REMEDY)]


def check_label_support(
    labels: Volume,
    network_input: NetworkInput,
    organ_mask: Volume | None,
    sources: Mapping[str, str],
    config: ModelConfig,
) -> list[CheckFailure]:
    """Check that the labels do not border on a region where needed sequences have no data.

    Args:
        labels: Cropped to a box around the foreground.
        network_input: Of masked scans, so zero where a sequence has no data.
        organ_mask: The mask that was applied to some of them, if any; gaps beyond it are ignored.
        sources: The name in messages of each sequence that was used.
        config: The model's config.

    Returns:
        At most one "structure_cut_off" failure.
    """
    grid, keys = network_input.grid, config.task.sequence_keys
    box = expand_box(grid.get_box_around(labels.grid), 2 * _MIN_GAP_VOXELS, grid.shape)
    has_data = {key: network_input.channels[keys.index(key)][box] != 0 for key in sources}
    has_any_data = np.logical_or.reduce(list(has_data.values()))
    gaps = {key: _erode_mask(has_any_data & ~mask, _GAP_RADIUS) for key, mask in has_data.items()}
    if all(_is_negligible(gap, grid) for gap in gaps.values()):
        return []
    foreground = resample_labels(labels, grid.crop_to_box(box)) != 0
    nearby = ~_erode_mask(~foreground, 2 * _GAP_RADIUS)
    if organ_mask:
        in_organ = resample_volume(organ_mask, grid.crop_to_box(box)) > 0.5
        nearby &= _erode_mask(in_organ, _GAP_RADIUS)
    missing_keys = [key for key, gap in gaps.items() if not _is_negligible(gap & nearby, grid)]
    if not missing_keys or is_accepted_subset(sources.keys() - set(missing_keys), config):
        return []
    names = " and ".join(sources[key] for key in missing_keys)
    return [
        CheckFailure("structure_cut_off", f"The finding is cut off at the edge of {names}", _REMEDY)
    ]


def _erode_mask(mask: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Equal SciPy's `minimum_filter` of size 2 * `radius` + 1, by whole-array operations."""
    for axis in range(mask.ndim):
        source, mask = np.moveaxis(mask, axis, 0), mask.copy()
        target = np.moveaxis(mask, axis, 0)
        for shift in range(1, radius + 1):
            target[shift:] &= source[:-shift]
            target[:-shift] &= source[shift:]
    return mask


def _is_negligible(mask: NDArray[np.bool_], grid: Grid) -> bool:
    return bool(np.count_nonzero(mask) * grid.voxel_ml < _MIN_CONTACT_ML)
