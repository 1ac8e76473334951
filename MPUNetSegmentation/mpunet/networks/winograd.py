"""Winograd's F(4, 3) along the slice axis (Lavin and Gray, 2016).

Four output slices take 6 planar convolutions instead of 12. The transforms amplify rounding
errors about tenfold, so this is for float32 only.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

KERNEL_DEPTH = 3
TILE_DEPTH = 4
# Every output slice has this term with the coefficient 1, so it can carry the bias.
BIAS_TERM = 1

# The input transform's columns for a tile's own slices. Of the slices beside it, the previous one
# enters only the first term, with _HALO_COEFFICIENT, and the next one only the last, with 1.
_INPUT_MATRIX = torch.tensor(
    [[0.0, -5, 0, 1], [-4, -4, 1, 1], [4, -4, -1, 1], [-2, -1, 2, 1], [2, -1, -2, 1], [4, 0, -5, 0]]
)
_HALO_COEFFICIENT = 4
_KERNEL_MATRIX = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_OUTPUT_MATRIX = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def transform_kernel(weight: Tensor) -> Sequence[Tensor]:
    """Return each term's channels-last planar kernel, for a `weight` of depth KERNEL_DEPTH."""
    kernels: Tensor = torch.tensordot(_KERNEL_MATRIX, weight.permute(2, 0, 3, 4, 1), 1)
    return kernels.movedim(-1, 2).unbind()


def convolve_in_tiles(x: Tensor, convolutions: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
    """Convolve with a stride and a padding of 1 along the slice axis.

    Args:
        x: (batch, channel, slice, row, column), float32 on the CPU.
        convolutions: A planar convolution for each kernel of `transform_kernel`.

    Returns:
        A tensor in channels-last memory format.
    """
    depth, volumes = x.shape[2], x.movedim(1, -1)
    if padding := -depth % TILE_DEPTH:
        volumes = functional.pad(volumes, (0, 0) * 3 + (0, padding))
    terms = _TransformInput.apply(volumes.unflatten(1, (-1, TILE_DEPTH)))
    products = [
        convolve(term.movedim(-1, 1)).movedim(1, -1)
        for convolve, term in zip(convolutions, terms, strict=True)
    ]
    del terms
    output: Tensor = _TransformOutput.apply(len(x), *products).flatten(1, 2)
    return (output[:, :depth].contiguous() if padding else output).movedim(-1, 1)


def _split_tiles(tiles: Tensor, matrix: Tensor) -> Tensor:
    """Map (batch, tile, slice, ...) to (term, batch, tile, ...); `matrix` is (term, slice)."""
    rows = tiles.flatten(0, 1).flatten(2)
    terms = rows.new_empty(len(matrix), len(rows), rows.shape[2])
    torch.bmm(matrix.expand(len(rows), -1, -1), rows, out=terms.transpose(0, 1))
    return terms.view(len(matrix), *tiles.shape[:2], *tiles.shape[3:])


def _merge_terms(terms: Sequence[Tensor], matrix: Tensor, batch_size: int) -> Tensor:
    """Map terms of (batch * tile, ...) to (batch, tile, slice, ...); `matrix` is (slice, term)."""
    rows = torch.stack(list(terms), dim=1).flatten(2)
    tiles = torch.bmm(matrix.expand(len(rows), -1, -1), rows)
    return tiles.view(batch_size, -1, TILE_DEPTH, *terms[0].shape[1:])


class _TransformInput(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tiles: Tensor) -> tuple[Tensor, ...]:
        context.batch_size = len(tiles)
        terms = _split_tiles(tiles, _INPUT_MATRIX)
        terms[0, :, 1:].add_(tiles[:, :-1, -1], alpha=_HALO_COEFFICIENT)
        terms[-1, :, :-1].add_(tiles[:, 1:, 0])
        return terms.flatten(1, 2).unbind()

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Tensor:
        tiles = _merge_terms(grads, _INPUT_MATRIX.T, context.batch_size)
        first, last = (grads[index].unflatten(0, tiles.shape[:2]) for index in (0, -1))
        tiles[:, :-1, -1].add_(first[:, 1:], alpha=_HALO_COEFFICIENT)
        tiles[:, 1:, 0].add_(last[:, :-1])
        return tiles


class _TransformOutput(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batch_size: int, *terms: Tensor) -> Tensor:
        return _merge_terms(terms, _OUTPUT_MATRIX, batch_size)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_split_tiles(grads[0], _OUTPUT_MATRIX.T).flatten(1, 2).unbind()
