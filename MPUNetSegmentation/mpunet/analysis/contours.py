"""Tracing a slice of a mask as closed polygons."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# The (row, column) step to the neighbour beyond each side of a pixel: top, right, bottom, left.
_STEPS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
_TOP, _BOTTOM = 0, 2

# A keyhole's channel bends by this much of a pixel, to avoid the pixel centres in its column.
_CHANNEL_BEND = np.array([0.25, 0.2])


def trace_contours(mask: NDArray[np.bool_]) -> list[NDArray[np.float64]]:
    """Outline each 4-connected component with one polygon, by marching squares.

    A channel of zero width joins each hole to the outline around it (DICOM's keyhole technique).
    No polygon's interior then overlaps another's, so the even-odd rule, the winding rule and a
    union all select exactly the mask's pixel centres.

    Args:
        mask: 2D.

    Returns:
        Each polygon's vertices, (n, 2), as (row, column) indices; the first is not repeated.
    """
    padded = np.pad(mask, 1)
    pixels, sides, keys = _find_boundary_sides(padded)
    successors: list[int] = np.searchsorted(keys, _get_next_keys(padded, pixels, sides)).tolist()
    points = list(pixels + _STEPS[sides] / 2)
    for row, column in _find_hole_pixels(padded):
        top_row = np.flatnonzero(~padded[:row, column])[-1] + 1
        ends = np.array([(top_row, column), (row - 1, column)])
        outer, inner = np.searchsorted(keys, _get_keys(padded, ends, np.array([_TOP, _BOTTOM])))
        channel = [points[outer] + _CHANNEL_BEND, points[inner] + _CHANNEL_BEND * (-1, 1)]
        after_outer, after_inner = successors[outer], successors[inner]
        for start, path, end in (
            (outer, [*channel, points[inner]], after_inner),
            (inner, [*channel[::-1], points[outer]], after_outer),
        ):
            successors[start] = len(points)
            successors += [len(points) + 1, len(points) + 2, end]
            points += path
    vertices = np.array(points) - 1
    return [_remove_collinear_vertices(vertices[cycle]) for cycle in _split_cycles(successors)]


def _get_keys(
    mask: NDArray[np.bool_], pixels: NDArray[np.intp], sides: NDArray[np.intp]
) -> NDArray[np.intp]:
    return np.asarray((sides * mask.shape[0] + pixels[:, 0]) * mask.shape[1] + pixels[:, 1])


def _find_boundary_sides(
    mask: NDArray[np.bool_],
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return the pixel, the side and the key of each side that faces background, sorted by key."""
    indices = np.argwhere([mask & ~np.roll(mask, -step, axis=(0, 1)) for step in _STEPS])
    sides, pixels = indices[:, 0], indices[:, 1:]
    return pixels, sides, _get_keys(mask, pixels, sides)


def _get_next_keys(
    mask: NDArray[np.bool_], pixels: NDArray[np.intp], sides: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return the key of the side that follows each one, clockwise around the foreground."""
    ahead = pixels + _STEPS[(sides + 1) % 4]
    diagonal = ahead + _STEPS[sides]
    is_convex = ~mask[tuple(ahead.T)]
    is_concave = ~is_convex & mask[tuple(diagonal.T)]
    next_pixels = np.select([is_convex[:, None], is_concave[:, None]], [pixels, diagonal], ahead)
    return _get_keys(mask, next_pixels, (sides + is_convex - is_concave) % 4)


def _find_hole_pixels(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return a pixel in the top row of each hole. `mask` has a border of background."""
    components, _ = ndimage.label(~mask, np.ones((3, 3)))
    return [
        (rows.start, int(np.argmax(components[rows.start] == number)))
        for number, (rows, _) in enumerate(ndimage.find_objects(components), 1)
        if rows.start > 0
    ]


def _split_cycles(successors: list[int]) -> list[list[int]]:
    is_visited, cycles = [False] * len(successors), []
    for index in range(len(successors)):
        cycle = []
        while not is_visited[index]:
            is_visited[index] = True
            cycle.append(index)
            index = successors[index]
        if cycle:
            cycles.append(cycle)
    return cycles


def _remove_collinear_vertices(vertices: NDArray[np.float64]) -> NDArray[np.float64]:
    before = vertices - np.roll(vertices, 1, axis=0)
    after = np.roll(before, -1, axis=0)
    turns = before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]
    return np.asarray(vertices[np.abs(turns) > 1e-9])
