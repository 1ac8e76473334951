"""Blending one patch's lesion into another patch."""

import torch
from torch import Tensor

from mpunet.networks.interpolation import interpolate_linearly
from mpunet_training.transforms.context import AugmentationContext
from mpunet_training.transforms.resizing import downsample_masks

# Saturates the blurred mask, so that the weight is 1 throughout the lesion and fades outside it.
_MASK_GAIN = 4


def mix_lesion(
    channels: Tensor,
    labels: Tensor,
    source_channels: Tensor,
    source_labels: Tensor,
    context: AugmentationContext,
) -> None:
    """Blend in the labelled voxels of a source patch, wherever both patches are non-zero.

    Args:
        channels: (sequence, slice, row, column); modified in place.
        labels: (slice, row, column); modified in place.
        source_channels: Of the same shape as `channels`.
        source_labels: Of the same shape as `labels`.
        context: Supplies the spacing.
    """
    coarse_mask = downsample_masks((source_labels != 0)[None].float(), context.spacing_mm)
    weight = interpolate_linearly((_MASK_GAIN * coarse_mask).clamp(max=1), labels.shape)[0]
    weight *= channels.any(0) & source_channels.any(0)
    channels.lerp_(source_channels, weight)
    labels.copy_(torch.where(weight > 0.5, source_labels, labels))
