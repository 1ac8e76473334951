"""The features by which the sequence classifier distinguishes T1, T1ce, T2 and FLAIR."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpunet.anatomy.brain.extraction import BrainMask
from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Grid, Volume

_SHELL_DEPTHS_MM = (4, 7, 11, 17, 27)
_SUPERFICIAL_DEPTH_MM = 9
_ZONE_BOUNDARIES = ((-0.6, 0.5), (-0.6, 0.6), (0.25, 1.0))
_GRADIENT_QUANTILES = (0.25, 0.5, 0.8)

_FINE_QUANTILES = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998)
_INTENSITY_QUANTILES = (0.1, 0.5, 0.9, 0.99)
_RIDGE_QUANTILES = (0.9, 0.98, 0.997)
_NEIGHBOUR_OFFSET_VOXELS = 2
_RIDGE_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


class SequenceFeatureExtractor:
    """Summarises the scans of one brain by zone, because vessels and fluid have fixed positions.

    Args:
        brain: The brain that the scans are aligned with.
        grid: The reference's grid at 2 mm, on which its own voxels need no interpolation.
    """

    def __init__(self, brain: BrainMask, grid: Grid) -> None:
        self.grid = brain.crop_grid(grid)
        self.mask = resample_volume(brain.probability, self.grid) > 0.5
        depth_mm = resample_volume(brain.depth_mm, self.grid)[self.mask]
        self.zones = group_by_zone(self.mask, _ZONE_BOUNDARIES, depth_mm > _SUPERFICIAL_DEPTH_MM)
        self.shells = group_indices(np.digitize(depth_mm, _SHELL_DEPTHS_MM), 6)
        self.interior = depth_mm > _SHELL_DEPTHS_MM[1]

    def extract_features(self, volume: Volume) -> NDArray[np.float32]:
        """Compute quantiles of intensity and of thin bright and dark structures.

        Args:
            volume: A scan, at any intensity scale and offset.

        Returns:
            The feature vector.
        """
        image = resample_volume(volume, self.grid)
        has_data = self.mask & (image != 0)
        valid = has_data[self.mask]
        q1, median, q3 = compute_quantiles(
            image[self.mask][valid & self.interior], (0.25, 0.5, 0.75)
        )
        image = (image - median) / (q3 - q1 or 1) * has_data
        intensity = image[self.mask]
        ridge, valley, detail, gradient = (m[self.mask] for m in _compute_local_contrast(image))
        vessel = np.minimum(ridge, intensity)

        interior = np.flatnonzero(valid & self.interior)
        gradient_limits = compute_quantiles(gradient[interior], _GRADIENT_QUANTILES)
        gradient_bins = group_indices(np.digitize(gradient[interior], gradient_limits), 4)
        features = [
            compute_quantiles(values[interior], _FINE_QUANTILES)
            for values in (intensity, ridge, valley, detail, gradient, vessel)
        ]
        # Uniform tissue is white matter, which T1 shows bright and FLAIR dark.
        for group in (*self.shells, *(interior[indices] for indices in gradient_bins)):
            indices = group[valid[group]]
            features += [
                compute_quantiles(v[indices], _FINE_QUANTILES) for v in (intensity, detail)
            ]
        for zone in self.zones:
            indices = zone[valid[zone]]
            features.append(compute_quantiles(intensity[indices], _INTENSITY_QUANTILES))
            features.append(compute_quantiles(vessel[indices], _RIDGE_QUANTILES))
        return np.asarray(np.arcsinh(np.concatenate(features)), np.float32)


def _compute_local_contrast(image: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return ridge, valley, Laplacian and gradient maps, within slices, which may be thick."""
    pairs = list_neighbour_pairs(image, _NEIGHBOUR_OFFSET_VOXELS)
    (left, right), (front, back) = pairs[:2]
    return [
        image - np.minimum.reduce([np.maximum(*pair) for pair in pairs]),
        np.maximum.reduce([np.minimum(*pair) for pair in pairs]) - image,
        image - (left + right + front + back) / 4,
        np.abs(left - right) + np.abs(front - back),
    ]


def list_neighbour_pairs(
    image: NDArray[np.float32], offset: int
) -> list[list[NDArray[np.float32]]]:
    """Return `image` shifted both ways by `offset` voxels, along four directions in a slice."""
    padded = np.pad(image, ((0, 0), (offset, offset), (offset, offset)))
    _, row_count, column_count = image.shape
    return [
        [
            padded[:, offset + dy :, offset + dx :][:, :row_count, :column_count]
            for dy, dx in (offset * np.array(direction), -offset * np.array(direction))
        ]
        for direction in _RIDGE_DIRECTIONS
    ]


def group_by_zone(
    mask: NDArray[np.bool_], boundaries: Sequence[tuple[float, float]], is_deep: NDArray[np.bool_]
) -> list[NDArray[np.intp]]:
    """Divide a brain into 27 zones, and each of those into a superficial and a deep part.

    Args:
        mask: The brain.
        boundaries: Along the slices, along the rows and from the midline, in standard deviations
            of the brain's voxel positions.
        is_deep: For each voxel of the brain.

    Returns:
        For each part, its indices among the brain's voxels.
    """
    z, y, x = ((axis - axis.mean()) / (axis.std() or 1) for axis in np.nonzero(mask))
    bins = [np.digitize(*axis) for axis in zip((z, y, np.abs(x)), boundaries, strict=True)]
    return group_indices(np.ravel_multi_index((*bins, is_deep), (3, 3, 3, 2)), 54)


def group_indices(groups: NDArray[np.intp], group_count: int) -> list[NDArray[np.intp]]:
    """Return, for each group number below `group_count`, the indices at which `groups` has it."""
    order = np.argsort(groups.astype(np.uint8), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=group_count))[:-1])


def compute_quantiles(
    values: NDArray[np.float32], quantiles: tuple[float, ...]
) -> NDArray[np.float32]:
    """Return the `quantiles` of `values` without interpolation; zeros if there are none."""
    if not len(values):
        return np.zeros(len(quantiles), np.float32)
    return np.asarray(np.sort(values)[(np.array(quantiles) * len(values)).astype(int)])
