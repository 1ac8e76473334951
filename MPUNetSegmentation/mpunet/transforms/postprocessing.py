"""From probabilities on the model's grid to labels on the reference's."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Box, Grid, Volume, expand_box, get_bounding_box
from mpunet.models.config import LowConfidenceFilter, Postprocessing, Task
from mpunet.models.labels import (
    MIN_PROBABILITY,
    convert_to_labels,
    get_foreground_probability,
    get_region_mask,
)
from mpunet.transforms.uncertainty import (
    compute_region_certainty,
    compute_voxel_uncertainty,
)
from mpunet.utils.errors import WarningRecord

_MIN_REPORTED_COMPONENT_ML = 0.5


class PostprocessedLabels(NamedTuple):
    """The output of `postprocess_probabilities`.

    Attributes:
        labels: On the probabilities' grid.
        uncertainty: Of each voxel, on the same grid.
        certainty: By region.
        warnings: A "removed_component" warning for each removed component of 0.5 mL or more.
    """

    labels: Volume
    uncertainty: Volume
    certainty: dict[str, float]
    warnings: list[WarningRecord]


def resample_probabilities(
    probabilities: NDArray[np.float32], model_grid: Grid, target_grid: Grid, task: Task
) -> tuple[NDArray[np.float32], Grid]:
    """Resample the foreground's box, which gives smoother borders than resampling labels.

    Args:
        probabilities: (channel, slice, row, column).
        model_grid: The grid of `probabilities`.
        target_grid: The reference sequence's own grid.
        task: The labels and regions that the channels stand for.

    Returns:
        The probabilities, and the part of `target_grid` that they cover.
    """
    roi_mask = get_foreground_probability(probabilities, task) > MIN_PROBABILITY
    box: Box = (slice(0, 1),) * 3
    if roi_mask.any():
        box = expand_box(get_bounding_box(roi_mask), 2, model_grid.shape)
    roi_grid = model_grid.crop_to_box(box)
    grid = target_grid.crop_to_box(
        expand_box(target_grid.get_box_around(roi_grid), 1, target_grid.shape)
    )
    resampled = np.empty((len(probabilities), *grid.shape), np.float32)
    for index, probability in enumerate(probabilities):
        resampled[index] = resample_volume(Volume(probability[box], roi_grid.index_to_lps), grid)
    if not task.regions:
        resampled[0] = 1 - resampled[1:].sum(axis=0)  # beyond the box, all is background
    return resampled, grid


def postprocess_probabilities(
    probabilities: NDArray[np.float32], grid: Grid, task: Task, settings: Postprocessing
) -> PostprocessedLabels:
    """Convert probabilities to labels, and remove spurious components.

    Args:
        probabilities: (channel, slice, row, column).
        grid: The grid of `probabilities`.
        task: The labels and regions that the channels stand for.
        settings: The model's postprocessing.

    Returns:
        The labels, with their uncertainty and what was removed from them.
    """
    labels = convert_to_labels(probabilities, task)
    warnings = _filter_components(
        labels, get_foreground_probability(probabilities, task), grid, settings
    )
    if settings.faint and len(task.regions) > 1:
        _filter_innermost_region(labels, probabilities[-1], grid.voxel_ml, task, settings.faint)
    return PostprocessedLabels(
        Volume(labels, grid.index_to_lps),
        Volume(compute_voxel_uncertainty(probabilities, task), grid.index_to_lps),
        compute_region_certainty(probabilities, labels, task, grid.voxel_ml),
        warnings,
    )


def _filter_components(
    labels: NDArray[np.uint8],
    foreground_probability: NDArray[np.float32],
    grid: Grid,
    settings: Postprocessing,
) -> list[WarningRecord]:
    """Remove small components in place. The largest is removed only for low confidence."""
    thresholds, mask, voxel_ml = settings.faint, labels != 0, grid.voxel_ml
    enabled = settings.min_component_ml or settings.largest_component_only or thresholds
    if not enabled or not mask.any():
        return []
    mask_image = sitk.GetImageFromArray(mask.view(np.uint8))
    components = sitk.GetArrayFromImage(sitk.ConnectedComponent(mask_image, True))
    component_indices = components[mask]
    sizes = np.bincount(component_indices)
    keep = (sizes * voxel_ml >= settings.min_component_ml) & (not settings.largest_component_only)
    keep[sizes.argmax()] = True
    probability_sums = np.bincount(component_indices, foreground_probability[mask])
    if thresholds:
        confident = probability_sums >= thresholds.probability * sizes
        keep &= confident | (sizes * voxel_ml >= thresholds.component_ml)
    labels[mask] *= keep[component_indices]
    reported = np.flatnonzero(~keep & (sizes * voxel_ml >= _MIN_REPORTED_COMPONENT_ML))
    return [
        _create_removal_warning(
            float(sizes[index] * voxel_ml),
            float(probability_sums[index] / sizes[index]),
            grid.to_lps(np.argwhere(components == index).mean(axis=0)).tolist(),
        )
        for index in reported[np.argsort(-sizes[reported])]
    ]


def _create_removal_warning(
    volume_ml: float, probability: float, centre_lps: list[float]
) -> WarningRecord:
    left, posterior, superior = centre_lps
    message = (
        f"A separate component of {volume_ml:.1f} mL, of mean probability {probability:.2f}, was "
        f"removed at RAS ({-left:.0f}, {-posterior:.0f}, {superior:.0f}) mm: check that position."
    )
    values = {"volume_ml": volume_ml, "probability": probability, "centre_lps": centre_lps}
    return WarningRecord("removed_component", message, values)


def _filter_innermost_region(
    labels: NDArray[np.uint8],
    probability: NDArray[np.float32],
    voxel_ml: float,
    task: Task,
    thresholds: LowConfidenceFilter,
) -> None:
    """Merge a small innermost region of low confidence into the enclosing one, in place."""
    *_, enclosing, innermost = task.regions
    mask = get_region_mask(labels, innermost.values)
    is_small = 0 < np.count_nonzero(mask) * voxel_ml < thresholds.innermost_region_ml
    if is_small and probability[mask].mean() < thresholds.probability:
        labels[mask] = (set(enclosing.values) - set(innermost.values)).pop()
