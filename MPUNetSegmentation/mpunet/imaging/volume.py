"""Voxel arrays with their geometry in patient space."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Box = tuple[slice, ...]
Points = NDArray[np.float64]  # (n, 3), in LPS millimetres
Transform = NDArray[np.float64]  # 4x4, from LPS millimetres to LPS millimetres

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


@dataclass(frozen=True, eq=False)
class Grid:
    """The geometry of a volume.

    Attributes:
        shape: The number of (slices, rows, columns).
        index_to_lps: 4x4, from an array index (slice, row, column) to LPS millimetres. Index zero
            is the centre of the first voxel. The matrix may be oblique, sheared or mirrored.
    """

    shape: tuple[int, ...]
    index_to_lps: NDArray[np.float64]

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        return np.asarray(np.linalg.norm(self.index_to_lps[:3, :3], axis=0))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.index_to_lps))) / 1000

    @property
    def centre_lps(self) -> NDArray[np.float64]:
        return self.to_lps((np.array(self.shape) - 1) / 2)

    def to_lps(self, indices: NDArray[Any]) -> NDArray[np.float64]:
        """Return the LPS positions of `indices`, which have the shape (..., 3)."""
        return transform_points(self.index_to_lps, indices)

    def to_index(self, points_lps: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the continuous indices of `points_lps`, which have the shape (..., 3)."""
        return transform_points(np.linalg.inv(self.index_to_lps), points_lps)

    def get_index_transform(self, other: "Grid") -> NDArray[np.float64]:
        """Return the 4x4 matrix from this grid's indices to those of `other`."""
        return np.asarray(np.linalg.inv(other.index_to_lps) @ self.index_to_lps)

    def get_corners_in(self, other: "Grid") -> NDArray[np.float64]:
        """Return this grid's eight outer corners, (8, 3), as indices of `other`."""
        corners = np.array(list(itertools.product(*[(-0.5, n - 0.5) for n in self.shape], [1])))
        return np.asarray(corners @ self.get_index_transform(other).T)[:, :3]

    def get_box_around(self, other: "Grid") -> Box:
        """Return the box of this grid's voxels whose centres can lie within `other`."""
        corners = other.get_corners_in(self)
        starts = np.clip(np.ceil(corners.min(axis=0)), 0, self.shape).astype(int)
        stops = np.clip(np.floor(corners.max(axis=0)) + 1, 0, self.shape).astype(int)
        return tuple(map(slice, starts.tolist(), stops.tolist()))

    def get_covering_grid(self, spacing_mm: ArrayLike) -> "Grid":
        """Build the smallest orthogonal grid along this one's axes that contains it.

        Args:
            spacing_mm: One spacing for all axes, or one for each.

        Returns:
            A grid with the same centre.
        """
        left, _, right = np.linalg.svd(self.index_to_lps[:3, :3] / self.spacing_mm)
        matrix = np.eye(4)
        matrix[:3, :3] = left @ right * np.asarray(spacing_mm)
        corners = self.get_corners_in(Grid((), matrix))
        shape = np.maximum(np.ceil(np.ptp(corners, axis=0) - 0.01), 1).astype(int)
        matrix[:3, 3] = matrix[:3, :3] @ (corners.mean(axis=0) - (shape - 1) / 2)
        return Grid(tuple(shape.tolist()), matrix)

    def crop_to_box(self, box: Box) -> "Grid":
        """Return the grid of the voxels in `box`, whose slices must have a start and a stop."""
        shift = np.eye(4)
        shift[:3, 3] = [extent.start for extent in box]
        return Grid(tuple(extent.stop - extent.start for extent in box), self.index_to_lps @ shift)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image. Its methods return new volumes, which share its voxels.

    Attributes:
        array: The voxels, as (slice, row, column).
        index_to_lps: As in `Grid`.
    """

    array: NDArray[Any]
    index_to_lps: NDArray[np.float64]

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.index_to_lps)

    @property
    def nonzero_ml(self) -> float:
        return int(np.count_nonzero(self.array)) * self.grid.voxel_ml

    def crop_to_box(self, box: Box) -> "Volume":
        """Return the voxels in `box`, at unchanged positions in the patient."""
        return Volume(self.array[box], self.grid.crop_to_box(box).index_to_lps)

    def apply_transform(self, transform: Transform) -> "Volume":
        """Return the same voxels at the positions that `transform` maps them to."""
        return Volume(self.array, transform @ self.index_to_lps)

    def to_canonical(self) -> "Volume":
        """Return a view whose axes run as nearly as possible to superior, posterior and left."""
        cosines = self.index_to_lps[2::-1, :3] / self.grid.spacing_mm
        order = max(
            itertools.permutations(range(3)),
            key=lambda order: np.abs(cosines[range(3), order]).sum(),
        )
        array, matrix = self.array.transpose(order), self.index_to_lps[:, [*order, 3]]
        for axis in range(3):
            if cosines[axis, order[axis]] < 0:
                array = np.flip(array, axis)
                matrix[:, 3] += matrix[:, axis] * (array.shape[axis] - 1)
                matrix[:, axis] *= -1
        return Volume(array, matrix)


def transform_points(matrix: NDArray[np.float64], points: NDArray[Any]) -> NDArray[np.float64]:
    """Apply a 4x4 `matrix` to `points` of the shape (..., 3).

    Each coordinate of the result is contiguous: NumPy is slow along an innermost axis of size 3.
    """
    coordinates = matrix[:3, :3] @ points.reshape(-1, 3).T
    coordinates += matrix[:3, 3:]
    return np.asarray(coordinates.T.reshape(points.shape))


def convert_ras_lps(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert between the ijk-to-RAS matrix of NIfTI and Slicer and `index_to_lps`.

    Args:
        matrix: 4x4, in either convention: the conversion is its own inverse.

    Returns:
        The matrix in the other convention.
    """
    return np.asarray(RAS_TO_LPS @ matrix[:, [2, 1, 0, 3]])


def get_bounding_box(mask: NDArray[np.bool_]) -> Box:
    """Find the smallest box that contains a mask.

    Args:
        mask: 3D, with at least one true voxel.

    Returns:
        One slice for each axis.
    """
    plane = np.asarray(mask.any(axis=0))
    projections = mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)
    return tuple(
        slice(int(indices[0]), int(indices[-1]) + 1) for indices in map(np.flatnonzero, projections)
    )


def expand_box(box: Box, margin_voxels: int, shape: tuple[int, ...]) -> Box:
    """Add a margin to a box.

    Args:
        box: One slice for each axis.
        margin_voxels: Added on both sides of each axis.
        shape: The shape of the array that the box indexes.

    Returns:
        The larger box, clipped to `shape`.
    """
    return tuple(
        slice(max(extent.start - margin_voxels, 0), min(extent.stop + margin_voxels, size))
        for extent, size in zip(box, shape, strict=True)
    )
