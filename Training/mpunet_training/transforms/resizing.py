"""Changing the resolution of patches. Tensors end in (slice, row, column)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mpunet.models.config import Shape
from mpunet.networks.interpolation import interpolate_linearly
from mpunet_training.config.planning import to_shape

_MASK_RESOLUTION_MM = 5.0


def get_downsampled_shape(shape: Sequence[int], factors: NDArray[np.float64]) -> Shape:
    """Return `shape` divided by those `factors` that exceed 1, with no size below 1."""
    sizes = np.maximum(np.rint(np.divide(shape, np.maximum(factors, 1))), 1)
    return to_shape(sizes.astype(int).tolist())


def downsample_images(images: Tensor, factors: NDArray[np.float64]) -> Tensor:
    """Return a stack of `images` averaged over `factors` voxels along each axis."""
    return functional.adaptive_avg_pool3d(images, get_downsampled_shape(images.shape[1:], factors))


def reduce_resolution(image: Tensor, factors: NDArray[np.float64]) -> Tensor:
    """Return one `image` downsampled by `factors` and interpolated back to its shape."""
    return interpolate_linearly(downsample_images(image[None], factors), image.shape)[0]


def downsample_masks(masks: Tensor, spacing_mm: NDArray[np.float64]) -> Tensor:
    """Return a stack of `masks` so coarse that an effect on them draws no outline to learn from."""
    return downsample_images(masks, _MASK_RESOLUTION_MM / spacing_mm)
