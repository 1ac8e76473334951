"""Lesion-wise Dice and HD95, by the rule of the BraTS challenge's brats-evaluation package."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from mpunet.imaging.volume import Grid, get_bounding_box
from mpunet_training.metrics import EMPTY_HD95_MM, Mask, compute_surface_distances_mm

_CONNECTIVITY_26 = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class LesionScores:
    """The comparison of two masks' connected components.

    Attributes:
        dice: The mean over matched pairs; 0 if there is none, None if both masks are empty.
        hd95_mm: The mean over matched pairs; EMPTY_HD95_MM if there is none, None as `dice`.
        matched_count: True positives.
        missed_count: False negatives. They do not enter the means.
        false_count: False positives. They do not enter the means.
    """

    dice: float | None
    hd95_mm: float | None
    matched_count: int
    missed_count: int
    false_count: int


def compute_lesion_scores(target: Mask, prediction: Mask, grid: Grid) -> LesionScores:
    """Match overlapping components one to one, for the highest total Dice, and score the pairs.

    Args:
        target: The ground truth.
        prediction: A mask of the same shape.
        grid: The geometry of both.

    Returns:
        The scores.
    """
    if not (target.any() or prediction.any()):
        return LesionScores(None, None, 0, 0, 0)
    box = get_bounding_box(target | prediction)
    target_ids, target_count = ndimage.label(target[box], _CONNECTIVITY_26)
    predicted_ids, predicted_count = ndimage.label(prediction[box], _CONNECTIVITY_26)
    dice = _compute_pairwise_dice(target_ids, predicted_ids)
    assignment = zip(*optimize.linear_sum_assignment(dice, maximize=True), strict=True)
    pairs = [(row, column) for row, column in assignment if dice[row, column] > 0]
    counts = len(pairs), target_count - len(pairs), predicted_count - len(pairs)
    if not pairs:
        return LesionScores(0.0, EMPTY_HD95_MM, *counts)
    distances_mm = [
        _compute_pooled_hd95_mm(target_ids == row + 1, predicted_ids == column + 1, grid)
        for row, column in pairs
    ]
    mean_dice = float(np.mean([dice[pair] for pair in pairs]))
    return LesionScores(mean_dice, float(np.mean(distances_mm)), *counts)


def _compute_pairwise_dice(
    target_ids: NDArray[np.int32], predicted_ids: NDArray[np.int32]
) -> NDArray[np.float64]:
    """Return a matrix with a row for each target component and a column for each predicted one."""
    target_sizes, predicted_sizes = (
        np.bincount(ids[ids != 0])[1:] for ids in (target_ids, predicted_ids)
    )
    overlap = (target_ids != 0) & (predicted_ids != 0)
    intersections = np.zeros((len(target_sizes), len(predicted_sizes)))
    np.add.at(intersections, (target_ids[overlap] - 1, predicted_ids[overlap] - 1), 1)
    return np.asarray(2 * intersections / np.add.outer(target_sizes, predicted_sizes))


def _compute_pooled_hd95_mm(target: Mask, prediction: Mask, grid: Grid) -> float:
    """Unlike `compute_hd95_mm`, take one percentile of the distances in both directions."""
    distances = np.concatenate(compute_surface_distances_mm(target, prediction, grid))
    return float(np.percentile(distances, 95))
