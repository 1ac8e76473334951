"""Analytic shapes, whose diameters and volumes are known."""

import numpy as np
from scipy.spatial.transform import Rotation

from mpunet.imaging.volume import Grid, Volume


def create_grid(spacing_mm=(2.0, 0.5, 0.5), size_mm=80, tilt_degrees=0):
    """Return a cube of axial slices around the origin, tilted about the left-right axis."""
    matrix = np.eye(4)
    rotation = Rotation.from_euler("x", tilt_degrees, degrees=True).as_matrix()
    matrix[:3, :3] = rotation @ np.eye(3)[::-1] * spacing_mm
    shape = np.ceil(size_mm / np.array(spacing_mm)).astype(int)
    matrix[:3, 3] = -matrix[:3, :3] @ (shape / 2 - 0.2)  # no voxel centre is at the origin
    return Grid(tuple(shape.tolist()), matrix)


def create_ellipsoid(grid, diameters_mm, centre_lps=(0, 0, 0), axis="z", degrees=0):
    """Return the mask of an ellipsoid with (x, y, z) diameters, rotated about one axis."""
    points = grid.to_lps(np.indices(grid.shape).reshape(3, -1).T) - centre_lps
    points = points @ Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    mask = np.sum((2 * points / diameters_mm) ** 2, axis=1) < 1
    return Volume(mask.reshape(grid.shape), grid.index_to_lps)


def paint_labels(*masks_and_values):
    """Return the label map of (mask, value) pairs on one grid; later masks take precedence."""
    first_mask = masks_and_values[0][0]
    array = np.zeros(first_mask.array.shape, np.uint8)
    for mask, value in masks_and_values:
        array[mask.array] = value
    return Volume(array, first_mask.index_to_lps)
