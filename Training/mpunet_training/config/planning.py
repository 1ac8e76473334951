"""Deriving strides, kernels and the patch shape from the data and a memory budget."""

import math
from collections.abc import Sequence

import numpy as np

from mpunet.models.config import THICK_AXIS_RATIO, Architecture, Shape, Spacing
from mpunet.utils.errors import InputError
from mpunet_training.config.recipe import NetworkSettings, Recipe

_ENCODER_COUNT = 4
# Activations and gradients in a float32 step, for each voxel and channel of the first level.
_BYTES_PER_FEATURE = 260
_MIN_BOTTLENECK_SIZE = 2


def plan_architecture(spacing_mm: Spacing, shape: Shape, network: NetworkSettings) -> Architecture:
    """Choose strides and kernels, leaving a thick axis alone until the others are as coarse.

    Args:
        spacing_mm: The spacing of the model's grid.
        shape: The median case's shape on that grid.
        network: The recipe's settings.

    Returns:
        The architecture.
    """
    total_stride = np.array(network.stem_stride)
    strides, kernels = [], []
    for _ in range(_ENCODER_COUNT + 1):
        level_spacing, level_shape = total_stride * spacing_mm, np.divide(shape, total_stride)
        is_fine = level_spacing < THICK_AXIS_RATIO * level_spacing.min() * 0.85
        can_halve = (level_shape >= 2 * _MIN_BOTTLENECK_SIZE) & (total_stride < 2**_ENCODER_COUNT)
        stride = np.where(is_fine & can_halve, 2, 1)
        kernels.append(to_shape(np.where(is_fine, 3, 1).tolist()))
        strides.append(to_shape(stride.tolist()))
        total_stride = total_stride * stride
    return Architecture(strides=tuple(strides[:-1]), kernels=tuple(kernels), **vars(network))


def plan_patch(
    spacing_mm: Spacing, shape: Shape, architecture: Architecture, recipe: Recipe
) -> Shape:
    """Choose the patch shape.

    Args:
        spacing_mm: The spacing of the model's grid.
        shape: The median case's shape on that grid.
        architecture: Determines the memory for each voxel and the valid sizes.
        recipe: Supplies the batch size, and `patch` or `memory_gb`.

    Returns:
        The recipe's patch; or else `shape`, shortened on its longest side until it fits.

    Raises:
        InputError: The recipe's patch does not suit the strides, or no patch fits in memory.
    """
    multiple = architecture.size_multiple
    if recipe.data.patch:
        if any(size % step for size, step in zip(recipe.data.patch, multiple, strict=True)):
            raise InputError(
                f"patch must be a multiple of {list(multiple)}, got {list(recipe.data.patch)}: "
                "change it in the recipe."
            )
        return recipe.data.patch
    bytes_per_voxel = _BYTES_PER_FEATURE * architecture.channels_per_voxel * recipe.schedule.batch
    patch = [math.ceil(size / step) * step for size, step in zip(shape, multiple, strict=True)]
    while math.prod(patch) * bytes_per_voxel > recipe.data.memory_gb * 1e9:
        axes = [axis for axis in range(3) if patch[axis] > _MIN_BOTTLENECK_SIZE * multiple[axis]]
        if not axes:
            raise InputError(
                f"No patch fits in memory_gb={recipe.data.memory_gb}: raise it, or lower "
                f"width={architecture.width} or batch={recipe.schedule.batch}."
            )
        longest_axis = max(axes, key=lambda axis: patch[axis] * spacing_mm[axis])
        patch[longest_axis] -= multiple[longest_axis]
    return to_shape(patch)


def to_shape(sizes: Sequence[int]) -> Shape:
    """Return three `sizes` as a tuple."""
    z, y, x = sizes
    return z, y, x
