"""Composing the augmentations, which turn crops into a batch on the training device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mpunet.models.config import ModelConfig, Shape
from mpunet_training.config.recipe import AugmentationSettings
from mpunet_training.data.sampler import Crop
from mpunet_training.transforms.context import AugmentationContext
from mpunet_training.transforms.intensity import (
    adjust_label_contrast,
    augment_intensity,
    mix_channels,
    simulate_thick_slices,
)
from mpunet_training.transforms.lesion_mixing import mix_lesion
from mpunet_training.transforms.sequence_dropout import sample_kept_sequences
from mpunet_training.transforms.spatial import PatchResampler

# For each sequence of a patch chosen by `thick_slices`: clinical studies have several thick ones.
_THICK_SEQUENCE_PROBABILITY = 0.6

type _Patch = tuple[Tensor, Tensor, Tensor]  # one entry of each field of a Batch


@dataclass(frozen=True)
class Batch:
    channels: Tensor  # (patch, sequence, slice, row, column)
    target: Tensor  # (patch, output, slice, row, column), 0 or 1
    loss_mask: Tensor  # (patch, output): 0 if a sequence that the output needs is missing


class Augmenter:
    """Builds training batches.

    Args:
        config: The config of the model in training.
        settings: The recipe's augmentation.
        patch_shape: In voxels.
        device: The training device.
    """

    def __init__(
        self,
        config: ModelConfig,
        settings: AugmentationSettings,
        patch_shape: Shape,
        device: torch.device,
    ) -> None:
        self.task, self.preprocessing = config.task, config.preprocessing
        self.settings, self.device = settings, device
        self.resampler = PatchResampler(self.task, patch_shape, device)
        output_values = [region.values for region in self.task.targets]
        if not self.task.regions:
            output_values.insert(0, (0,))  # the softmax's background
        self.target_lookup = torch.tensor(  # (output, label value)
            [[float(value in values) for value in range(256)] for values in output_values],
            device=device,
        )

    def build_batch(
        self,
        crops: list[Crop],
        rng: np.random.Generator,
        map_function: Callable[..., Iterable[_Patch]] = map,
    ) -> Batch:
        """Resample and augment crops.

        Args:
            crops: From `PatchSampler.sample_batch`.
            rng: The step's generator, the only source of randomness.
            map_function: May process the crops concurrently; the batch is the same.

        Returns:
            The batch, in float32.
        """
        patches = map_function(self._build_patch, crops, rng.spawn(len(crops)))
        return Batch(*map(torch.stack, zip(*patches, strict=True)))

    def _build_patch(self, crop: Crop, rng: np.random.Generator) -> _Patch:
        context = AugmentationContext(self.settings, self.preprocessing, self.device, rng)
        kept_keys = sample_kept_sequences(crop.sequence_keys, self.task, context)
        channels, labels = self.resampler.resample_patch(crop, kept_keys, context)
        if crop.lesion_source:
            source = self.resampler.resample_patch(crop.lesion_source, kept_keys, context)
            mix_lesion(channels, labels, *source, context)
        target = self.target_lookup.index_select(1, labels.flatten().int())
        target = target.unflatten(1, labels.shape)
        channels = self._augment_channels(channels, target, kept_keys, context)
        loss_mask = [float(kept_keys.issuperset(region.needs)) for region in self.task.regions]
        return channels, target, context.to_device(np.array(loss_mask or [1.0] * len(target)))

    def _augment_channels(
        self, channels: Tensor, target: Tensor, kept_keys: set[str], context: AugmentationContext
    ) -> Tensor:
        if context.sample_bernoulli(self.settings.label_contrast):
            channels = adjust_label_contrast(channels, target, context)
        if context.sample_bernoulli(self.settings.channel_mixing):
            channels = mix_channels(channels, context)
        has_thick_slices = context.sample_bernoulli(self.settings.thick_slices)
        for index, key in enumerate(self.task.sequence_keys):
            if key in kept_keys:
                channels[index] = augment_intensity(channels[index], context)
                if has_thick_slices and context.sample_bernoulli(_THICK_SEQUENCE_PROBABILITY):
                    channels[index] = simulate_thick_slices(channels[index], context)
        return channels
