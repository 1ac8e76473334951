"""MPU-Net, the modality preserving U-Net (doi:10.21037/qims-22-1367).

Submodule attributes are state dict keys: never rename one.
"""

import math

import torch
from torch import Tensor, nn

from mpunet.models.config import Architecture, Shape
from mpunet.networks.convolution import POINTWISE
from mpunet.networks.layers import (
    Conv,
    ConvNormAct,
    RefinementHead,
    ResidualPair,
    Upsample,
    concat_by_group,
)

SUPERVISED_SCALES = 3

type PathFeatures = list[list[Tensor]]  # for each path, the result of `UNetPath.decode`


class Decoder(nn.Module):
    """Upsamples by one level and merges the skip connection."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel: Shape, stride: Shape, groups: int
    ) -> None:
        super().__init__()
        self.groups = groups
        self.upsample = Upsample(in_channels, out_channels, stride, groups)
        self.blocks = ResidualPair(2 * out_channels, out_channels, kernel, POINTWISE, groups)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        output: Tensor = self.blocks(concat_by_group(self.upsample(x), skip, self.groups))
        return output


class UNetPath(nn.Module):
    """One of the two U-Nets. With one group for each sequence, sequences never mix."""

    def __init__(
        self,
        architecture: Architecture,
        in_channels: int,
        widths: list[int],
        groups: int,
        has_lateral_input: bool,
    ) -> None:
        super().__init__()
        kernels = architecture.kernels
        # A strided stem's kernel is wider, so that it is centred on its block of voxels.
        z, y, x = (k + s - 1 for k, s in zip(kernels[0], architecture.stem_stride, strict=True))
        self.stem = ConvNormAct(in_channels, widths[0], (z, y, x), architecture.stem_stride, groups)
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        for level, stride in enumerate(architecture.strides):
            fine_width, coarse_width = widths[level : level + 2]
            in_width = 2 * fine_width if has_lateral_input else fine_width
            self.encoders.append(
                ResidualPair(in_width, coarse_width, kernels[level + 1], stride, groups)
            )
            self.decoders.append(Decoder(coarse_width, fine_width, kernels[level], stride, groups))

    def encode(self, x: Tensor, lateral: list[Tensor] | None = None) -> list[Tensor]:
        """Return each level's features, finest first. `lateral` are those of the other path."""
        features = [self.stem(x)]
        for level, encoder in enumerate(self.encoders):
            x = torch.cat([lateral[level], features[-1]], dim=1) if lateral else features[-1]
            features.append(encoder(x))
        return features

    def decode(self, skips: list[Tensor]) -> list[Tensor]:
        """Run all decoders but the finest. Empties `skips`, to free memory early.

        Returns:
            The finest level's skip connection, then each coarser level's features.
        """
        features = [skips.pop()]
        for decoder in list(self.decoders)[:0:-1]:
            features.insert(0, decoder(features[0], skips.pop()))
        return [skips.pop(), *features]


class MPUNet(nn.Module):
    """Maps (batch, sequence, slice, row, column) to logits, computing in the input's precision.

    Args:
        architecture: Its widths are rounded up to a multiple of `in_channels`.
        in_channels: The number of sequences.
        out_channels: The number of logits for each voxel.
    """

    def __init__(self, architecture: Architecture, in_channels: int, out_channels: int) -> None:
        super().__init__()
        variant = architecture.variant
        base_width, max_width = (
            math.ceil(width / in_channels) * in_channels
            for width in (architecture.width, architecture.max_width)
        )
        joint_widths = [
            2 * min(base_width << level, max_width) for level in range(len(architecture.kernels))
        ]
        # A path on its own has the width of both.
        widths = (
            joint_widths if variant.endswith("-only") else [width // 2 for width in joint_widths]
        )
        self.feeds_fusion = variant == "mpunet"
        self.preservation = self.fusion = None
        if variant != "fusion-only":
            self.preservation = UNetPath(architecture, in_channels, widths, in_channels, False)
        if variant != "preservation-only":
            self.fusion = UNetPath(architecture, in_channels, widths, 1, self.feeds_fusion)
        self.heads = nn.ModuleList(
            nn.Sequential(
                ConvNormAct(width, width, POINTWISE),
                Conv(width, out_channels, POINTWISE, bias=True),
            )
            for width in joint_widths[:-1][:SUPERVISED_SCALES]
        )
        self.sharpen = None
        if architecture.stem_stride != POINTWISE:
            self.sharpen = RefinementHead(in_channels, out_channels, architecture.kernels[0])

    @property
    def paths(self) -> list[UNetPath]:
        """The preservation path, then the fusion path, as far as the variant has them."""
        return [path for path in (self.preservation, self.fusion) if path]

    def forward(self, x: Tensor, scale_count: int = 1) -> list[Tensor]:
        """Compute logits.

        Args:
            x: Each spatial size must be a multiple of `architecture.size_multiple`.
            scale_count: The number of resolutions to return, at most SUPERVISED_SCALES.

        Returns:
            The logits at each resolution, finest first.
        """
        x = x.contiguous(memory_format=torch.channels_last_3d)
        features = self.compute_coarse_features(x)
        levels = range(1, min(scale_count, len(self.heads)))
        coarser = [self.compute_coarse_logits(features, level) for level in levels]
        return [self.compute_fine_logits(x, features), *coarser]

    def compute_coarse_features(self, x: Tensor) -> PathFeatures:
        """Run the network on a channels-last `x` up to the finest decoders."""
        preserved = self.preservation.encode(x) if self.preservation else []
        fused = (
            self.fusion.encode(x, preserved if self.feeds_fusion else None) if self.fusion else []
        )
        all_skips = filter(None, (preserved, fused))
        return [path.decode(skips) for path, skips in zip(self.paths, all_skips, strict=True)]

    def compute_coarse_logits(self, features: PathFeatures, level: int) -> Tensor:
        """Apply the head of a `level` from 1 to `features`."""
        logits: Tensor = self.heads[level](torch.cat([maps[level] for maps in features], dim=1))
        return logits

    def compute_fine_features(self, features: PathFeatures) -> list[Tensor]:
        """Run each path's finest decoder on `features`."""
        pairs = zip(self.paths, features, strict=True)
        return [path.decoders[0](maps[1], maps[0]) for path, maps in pairs]

    def compute_fine_logits(self, x: Tensor, features: PathFeatures) -> Tensor:
        """Return the logits for the voxels `x`. It and `features` may be cropped to one box."""
        logits: Tensor = self.heads[0](torch.cat(self.compute_fine_features(features), dim=1))
        return self.sharpen.refine_logits(logits, x) if self.sharpen else logits
