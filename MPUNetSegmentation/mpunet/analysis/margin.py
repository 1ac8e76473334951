"""Expanding a mask by a distance in millimetres."""

import numpy as np
from numpy.typing import NDArray

_DISTANCE_TOLERANCE_MM = 1e-3  # spacings are stored as float32, so 5 voxels of 1 mm may exceed 5


def get_margin_voxels(margin_mm: float, spacing_mm: NDArray[np.float64]) -> NDArray[np.int_]:
    """Return by how many voxels `dilate_mask` can expand a mask along each axis."""
    reach_mm = margin_mm + _DISTANCE_TOLERANCE_MM + _get_slab_offsets_mm(spacing_mm)
    return np.asarray(reach_mm / spacing_mm).astype(int)


def dilate_mask(
    mask: NDArray[np.bool_], margin_mm: float, spacing_mm: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Select the voxels whose centres lie within a Euclidean distance of a mask.

    A voxel of the mask counts as a block of cubes of the finest spacing, and the distance runs
    from their centres. Measured between slice centres, a margin of 5 mm would not leave the
    structure's own slices if they are 5.5 mm thick.

    Args:
        mask: 3D.
        margin_mm: The distance.
        spacing_mm: Along each axis; the axes are taken to be orthogonal.

    Returns:
        A mask of the same shape, which contains `mask`.
    """
    squared_mm = np.where(mask, np.float32(0), np.float32("inf"))
    radii, offsets_mm = get_margin_voxels(margin_mm, spacing_mm), _get_slab_offsets_mm(spacing_mm)
    # The squared distance is a sum over the axes, so each axis is minimised in turn.
    for axis in range(3):
        source = np.ascontiguousarray(np.moveaxis(squared_mm, axis, 0))
        target = source.copy()
        for shift in range(1, min(radii[axis] + 1, len(source))):
            cost = np.float32((shift * spacing_mm[axis] - offsets_mm[axis]) ** 2)
            np.minimum(target[shift:], source[:-shift] + cost, out=target[shift:])
            np.minimum(target[:-shift], source[shift:] + cost, out=target[:-shift])
        squared_mm = np.moveaxis(target, 0, axis)
    return np.ascontiguousarray(squared_mm <= (margin_mm + _DISTANCE_TOLERANCE_MM) ** 2)


def _get_slab_offsets_mm(spacing_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the distance from a voxel's centre to that of its outermost cube, along each axis."""
    return np.asarray((spacing_mm - spacing_mm.min()) / 2)
