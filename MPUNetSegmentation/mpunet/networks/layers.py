"""MPU-Net's building blocks. Weights stay in float32; a layer computes in its input's type.

Submodule attributes are state dict keys: never rename one.
"""

from collections.abc import Hashable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mpunet.models.config import Shape
from mpunet.networks.convolution import (
    POINTWISE,
    Convolution,
    build_convolution,
    cast_weight,
    classify_input,
    widen_groups,
)
from mpunet.networks.interpolation import interpolate_linearly


def _create_xavier_weight(*shape: int, groups: int) -> nn.Parameter:
    weight = torch.empty(shape)
    for block in weight.chunk(groups):
        nn.init.xavier_uniform_(block)
    return nn.Parameter(weight)


class Conv(nn.Module):
    """A convolution with 'same' padding: only its stride changes the size."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Shape,
        stride: Shape = POINTWISE,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.weight = _create_xavier_weight(
            out_channels, in_channels // groups, *kernel, groups=groups
        )
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None
        self.stride, self.groups = stride, groups
        # None while the parameters can change.
        self.cache: dict[Hashable, Convolution] | None = None

    def forward(self, x: Tensor) -> Tensor:
        cache, key = {} if self.cache is None else self.cache, classify_input(x)
        if key not in cache:
            cache[key] = build_convolution(*self.get_parameters(), self.stride, self.groups, x)
        return cache[key](x)

    def get_parameters(self) -> tuple[Tensor, Tensor | None]:
        """Return the weight and the bias to convolve with."""
        return self.weight, self.bias


class ConvNormAct(Conv):
    """Convolution, BatchNorm, LeakyReLU. Fixed statistics are folded into the convolution."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Shape,
        stride: Shape = POINTWISE,
        groups: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel, stride, groups)
        self.norm = nn.BatchNorm3d(out_channels, momentum=0.05)

    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x)
        if self.norm.training:
            return functional.leaky_relu_(self.norm(y))
        # y is a view, and autograd copies a view that is modified in place.
        return functional.leaky_relu(y, inplace=not y.requires_grad)

    def get_parameters(self) -> tuple[Tensor, Tensor | None]:
        norm = self.norm
        if norm.training:
            return super().get_parameters()
        scale = norm.weight * torch.rsqrt(norm.get_buffer("running_var") + norm.eps)
        bias = norm.bias - norm.get_buffer("running_mean") * scale
        return self.weight * scale.view(-1, 1, 1, 1, 1), bias


class Upsample(nn.Module):
    """A transposed convolution whose kernel is its stride."""

    def __init__(self, in_channels: int, out_channels: int, stride: Shape, groups: int) -> None:
        super().__init__()
        self.weight = _create_xavier_weight(
            in_channels, out_channels // groups, *stride, groups=groups
        )
        self.stride, self.groups = stride, groups

    def forward(self, x: Tensor) -> Tensor:
        weight, groups = widen_groups(self.weight, self.groups)
        return functional.conv_transpose3d(
            x, cast_weight(weight, x.dtype), stride=self.stride, groups=groups
        )


class ResidualBlock(nn.Module):
    """Two convolutions, with a shortcut that is projected if the shape changes."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel: Shape, stride: Shape, groups: int
    ) -> None:
        super().__init__()
        self.first = ConvNormAct(in_channels, out_channels, kernel, stride, groups)
        self.second = ConvNormAct(out_channels, out_channels, kernel, groups=groups)
        same_shape = in_channels == out_channels and stride == POINTWISE
        self.shortcut = (
            nn.Identity()
            if same_shape
            else Conv(in_channels, out_channels, POINTWISE, stride, groups)
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x))
        shortcut: Tensor = self.shortcut(x)
        return y + shortcut if y.requires_grad else y.add_(shortcut)


class ResidualPair(nn.Sequential):
    """Two residual blocks, of which the first has the stride."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel: Shape, stride: Shape, groups: int
    ) -> None:
        super().__init__(
            ResidualBlock(in_channels, out_channels, kernel, stride, groups),
            ResidualBlock(out_channels, out_channels, kernel, POINTWISE, groups),
        )


class RefinementHead(Conv):
    """Interpolates coarse logits onto the scans' grid, and adds the scans' fine detail to them."""

    def __init__(self, in_channels: int, out_channels: int, kernel: Shape) -> None:
        super().__init__(in_channels, out_channels, kernel)
        nn.init.zeros_(self.weight)

    def refine_logits(self, logits: Tensor, scans: Tensor) -> Tensor:
        """Return float32 `logits` at the resolution of `scans`, the network's input."""
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        return interpolate_linearly(logits, scans.shape[2:]).add_(self(scans))


def cache_convolutions[Network: nn.Module](network: Network) -> Network:
    """Make `network` fold and transform its weights once. They must not change afterwards."""
    for module in network.modules():
        if isinstance(module, Conv):
            module.cache = {}
    return network.requires_grad_(False)


def concat_by_group(first: Tensor, second: Tensor, groups: int) -> Tensor:
    """Concatenate channels so that group m of the result is group m of both tensors.

    Args:
        first: (batch, channel, slice, row, column).
        second: Of the same batch size and spatial shape.
        groups: Divides both channel counts.

    Returns:
        A tensor in channels-last memory format.
    """
    grouped = [x.permute(0, 2, 3, 4, 1).unflatten(-1, (groups, -1)) for x in (first, second)]
    return torch.cat(grouped, dim=-1).flatten(-2).permute(0, 4, 1, 2, 3)
