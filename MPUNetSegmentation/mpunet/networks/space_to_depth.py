"""Convolving few channels as blocks of 2³ voxels, each of which is folded into the channels.

cuDNN is several times slower on a few channels than on eight times as many at half the size.
"""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def fold_strided_kernel(weight: Tensor) -> Tensor:
    """Return the 3³ kernel for folded inputs that equals a dense 4³ `weight` with stride 2."""
    blocks = functional.pad(weight, (1,) * 6).reshape(*weight.shape[:2], 3, 2, 3, 2, 3, 2)
    return blocks.permute(0, 3, 5, 7, 1, 2, 4, 6).flatten(1, 4)


def fold_unstrided_kernel(weight: Tensor) -> Tensor:
    """Return the 3³ kernel from folded inputs to folded outputs that equals a dense 3³ `weight`."""
    offsets = itertools.product((0, 1), repeat=3)
    shifted = [functional.pad(weight, (x, 1 - x, y, 1 - y, z, 1 - z)) for z, y, x in offsets]
    return fold_strided_kernel(torch.cat(shifted))


def convolve_folded(x: Tensor, convolve: Callable[[Tensor], Tensor], unfolds: bool) -> Tensor:
    """Apply a folded kernel.

    Args:
        x: (batch, channel, slice, row, column), with even spatial sizes.
        convolve: The convolution with the folded kernel.
        unfolds: The kernel is from `fold_unstrided_kernel`.

    Returns:
        The output of the original kernel.
    """
    batch_size, _, depth, height, width = x.shape
    blocks = x.movedim(1, -1).reshape(batch_size, depth // 2, 2, height // 2, 2, width // 2, 2, -1)
    y = convolve(blocks.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4).movedim(-1, 1))
    if not unfolds:
        return y
    voxels = torch.unflatten(y, 1, (2, 2, 2, -1)).permute(0, 4, 5, 1, 6, 2, 7, 3)
    return voxels.reshape(batch_size, -1, depth, height, width)
