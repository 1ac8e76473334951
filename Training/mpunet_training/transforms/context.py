"""The settings, geometry and random generators that the augmentations of one patch share."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mpunet.models.config import Preprocessing
from mpunet.networks.interpolation import interpolate_linearly
from mpunet_training.config.recipe import AugmentationSettings


class AugmentationContext:
    """Draws parameters with numpy, and voxel noise on the device.

    Args:
        settings: The recipe's augmentation.
        preprocessing: The model's spacing and normalisation.
        device: Where the patches are.
        rng: The patch's generator, which also seeds the device's.
    """

    def __init__(
        self,
        settings: AugmentationSettings,
        preprocessing: Preprocessing,
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.device, self.rng = settings, device, rng
        self.normalisation = preprocessing.normalisation
        self.spacing_mm = np.array(preprocessing.spacing_mm)
        self.thin_axes = ~np.array(preprocessing.thick_axes)
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.rng.random() < probability

    def sample_normal(self, sigma: float, shape: Sequence[int]) -> Tensor:
        """Return a small tensor of `shape`, with mean 0 and the standard deviation `sigma`."""
        return self.to_device(self.rng.normal(0, sigma, shape))

    def sample_white_noise(self, shape: Sequence[int]) -> Tensor:
        """Return standard normal noise of `shape`."""
        return torch.randn(shape, generator=self._generator, device=self.device)

    def sample_smooth_field(
        self, sigma: float, knot_shape: Sequence[int], shape: Sequence[int]
    ) -> Tensor:
        """Interpolate between random knots.

        Args:
            sigma: The standard deviation at the knots.
            knot_shape: The number of knots along each axis.
            shape: The patch's shape.

        Returns:
            A field of `shape`.
        """
        return interpolate_linearly(self.sample_normal(sigma, (1, *knot_shape)), shape)[0]

    def count_knots(self, shape: Sequence[int], knot_spacing_mm: float) -> list[int]:
        """Return how many knots, `knot_spacing_mm` apart, cover each axis of a patch's `shape`."""
        return [int(count) for count in np.ceil(self.spacing_mm * shape / knot_spacing_mm)]

    def get_in_plane_factors(self, factor: float) -> NDArray[np.float64]:
        """Return `factor` for each thin axis, and 1 for an axis of thick slices."""
        return np.asarray(np.where(self.thin_axes, factor, 1.0))

    def to_device(self, values: NDArray[np.float64]) -> Tensor:
        """Return a few `values` as a float32 tensor on the device, without waiting for a GPU."""
        return torch.tensor(values.tolist()).to(self.device, non_blocking=True)
