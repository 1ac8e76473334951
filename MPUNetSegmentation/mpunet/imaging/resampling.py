"""Resampling voxels from one grid to another by physical position."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mpunet.imaging.itk import get_itk_geometry, to_itk_image
from mpunet.imaging.volume import Grid, Points, Volume

# Headers store float32, so grids that are meant to coincide differ by up to this much of a voxel.
_POSITION_TOLERANCE_VOXELS = 0.01
_SAMPLE_POINT_COUNT = 20_000


def resample_volume(volume: Volume, grid: Grid) -> NDArray[np.float32]:
    """Interpolate linearly. Where the grids coincide, voxels are only copied.

    Args:
        volume: The source.
        grid: The target.

    Returns:
        An array of `grid.shape`, zero outside the volume.
    """
    copied = _copy_coinciding_voxels(volume, grid)
    if copied is not None:
        return copied.astype(np.float32, copy=False)
    image = to_itk_image(Volume(volume.array.astype(np.float32, copy=False), volume.index_to_lps))
    # Averaging first keeps a fine scan's noise from aliasing into the coarser grid.
    steps = np.linalg.norm(grid.get_index_transform(volume.grid)[:3, :3], axis=1)
    shrink_factors = np.clip(np.floor(steps / 1.5), 1, volume.array.shape).astype(int)
    if shrink_factors.max() > 1:
        image = sitk.BinShrink(image, shrink_factors[::-1].tolist())
    resampled = sitk.Resample(
        image, grid.shape[::-1], sitk.Transform(), sitk.sitkLinear, *get_itk_geometry(grid)
    )
    return sitk.GetArrayFromImage(resampled)


def resample_isotropic(volume: Volume, spacing_mm: float) -> Volume:
    """Resample a volume to cubic voxels.

    Args:
        volume: The source.
        spacing_mm: The edge length of the new voxels.

    Returns:
        A float32 volume with the same field of view.
    """
    grid = volume.grid.get_covering_grid(spacing_mm)
    return Volume(resample_volume(volume, grid), grid.index_to_lps)


def average_blocks(volume: Volume, factors: Sequence[int], masked: bool) -> Volume:
    """Downsample by whole factors. Voxels that fill no whole block are dropped.

    Args:
        volume: The source.
        factors: For each axis; at most its size.
        masked: Average only nonzero voxels, and give 0 unless they are half of the block.

    Returns:
        A float32 volume.
    """
    shape = np.floor_divide(volume.array.shape, factors)
    total, count = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)
    for offsets in np.ndindex(*factors):
        voxels = volume.array[*map(slice, offsets, shape * factors, factors)]
        total += voxels
        count += (voxels != 0) if masked else 1
    total *= 2 * count >= math.prod(factors)
    total /= count.clip(min=1)
    to_source = np.diag([*factors, 1.0])
    to_source[:3, 3] = np.subtract(factors, 1) / 2
    return Volume(total, volume.index_to_lps @ to_source)


def resample_labels(labels: Volume, grid: Grid) -> NDArray[np.uint8]:
    """Assign to each voxel the label that covers most of it.

    Args:
        labels: The source, of type uint8.
        grid: The target.

    Returns:
        An array of `grid.shape`, zero outside the source.
    """
    copied = _copy_coinciding_voxels(labels, grid)
    if copied is not None:
        return copied
    resampled = np.zeros(grid.shape, np.uint8)
    max_fraction, total_fraction = np.zeros((2, *grid.shape), np.float32)
    for value in np.flatnonzero(np.bincount(labels.array.ravel())[1:]) + 1:
        fraction = resample_volume(Volume(labels.array == value, labels.index_to_lps), grid)
        resampled[fraction > max_fraction] = value
        np.maximum(max_fraction, fraction, out=max_fraction)
        total_fraction += fraction
    resampled[1 - total_fraction > max_fraction] = 0
    return resampled


def sample_mask_points(mask: Volume) -> Points:
    """Draw random points within a mask, off the voxel centres.

    Args:
        mask: Has at least one nonzero voxel.

    Returns:
        LPS positions, (n, 3). The seed is fixed, so the same mask gives the same points.
    """
    rng, flat_indices = np.random.default_rng(0), np.flatnonzero(mask.array)
    indices = np.unravel_index(
        flat_indices[rng.integers(len(flat_indices), size=_SAMPLE_POINT_COUNT)], mask.array.shape
    )
    jitter = rng.uniform(-0.5, 0.5, (_SAMPLE_POINT_COUNT, 3))
    return mask.grid.to_lps(np.transpose(indices) + jitter)


def interpolate_at_points(volume: Volume, points_lps: Points) -> NDArray[np.float32]:
    """Interpolate linearly at scattered points.

    Args:
        volume: The source.
        points_lps: LPS positions, (n, 3).

    Returns:
        One value for each point; NaN outside the volume.
    """
    size = np.array(volume.array.shape)[:, None]
    indices = volume.grid.to_index(points_lps).T
    (values,) = interpolate_at_indices([volume.array], indices)
    values[np.any(np.abs(indices - (size - 1) / 2) > size / 2, axis=0)] = np.nan
    return values


def interpolate_at_indices(
    arrays: Sequence[NDArray[Any]], indices: NDArray[np.float64]
) -> list[NDArray[np.float32]]:
    """Interpolate linearly, as `map_coordinates` does in its "nearest" mode, in half the time.

    Args:
        arrays: 3D, of one shape. One that is not contiguous is copied.
        indices: Continuous, (3, n).

    Returns:
        For each array, one value for each index.
    """
    _, row_count, column_count = shape = arrays[0].shape
    last = np.array(shape)[:, None] - 1
    clipped = np.clip(indices, 0, last)
    lower = np.minimum(clipped.astype(np.intp), np.maximum(last - 1, 0))
    fractions = (clipped - lower).astype(np.float32)
    strides = np.array([row_count * column_count, column_count, 1]) * (last[:, 0] > 0)
    offsets = np.indices((2, 2, 2)).reshape(3, -1).T @ strides
    corners = offsets[:, None] + (strides[:, None] * lower).sum(axis=0)
    results = []
    for array in arrays:
        values = array.take(corners).astype(np.float32, copy=False)
        for fraction in fractions:
            near, far = values.reshape(2, len(values) // 2, -1)
            with np.errstate(invalid="ignore"):  # a scan may have infinite voxels
                values = near + (far - near) * fraction
        results.append(values[0])
    return results


def _copy_coinciding_voxels(volume: Volume, grid: Grid) -> NDArray[Any] | None:
    """Return the voxels on `grid`, or None unless it differs only in axis order and extent."""
    copied = np.zeros(grid.shape, volume.array.dtype)
    source, target = volume.to_canonical(), Volume(copied, grid.index_to_lps).to_canonical()
    offsets = source.grid.get_corners_in(target.grid) - source.grid.get_corners_in(source.grid)
    if np.abs(offsets - np.rint(offsets[0])).max() > _POSITION_TOLERANCE_VOXELS:
        return None
    target.array[target.grid.get_box_around(source.grid)] = source.array[
        source.grid.get_box_around(target.grid)
    ]
    return copied
