"""Dice and the 95th-percentile Hausdorff distance, with BraTS's rule for empty regions."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from mpunet.imaging.volume import Grid, get_bounding_box

Mask = NDArray[np.bool_]

# The diagonal of BraTS's grid: its penalty for a region that is empty in only one mask.
EMPTY_HD95_MM = 373.13


def compute_dice(target: Mask, prediction: Mask) -> float:
    """Return the Dice coefficient of `target` and `prediction`; 1 if both are empty."""
    total = np.count_nonzero(target) + np.count_nonzero(prediction)
    return float(2 * np.count_nonzero(target & prediction) / total) if total else 1.0


def compute_hd95_mm(target: Mask, prediction: Mask, grid: Grid) -> float:
    """Compute the larger of the two directed 95th percentiles of the surface distances.

    Args:
        target: The ground truth.
        prediction: A mask of the same shape.
        grid: The geometry of both.

    Returns:
        The distance; 0 if both masks are empty, and EMPTY_HD95_MM if only one is.
    """
    if not (target.any() and prediction.any()):
        return EMPTY_HD95_MM if target.any() or prediction.any() else 0.0
    directed_distances = compute_surface_distances_mm(target, prediction, grid)
    return max(float(np.percentile(distances, 95)) for distances in directed_distances)


def compute_surface_distances_mm(
    target: Mask, prediction: Mask, grid: Grid
) -> list[NDArray[np.float64]]:
    """Measure from the centre of each surface voxel to the nearest one of the other mask.

    Args:
        target: The ground truth; not empty.
        prediction: A mask of the same shape; not empty.
        grid: Supplies the voxel axes; its shape and origin do not matter.

    Returns:
        The distances from `target` to `prediction`, and those from `prediction` to `target`.
    """
    box = get_bounding_box(target | prediction)
    surfaces = [
        np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ grid.index_to_lps[:3, :3].T
        for mask in (target[box], prediction[box])
    ]
    return [
        spatial.KDTree(destination).query(source)[0]
        for source, destination in (surfaces, surfaces[::-1])
    ]
