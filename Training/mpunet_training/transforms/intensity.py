"""Intensity augmentations, one function for each effect.

Intensities are normalised to median 0 and interquartile range 1; exactly 0 marks a voxel outside
the scan or its mask. An `image` is one sequence of a patch, as (slice, row, column).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mpunet.models.config import Normalisation
from mpunet.networks.interpolation import interpolate_linearly
from mpunet_training.transforms.context import AugmentationContext
from mpunet_training.transforms.resizing import (
    downsample_masks,
    get_downsampled_shape,
    reduce_resolution,
)

_MAX_GAIN = 1.25
_MAX_OFFSET = 0.25
_MAX_CURVE_SLOPE = 0.5  # below 1, so that the curve is monotonic
_COIL_KNOT_SPACING_MM = 35.0
# The typical normalised intensity of a voxel without signal, which a coil's gain leaves unchanged.
_ZERO_SIGNAL_INTENSITY: dict[Normalisation, float] = {"foreground": -3.5, "centre": -1.3}
_BIAS_FIELD_SIGMA = 0.3
_MAX_NOISE_SIGMA = 0.25
_MAX_CORRELATED_NOISE_SIGMA = 0.375  # before interpolation, which reduces it
_CHANNEL_MIXING_SIGMA = 0.12
_LABEL_LOG_GAIN_SIGMA = 0.2
_SLICE_THICKNESS_RANGE_MM = (2.0, 6.5)
_SLICE_AXIS_PROBABILITIES = (0.7, 0.15, 0.15)  # most clinical stacks are axial
_MIN_BACKGROUND_INTENSITY = -4.0


def augment_intensity(image: Tensor, context: AugmentationContext) -> Tensor:
    """Apply each single-sequence effect with the recipe's probability.

    Args:
        image: One sequence of a patch.
        context: The settings and the random generators.

    Returns:
        A new image, still zero wherever `image` is.
    """
    settings, mask = context.settings, image != 0
    for probability, apply_effect in (
        (settings.contrast, adjust_contrast),
        (settings.intensity_curve, apply_intensity_curve),
        (settings.coil_field, apply_coil_field),
        (settings.sharpen, sharpen_image),
        (settings.correlated_noise, add_correlated_noise),
        (settings.bias_field, add_bias_field),
        (settings.blur, blur_image),
        (settings.noise, add_white_noise),
    ):
        if context.sample_bernoulli(probability):
            image = apply_effect(image, context)
    return image * mask


def adjust_contrast(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` with a random gain, offset and piecewise linear gamma curve."""
    gamma, gain = _MAX_GAIN ** context.rng.uniform(-1, 1, 2)
    image = image * gain + context.rng.uniform(-_MAX_OFFSET, _MAX_OFFSET)
    # A power law is undefined below 0, so the two sides get the slopes gamma and 1 / gamma.
    return functional.leaky_relu(image * gamma, gamma**-2)


def apply_intensity_curve(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` mapped by a monotonic curve: the identity plus a random sine wave."""
    frequency, phase = context.rng.uniform(0.5, 2.5), context.rng.uniform(0, 2 * np.pi)
    amplitude = context.rng.uniform(0, _MAX_CURVE_SLOPE) / frequency
    return image.add((image * frequency + phase).sin_(), alpha=amplitude)


def apply_coil_field(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` with its signal multiplied by a smooth gain, as near a surface coil."""
    knot_shape = context.count_knots(image.shape, _COIL_KNOT_SPACING_MM)
    sigma = context.rng.uniform(0, context.settings.coil_field_sigma)
    gain = context.sample_smooth_field(sigma, knot_shape, image.shape).exp_()
    zero_signal = _ZERO_SIGNAL_INTENSITY[context.normalisation]
    return (image - zero_signal) * gain + zero_signal


def sharpen_image(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` after unsharp masking along its thin axes."""
    blurred = reduce_resolution(image, context.get_in_plane_factors(2))
    return image.lerp(blurred, -context.rng.uniform(0, 1))


def add_correlated_noise(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` plus noise from a coarser grid, as in a scan that was interpolated."""
    factors = context.get_in_plane_factors(context.rng.uniform(1.2, 3))
    coarse_noise = context.sample_white_noise((1, *get_downsampled_shape(image.shape, factors)))
    sigma = context.rng.uniform(0, _MAX_CORRELATED_NOISE_SIGMA)
    return image.add(interpolate_linearly(coarse_noise, image.shape)[0], alpha=sigma)


def add_bias_field(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` plus a field that varies linearly between the patch's corners."""
    return image + context.sample_smooth_field(_BIAS_FIELD_SIGMA, (2, 2, 2), image.shape)


def blur_image(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` at a lower resolution along its thin axes."""
    return reduce_resolution(image, context.get_in_plane_factors(context.rng.uniform(1.2, 2)))


def add_white_noise(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` plus Gaussian noise that is independent for each voxel."""
    noise = context.sample_white_noise(image.shape)
    return image + noise * context.rng.uniform(0, _MAX_NOISE_SIGMA)


def simulate_thick_slices(image: Tensor, context: AugmentationContext) -> Tensor:
    """Return `image` averaged along one axis, with partial volumes at the edge of its mask."""
    rng, mask = context.rng, image != 0
    axis = rng.choice(3, p=_SLICE_AXIS_PROBABILITIES)
    factors = np.ones(3)
    factors[axis] = max(rng.uniform(*_SLICE_THICKNESS_RANGE_MM) / context.spacing_mm[axis], 1)
    background = rng.uniform(_MIN_BACKGROUND_INTENSITY, 0)
    return reduce_resolution(torch.where(mask, image, background), factors) * mask


def mix_channels(channels: Tensor, context: AugmentationContext) -> Tensor:
    """Return `channels` plus random linear combinations of them, as other pulse timings give."""
    weights = context.sample_normal(_CHANNEL_MIXING_SIGMA, (len(channels), len(channels)))
    mixture: Tensor = torch.tensordot(weights, channels, 1)
    return channels + mixture * (channels != 0)  # a missing sequence must stay zero


def adjust_label_contrast(channels: Tensor, target: Tensor, context: AugmentationContext) -> Tensor:
    """Scale the intensities of each target region, independently in each sequence.

    Args:
        channels: (sequence, slice, row, column).
        target: (output, slice, row, column), 0 or 1.
        context: The random generators.

    Returns:
        The scaled channels.
    """
    coarse_target = downsample_masks(target, context.spacing_mm)
    log_gains = context.sample_normal(_LABEL_LOG_GAIN_SIGMA, (len(channels), len(target)))
    gains = torch.tensordot(log_gains, coarse_target, 1).exp()
    return channels * interpolate_linearly(gains, channels.shape[1:])
