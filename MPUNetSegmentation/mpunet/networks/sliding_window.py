"""Inference in overlapping tiles, for volumes that exceed the memory budget."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_TILE_OVERLAP = 0.25


def compute_tile_shape(
    shape: Sequence[int], size_multiple: Sequence[int], max_voxels: int
) -> list[int]:
    """Split the longest axis repeatedly, until a tile is small enough.

    Args:
        shape: The volume's (slices, rows, columns), multiples of `size_multiple`.
        size_multiple: For each axis, what the network requires its size to be a multiple of.
        max_voxels: The limit for one tile, unless `size_multiple` itself exceeds it.

    Returns:
        The tile's shape, which equals `shape` if the volume fits.
    """
    tile_shape, tile_counts = list(shape), [1, 1, 1]
    while math.prod(tile_shape) > max(max_voxels, math.prod(size_multiple)):
        axis = max(range(3), key=lambda a: tile_shape[a] * (tile_shape[a] > size_multiple[a]))
        tile_counts[axis] += 1
        size = shape[axis] / (tile_counts[axis] - (tile_counts[axis] - 1) * _TILE_OVERLAP)
        tile_shape[axis] = math.ceil(size / size_multiple[axis]) * size_multiple[axis]
    return tile_shape


def run_sliding_window(
    volume: Tensor,
    tile_shape: Sequence[int],
    predict_tile: Callable[[Tensor], Tensor],
    out_channels: int,
    progress: Callable[[float], None],
) -> Tensor:
    """Predict overlapping tiles, and blend them with a Hann window.

    Args:
        volume: (channel, slice, row, column).
        tile_shape: No larger than the volume on any axis.
        predict_tile: Maps a tile of `volume` to probabilities of the same spatial shape.
        out_channels: The number of channels that `predict_tile` returns.
        progress: Called before each tile with the fraction done.

    Returns:
        The probabilities of the whole volume, on the CPU.
    """
    shape = volume.shape[1:]
    weighted_sum = torch.zeros(out_channels, *shape)
    weight_sum = torch.zeros(shape)
    z, y, x = (torch.hann_window(size + 2, periodic=False)[1:-1] for size in tile_shape)
    window = z[:, None, None] * y[:, None] * x
    corners = list(itertools.product(*map(_compute_tile_starts, shape, tile_shape)))
    for index, corner in enumerate(corners):
        progress(index / len(corners))
        box = [slice(start, start + size) for start, size in zip(corner, tile_shape, strict=True)]
        weighted_sum[:, *box] += predict_tile(volume[:, *box]).cpu() * window
        weight_sum[*box] += window
    return weighted_sum.div_(weight_sum)


def _compute_tile_starts(size: int, tile_size: int) -> list[int]:
    step_count = math.ceil((size - tile_size) / (tile_size * (1 - _TILE_OVERLAP)))
    return [(size - tile_size) * step // max(step_count, 1) for step in range(step_count + 1)]
