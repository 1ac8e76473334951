"""Closed triangle surfaces of masks, by marching cubes.

Every vertex stays between a voxel centre of the mask and one outside it. Smoothing therefore
cannot remove a thin part, or close a hole.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from mpunet.imaging.volume import Points, Volume

_Corner = tuple[int, ...]
_Edge = tuple[_Corner, _Corner]  # from a corner inside the mask to one outside

_CORNERS = tuple(itertools.product((0, 1), repeat=3))  # bit i of a cell's code is corner i
_SMOOTHING_SIGMA_VOXELS = 1.0
_PADDING_VOXELS = 1
# A vertex keeps this fraction of an edge from both ends, so that no triangle degenerates.
_MIN_EDGE_FRACTION = 0.05
_MIN_GRADIENT = 0.1
_BISECTION_COUNT = 12


@dataclass(frozen=True, eq=False)
class Surface:
    """A watertight, manifold triangle mesh.

    Attributes:
        vertices: LPS positions, (n, 3).
        triangles: Indices of `vertices`, (m, 3), counter-clockwise as seen from outside.
    """

    vertices: Points
    triangles: NDArray[np.intp]


def build_surface(mask: Volume) -> Surface:
    """Build the smoothed surface of a mask.

    Args:
        mask: A boolean volume, which may be empty.

    Returns:
        The surface. Each of its connected parts encloses the volume of its voxels.
    """
    if not mask.array.any():
        return Surface(np.empty((0, 3)), np.empty((0, 3), np.intp))
    array = np.pad(mask.array, _PADDING_VOXELS)
    inner, outer, triangles = _march_cubes(array)
    smoothed = ndimage.gaussian_filter(
        array, _SMOOTHING_SIGMA_VOXELS, output=np.float32, mode="constant"
    )
    inner_values, outer_values = smoothed[tuple(inner.T)], smoothed[tuple(outer.T)]
    gradients = np.maximum(inner_values - outer_values, _MIN_GRADIENT)
    fractions = 0.5 + ((inner_values + outer_values) / 2 - 0.5) / gradients
    indices = _restore_volumes(inner, outer, np.clip(fractions, -0.5, 1.5), triangles)
    is_mirrored = np.linalg.det(mask.index_to_lps) < 0
    vertices = mask.grid.to_lps(indices - _PADDING_VOXELS)
    return Surface(vertices, triangles[:, ::-1] if is_mirrored else triangles)


def _march_cubes(
    array: NDArray[np.bool_],
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return the voxels on the inner and the outer side of each vertex, and the triangles."""
    codes = np.zeros(array.shape, np.uint8)
    for bit, corner in enumerate(_CORNERS):
        box = tuple(slice(i, size - 1 + i) for i, size in zip(corner, array.shape, strict=True))
        codes[:-1, :-1, :-1] |= array[box].view(np.uint8) << bit
    cells = np.flatnonzero((codes != 0) & (codes != 255))
    cell_codes = codes.ravel()[cells]
    strides = np.array([array.shape[1] * array.shape[2], array.shape[2], 1])
    keys = []
    for code in np.unique(cell_codes).tolist():
        offsets = np.array(_triangulate_cell(code)) @ strides  # (triangle, vertex, end)
        ends = cells[cell_codes == code, None, None, None] + offsets
        keys.append((ends[..., 0].astype(np.int64) * array.size + ends[..., 1]).ravel())
    unique_keys, triangles = np.unique(np.concatenate(keys), return_inverse=True)
    inner, outer = (
        np.transpose(np.unravel_index(flat_indices, array.shape))
        for flat_indices in np.divmod(unique_keys, array.size)
    )
    return inner, outer, triangles.reshape(-1, 3)


@functools.cache
def _triangulate_cell(code: int) -> list[tuple[_Edge, _Edge, _Edge]]:
    """Return the triangles in a cell, each vertex as the edge on which it lies."""
    successors = _link_edges({c for bit, c in enumerate(_CORNERS) if code >> bit & 1})
    triangles = []
    while successors:
        loop = [next(iter(successors))]
        while (edge := successors.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        # A diagonal within a face could coincide with one of the neighbouring cell.
        rotations = (loop[index:] + loop[:index] for index in range(len(loop)))
        apex, *rim = next(r for r in rotations if not any(_share_face(r[0], e) for e in r[2:-1]))
        triangles += [(apex, first, second) for first, second in itertools.pairwise(rim)]
    return triangles


def _link_edges(inside: set[_Corner]) -> dict[_Edge, _Edge]:
    """Run marching squares on a cell's faces. Diagonal corners of the mask are not joined."""
    successors = {}
    for axis, side in itertools.product(range(3), (0, 1)):
        square = [(side, 0, 0), (side, 1, 0), (side, 1, 1), (side, 0, 1)][:: 1 if side else -1]
        ring = [tuple(np.roll(corner, axis).tolist()) for corner in square] * 3
        for start in range(1, 5):
            if ring[start] in inside and ring[start - 1] not in inside:
                stop = next(i for i in range(start, start + 4) if ring[i] not in inside)
                successors[ring[start], ring[start - 1]] = ring[stop - 1], ring[stop]
    return successors


def _share_face(first: _Edge, second: _Edge) -> bool:
    return any(len(set(coordinates)) == 1 for coordinates in zip(*first, *second, strict=True))


def _restore_volumes(
    inner: NDArray[np.intp],
    outer: NDArray[np.intp],
    fractions: NDArray[np.float32],
    triangles: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Move each connected surface along its edges until it encloses the volume of its voxels.

    Smoothing shrinks a small lesion far more than a large one, so each needs its own offset.
    """
    links = np.ones(2 * len(triangles), bool), (triangles[:, :2].ravel(), triangles[:, 1:].ravel())
    graph = sparse.coo_array(links, shape=(len(inner),) * 2)
    count, parts = sparse.csgraph.connected_components(graph, directed=False)
    starts, steps = inner.T.astype(float), (outer - inner).T.astype(float)
    # By the divergence theorem, over the voxel faces that the vertices stand for. A hole's is < 0.
    expected_volumes = np.bincount(parts, steps[0] * (starts[0] + steps[0] / 2), count)
    corners, triangle_parts = np.ascontiguousarray(triangles.T), parts[triangles[:, 0]]
    offsets, increment = np.zeros(count), 1.0
    for _ in range(_BISECTION_COUNT):
        shifted = np.clip(fractions + offsets[parts], _MIN_EDGE_FRACTION, 1 - _MIN_EDGE_FRACTION)
        indices = starts + steps * shifted
        z, y, x = (coordinates[corners] for coordinates in indices)
        prisms = z.sum(axis=0) * ((y[1] - y[0]) * (x[2] - x[0]) - (y[2] - y[0]) * (x[1] - x[0])) / 6
        offsets += increment * np.sign(
            expected_volumes - np.bincount(triangle_parts, prisms, count)
        )
        increment /= 2
    return np.asarray(indices.T)
