"""Computing a convolution in the form that is fastest for the device and the precision."""

import functools
from collections.abc import Callable, Hashable

import torch
from torch import Tensor
from torch.nn import functional

from mpunet.models.config import Shape
from mpunet.networks import space_to_depth, winograd

type Convolution = Callable[[Tensor], Tensor]

POINTWISE: Shape = (1, 1, 1)

# Groups with fewer channels, in or out, fill so little of a vector unit that wider groups, zero
# outside the original blocks, are faster.
_MIN_GROUP_WIDTH = 8

# On thinner maps, oneDNN's bfloat16 weight gradient accesses memory out of bounds (torch 2.13).
_MIN_BFLOAT16_SIZE = 3

# On thinner maps, the padding to whole tiles and the larger kernels cost what the tiles save.
_MIN_WINOGRAD_DEPTH = 7
# With fewer channels in a group, the transforms' memory traffic outweighs the saved products.
# Training gains at any width, because the planar weight gradient is faster.
_MIN_WINOGRAD_INFERENCE_WIDTH = 32


def build_convolution(
    weight: Tensor, bias: Tensor | None, stride: Shape, groups: int, x: Tensor
) -> Convolution:
    """Prepare a convolution with 'same' padding.

    Args:
        weight: In float32.
        bias: In float32, or None.
        stride: For each axis.
        groups: As for `conv3d`.
        x: An input. If `weight` is frozen, the result takes any with the same `classify_input`.

    Returns:
        A function from inputs to channels-last outputs.
    """
    if weight.shape[2:] == POINTWISE:
        return _build_matrix_product(_merge_groups(weight, groups), bias, stride, x.dtype)
    weight, groups = widen_groups(weight, groups)
    if x.is_cuda and weight.requires_grad and _is_foldable(weight, bias, stride, x):
        return _build_folded(weight, bias, stride, x.dtype)
    if x.is_cpu and x.dtype == torch.float32 and stride[0] == 1:
        if weight.shape[2] == 1:
            planar = _bind_kernel(weight[:, :, 0], bias, stride[1:], groups, x.dtype)
            return functools.partial(_convolve_slices, convolve=planar)
        is_wide = _get_group_width(weight, groups) >= _MIN_WINOGRAD_INFERENCE_WIDTH
        is_deep = weight.shape[2] == winograd.KERNEL_DEPTH and x.shape[2] >= _MIN_WINOGRAD_DEPTH
        if is_deep and (is_wide or weight.requires_grad):
            return _build_winograd(weight, bias, stride, groups)
    return _bind_kernel(weight, bias, stride, groups, x.dtype)


def classify_input(x: Tensor) -> Hashable:
    """Return a key for the properties of `x` that select the convolution of a frozen weight."""
    return x.dtype, x.device, x.shape[2] >= _MIN_WINOGRAD_DEPTH


def widen_groups(weight: Tensor, groups: int) -> tuple[Tensor, int]:
    """Return an equivalent weight and group count, with narrow groups merged; on a GPU, all."""
    width = _get_group_width(weight, groups)
    factors = (n for n in range(1, groups) if groups % n == 0 and n * width >= _MIN_GROUP_WIDTH)
    factor = groups if weight.is_cuda else next(factors, groups)
    if factor == 1:
        return weight, groups
    merged = [_merge_groups(block, factor) for block in weight.chunk(groups // factor)]
    return torch.cat(merged), groups // factor


def cast_weight(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a planar or volumetric `weight` in `dtype`, and in channels-last memory format."""
    return weight.to(dtype).movedim(1, -1).contiguous().movedim(-1, 1)


def _get_group_width(weight: Tensor, groups: int) -> int:
    return min(len(weight) // groups, weight.shape[1])


def _merge_groups(weight: Tensor, groups: int) -> Tensor:
    identity = torch.eye(groups, dtype=weight.dtype, device=weight.device)
    blocks = weight.unflatten(0, (groups, -1)).unsqueeze(2)
    dense: Tensor = blocks * identity.view(groups, 1, groups, 1, 1, 1, 1)
    return dense.flatten(2, 3).flatten(0, 1)


def _bind_kernel(
    weight: Tensor, bias: Tensor | None, stride: tuple[int, ...], groups: int, dtype: torch.dtype
) -> Convolution:
    weight, bias = cast_weight(weight, dtype), None if bias is None else bias.to(dtype)
    return functools.partial(_convolve, weight=weight, bias=bias, stride=stride, groups=groups)


def _is_foldable(weight: Tensor, bias: Tensor | None, stride: Shape, x: Tensor) -> bool:
    """Recognise the two layers that read the scans: a strided stem, and the refinement head."""
    if weight.shape[1] >= _MIN_GROUP_WIDTH or any(size % 2 for size in x.shape[2:]):
        return False
    if stride == POINTWISE:
        return weight.shape[2:] == (3, 3, 3) and len(weight) < _MIN_GROUP_WIDTH and bias is None
    return weight.shape[2:] == (4, 4, 4) and stride == (2, 2, 2)


def _build_folded(
    weight: Tensor, bias: Tensor | None, stride: Shape, dtype: torch.dtype
) -> Convolution:
    unfolds = stride == POINTWISE
    fold = space_to_depth.fold_unstrided_kernel if unfolds else space_to_depth.fold_strided_kernel
    convolve = _bind_kernel(fold(weight), bias, POINTWISE, 1, dtype)
    return functools.partial(space_to_depth.convolve_folded, convolve=convolve, unfolds=unfolds)


def _build_winograd(weight: Tensor, bias: Tensor | None, stride: Shape, groups: int) -> Convolution:
    terms = [
        _bind_kernel(
            kernel, bias if index == winograd.BIAS_TERM else None, stride[1:], groups, weight.dtype
        )
        for index, kernel in enumerate(winograd.transform_kernel(weight))
    ]
    return functools.partial(winograd.convolve_in_tiles, convolutions=terms)


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...], groups: int
) -> Tensor:
    if x.is_cpu and x.dtype != torch.float32 and min(x.shape[2:]) < _MIN_BFLOAT16_SIZE:
        bias = None if bias is None else bias.float()
        return _convolve(x.float(), weight.float(), bias, stride, groups).to(x.dtype)
    padding, dilation = [(size - 1) // 2 for size in weight.shape[2:]], [1] * len(stride)
    if x.is_cpu and torch.backends.mkldnn.is_available():
        # torch dispatches a single small volume to a far slower kernel than oneDNN's.
        return torch.mkldnn_convolution(x, weight, bias, padding, stride, dilation, groups)
    zeros = [0] * len(stride)
    return torch.convolution(x, weight, bias, stride, padding, dilation, False, zeros, groups)


def _convolve_slices(x: Tensor, convolve: Convolution) -> Tensor:
    # oneDNN's planar weight gradient is twice as fast as its volumetric one.
    slices = convolve(x.movedim(1, -1).flatten(0, 1).movedim(-1, 1))
    return torch.unflatten(slices.movedim(1, -1), 0, (len(x), -1)).movedim(-1, 1)


def _build_matrix_product(
    weight: Tensor, bias: Tensor | None, stride: Shape, dtype: torch.dtype
) -> Convolution:
    # A pointwise convolution's backward pass bypasses oneDNN on one thread, and oneDNN's planar
    # one can crash if it has a stride (torch 2.16).
    matrix, bias = weight.flatten(1).to(dtype), None if bias is None else bias.to(dtype)
    steps = [slice(None, None, step) for step in stride]

    def multiply_channels(x: Tensor) -> Tensor:
        voxels = x.movedim(1, -1)[:, *steps].contiguous()
        return functional.linear(voxels, matrix, bias).movedim(-1, 1)

    return multiply_channels
