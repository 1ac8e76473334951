"""Resampling a crop to a patch: its affine transform, elastic deformation and misalignment."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mpunet.models.config import Shape, Task
from mpunet_training.data.sampler import Crop
from mpunet_training.transforms.context import AugmentationContext

_MAX_SHIFT_MM = 1.5
_ELASTIC_KNOT_SPACING_MM = 20.0


class PatchResampler:
    """Resamples crops to patches of one shape.

    Args:
        task: Supplies the sequences, and the reference, which is never shifted.
        patch_shape: In voxels.
        device: The training device.
    """

    def __init__(self, task: Task, patch_shape: Shape, device: torch.device) -> None:
        self.task, self.patch_shape = task, patch_shape
        axes = [torch.arange(size, device=device) - (size - 1) / 2 for size in patch_shape]
        self.centred_indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)

    def resample_patch(
        self, crop: Crop, kept_keys: Collection[str], context: AugmentationContext
    ) -> tuple[Tensor, Tensor]:
        """Resample a crop, shifting sequences with the recipe's `misalignment` probability.

        Args:
            crop: The voxels and their transform.
            kept_keys: The sequences to keep; the others are set to zero.
            context: The settings and the random generators.

        Returns:
            Channels as (sequence, slice, row, column), and label values as (slice, row, column).
        """
        source = crop.channels.to(context.device).float()
        source_labels = crop.labels.to(context.device).float()
        grid = self._build_sampling_grid(crop, context)
        channels = _sample_grid(source, grid, "bilinear")
        misalignment = context.settings.misalignment
        for index, key in enumerate(self.task.sequence_keys):
            if key not in kept_keys:
                channels[index] = 0
            elif key != self.task.reference and context.sample_bernoulli(misalignment):
                shifted_grid = grid + _sample_shift(crop, context)
                channels[index] = _sample_grid(source[None, index], shifted_grid, "bilinear")[0]
        return channels, _sample_grid(source_labels[None], grid, "nearest")[0]

    def _build_sampling_grid(self, crop: Crop, context: AugmentationContext) -> Tensor:
        """Return positions as grid_sample takes them: from -1 to 1, the column first."""
        shape = np.array(crop.labels.shape)
        rows = np.vstack([2 * crop.matrix.T / shape, (2 * crop.centre + 1) / shape - 1])
        affine, indices = context.to_device(rows[:, ::-1]), self.centred_indices
        if crop.elastic_sigma_mm:
            indices = self._deform_elastically(crop.elastic_sigma_mm, context)
        return (indices @ affine[:3]).add_(affine[3])

    def _deform_elastically(self, sigma_mm: float, context: AugmentationContext) -> Tensor:
        knot_shape = context.count_knots(self.patch_shape, _ELASTIC_KNOT_SPACING_MM)
        indices = self.centred_indices.clone()
        for axis in np.flatnonzero(context.thin_axes).tolist():
            sigma = sigma_mm / context.spacing_mm[axis]
            indices[..., axis].add_(
                context.sample_smooth_field(sigma, knot_shape, self.patch_shape)
            )
        return indices


def _sample_shift(crop: Crop, context: AugmentationContext) -> Tensor:
    shift_voxels = context.rng.uniform(-1, 1, 3) * _MAX_SHIFT_MM / context.spacing_mm
    return context.to_device((2 * shift_voxels / np.array(crop.labels.shape))[::-1])


def _sample_grid(source: Tensor, grid: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(source[None], grid[None], mode, align_corners=False)[0]
