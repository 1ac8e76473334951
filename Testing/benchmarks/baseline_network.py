"""MPU-Net from torch's standard layers: the baseline that our layers are timed against."""

import torch
from torch import nn
from torch.nn import functional


def create_conv_block(in_channels, out_channels, kernel=3, stride=1, groups=1):
    padding = (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv3d(in_channels, out_channels, kernel, stride, padding, groups=groups, bias=False),
        nn.BatchNorm3d(out_channels),
        nn.LeakyReLU(),
    )


class ResidualBlock(nn.Module):
    def __init__(self, in_channels, out_channels, stride, groups):
        super().__init__()
        self.body = nn.Sequential(
            create_conv_block(in_channels, out_channels, 3, stride, groups),
            create_conv_block(out_channels, out_channels, groups=groups),
        )
        self.shortcut = nn.Identity()
        if (in_channels, stride) != (out_channels, 1):
            self.shortcut = nn.Conv3d(
                in_channels, out_channels, 1, stride, groups=groups, bias=False
            )

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


def create_residual_pair(in_channels, out_channels, stride, groups):
    return nn.Sequential(
        ResidualBlock(in_channels, out_channels, stride, groups),
        ResidualBlock(out_channels, out_channels, 1, groups),
    )


class UNetPath(nn.Module):
    def __init__(self, sequence_count, widths, stem_stride, strides, groups):
        super().__init__()
        self.groups = groups
        self.stem = create_conv_block(
            sequence_count, widths[0], 2 + stem_stride, stem_stride, groups
        )
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine_width, coarse_width, stride in zip(widths, widths[1:], strides, strict=False):
            self.down.append(
                create_residual_pair(
                    2 * fine_width if groups == 1 else fine_width, coarse_width, stride, groups
                )
            )
            self.up.append(
                nn.ConvTranspose3d(
                    coarse_width, fine_width, stride, stride, groups=groups, bias=False
                )
            )
            self.merge.append(create_residual_pair(2 * fine_width, fine_width, 1, groups))

    def forward(self, x, preserved=None):
        skips = [self.stem(x)]
        for level, down in enumerate(self.down):
            skips.append(
                down(torch.cat([preserved[level], skips[-1]], 1) if preserved else skips[-1])
            )
        features = [skips[-1]]
        for level in reversed(range(len(self.up))):
            tensors = self.up[level](features[0]), skips[level]
            concatenated = torch.cat(
                [tensor.unflatten(1, (self.groups, -1)) for tensor in tensors], 2
            )
            features.insert(0, self.merge[level](concatenated.flatten(1, 2)))
        return skips, features


class BaselineMPUNet(nn.Module):
    """For architectures with a strided stem that treat all axes alike."""

    def __init__(self, architecture, sequence_count, out_channels):
        super().__init__()
        stem, strides = architecture.stem_stride[0], [s[0] for s in architecture.strides]
        widths = [min(architecture.width << n, architecture.max_width) for n in range(5)]
        self.preservation = UNetPath(sequence_count, widths, stem, strides, sequence_count)
        self.fusion = UNetPath(sequence_count, widths, stem, strides, 1)
        self.heads = nn.ModuleList(
            nn.Sequential(
                create_conv_block(2 * width, 2 * width, 1), nn.Conv3d(2 * width, out_channels, 1)
            )
            for width in widths[:3]
        )
        self.detail = nn.Conv3d(sequence_count, out_channels, 3, padding=1, bias=False)

    def forward(self, x, scale_count=1):
        skips, preserved = self.preservation(x)
        _, fused = self.fusion(x, skips)
        finest, *coarser = (
            self.heads[n](torch.cat([preserved[n], fused[n]], 1)) for n in range(scale_count)
        )
        finest = functional.interpolate(finest, x.shape[2:], mode="trilinear")
        return [finest + self.detail(x), *coarser]
