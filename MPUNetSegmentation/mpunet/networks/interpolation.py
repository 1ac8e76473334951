"""Trilinear resizing as three matrix products, several times faster than `interpolate` on a CPU."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def interpolate_linearly(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Resize as `interpolate` does in its trilinear mode.

    Args:
        x: Float32, ending in (slice, row, column).
        shape: The new sizes of those three axes.

    Returns:
        A new, contiguous tensor.
    """
    if x.is_cuda:  # one kernel, and no cached matrix that could be freed under a CUDA graph
        volumes = x.reshape(1, -1, *x.shape[-3:]).contiguous()
        resized: Tensor = functional.interpolate(volumes, list(shape), mode="trilinear")
        return resized.view(*x.shape[:-3], *shape)
    slices, rows, columns = (
        _build_matrix(old_size, new_size)
        for old_size, new_size in zip(x.shape[-3:], shape, strict=True)
    )
    planes = (rows @ (x @ columns.T)).flatten(-2)
    return (slices @ planes).view(*x.shape[:-3], *shape)


@functools.lru_cache(maxsize=256)
def _build_matrix(old_size: int, new_size: int) -> Tensor:
    identity = torch.eye(old_size, device="cpu")
    matrix: Tensor = functional.interpolate(identity[None], new_size, mode="linear")[0]
    return matrix.T.contiguous()
