import dataclasses

import numpy as np
import pytest
import torch

from mpunet.models.config import Region
from mpunet.networks.devices import CPU
from mpunet_training.config.recipe import AugmentationSettings
from mpunet_training.data.sampler import PatchSampler
from mpunet_training.transforms.augmenter import Augmenter

PATCH_SHAPE = (16, 16, 16)


def build_batches(dataset, config=None, **keys):
    settings = AugmentationSettings((0, 1, 2), noise=0, bias_field=0, **keys)
    manifest, rng = dataset.manifest, np.random.default_rng(0)
    recipe = dataclasses.replace(manifest.recipe, augmentation=settings)
    sampler = PatchSampler(dataset, list(manifest.cases), PATCH_SHAPE, recipe)
    augmenter = Augmenter(config or manifest.description, settings, PATCH_SHAPE, CPU)
    return [augmenter.build_batch(sampler.sample_batch(rng, 0), rng) for _ in range(10)]


@pytest.mark.parametrize(
    ("key", "value"),
    [("warp", 1), ("stretch", 1.3), ("elastic", 1), ("transplant", 1), ("label_contrast", 1)],
)
def test_target_stays_aligned_with_channels(toy_dataset, key, value):
    for batch in build_batches(toy_dataset, **{key: value}):
        ball, alpha = 1 - batch.target[:, 0], batch.channels[:, 0]
        assert torch.corrcoef(torch.stack([ball.flatten(), alpha.flatten()]))[0, 1] > 0.75


def test_lesion_mixing_adds_a_label_to_every_patch(toy_dataset):
    batches = build_batches(toy_dataset, transplant=1.0)
    assert all(target[1:].any() for batch in batches for target in batch.target)


@pytest.mark.parametrize(
    "key", ["channel_mixing", "intensity_curve", "coil_field", "sharpen", "correlated_noise"]
)
def test_intensity_key_changes_only_the_channels(toy_dataset, key):
    plain, augmented = (
        build_batches(toy_dataset, contrast=0, blur=0, **{key: probability})[0]
        for probability in (0, 1)
    )
    assert not torch.equal(plain.channels[0], augmented.channels[0])
    assert torch.equal(plain.target[0], augmented.target[0])


def test_loss_mask_excludes_a_region_whose_sequence_is_dropped(toy_dataset):
    config = toy_dataset.manifest.description
    regions = Region("Ball", (1, 2)), Region("Kernel", (2,), needs=("beta",))
    config = dataclasses.replace(config, task=dataclasses.replace(config.task, regions=regions))
    batches = build_batches(toy_dataset, config, drop_most_sequences=1, channel_mixing=1)
    has_beta = torch.cat([batch.channels[:, 1].flatten(1).any(1) for batch in batches])
    loss_mask = torch.cat([batch.loss_mask for batch in batches])
    assert has_beta.any() and not has_beta.all()
    assert loss_mask[:, 0].all() and torch.equal(loss_mask[:, 1].bool(), has_beta)
