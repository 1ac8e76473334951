"""The network's uncertainty: of each voxel, and of each region as a whole."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mpunet.models.config import Task
from mpunet.models.labels import MIN_PROBABILITY, get_region_mask
from mpunet.utils.errors import WarningRecord

MAX_UNCERTAINTY = 100

# Without it, a few ambiguous voxels would give an absent region a certainty of 0.
_CERTAINTY_SMOOTHING_ML = 0.25


def compute_voxel_uncertainty(probabilities: NDArray[np.float32], task: Task) -> NDArray[np.uint8]:
    """Measure how close each voxel is to a decision boundary.

    Args:
        probabilities: (channel, slice, row, column).
        task: Tells sigmoid outputs from softmax outputs.

    Returns:
        From 0 (a probability of 0 or 1) to MAX_UNCERTAINTY (a probability of 0.5).
    """
    uncertainty = np.empty(probabilities.shape[1:], np.uint8)
    for index, plane in enumerate(probabilities.swapaxes(0, 1)):  # by slice, to bound the memory
        if task.regions:
            error_probability = np.minimum(plane, 1 - plane).max(axis=0)
        else:
            error_probability = 1 - plane.max(axis=0)
        scaled = np.rint(2 * MAX_UNCERTAINTY * error_probability)
        uncertainty[index] = np.clip(scaled, 0, MAX_UNCERTAINTY)
    return uncertainty


def compute_region_certainty(
    probabilities: NDArray[np.float32], labels: NDArray[np.uint8], task: Task, voxel_ml: float
) -> dict[str, float]:
    """Compute the smoothed soft Dice between each region's mask and its probabilities.

    Args:
        probabilities: (channel, slice, row, column).
        labels: The final labels, on the same grid.
        task: The regions or labels that the channels stand for.
        voxel_ml: The volume of one voxel.

    Returns:
        By region name, from 0 to 1; 1 if no voxel is uncertain.
    """
    certainty, smoothing = {}, _CERTAINTY_SMOOTHING_ML / voxel_ml
    for region, probability in zip(task.targets, probabilities[-len(task.targets) :], strict=True):
        inside = probability[get_region_mask(labels, region.values)]
        # Low values far from the region would add up with the size of the scan.
        total = inside.size + probability.sum(where=probability > MIN_PROBABILITY, dtype=float)
        soft_dice = (2 * inside.sum() + smoothing) / (total + smoothing)
        certainty[region.name] = min(float(soft_dice), 1.0)
    return certainty


def check_region_certainty(certainty: Mapping[str, float], threshold: float) -> list[WarningRecord]:
    """Flag regions that need a careful review.

    Args:
        certainty: From `compute_region_certainty`.
        threshold: The lowest certainty that passes.

    Returns:
        One "low_certainty" warning for all regions below the threshold, if there are any.
    """
    uncertain = {name: value for name, value in certainty.items() if value < threshold}
    if not uncertain:
        return []
    message = f"The network is unsure of: {', '.join(uncertain)}. Look at the result with care."
    values = {"certainty": uncertain, "threshold": threshold}
    return [WarningRecord("low_certainty", message, values)]
