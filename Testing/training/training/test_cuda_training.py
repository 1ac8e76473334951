import dataclasses

import numpy as np
import pytest
import torch

from mpunet.models.registry import find_model
from mpunet.networks.devices import CPU
from mpunet_training.config.recipe import AugmentationSettings, load_recipe
from mpunet_training.data.sampler import PatchSampler
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.run_settings import RunSettings
from mpunet_training.training.step import TrainingStep
from mpunet_training.transforms.augmenter import Augmenter, Batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")

CUDA = torch.device("cuda", 0)
PATCH_SHAPE = (32, 32, 32)


def compute_losses(uses_graph, precision):
    """Train on distinct batches; the BatchNorm statistics are frozen from the ninth."""
    config, recipe = find_model("brain").config, load_recipe("brain")
    schedule = dataclasses.replace(recipe.schedule, freeze_norm_after=0.5)
    optimizer = dataclasses.replace(recipe.optimiser, learning_rate=0.001)
    recipe = dataclasses.replace(recipe, schedule=schedule, optimiser=optimizer)
    settings = RunSettings(config, recipe, PATCH_SHAPE, None, None, 2, "")
    step = TrainingStep(settings, DistributedContext(CUDA))
    step.uses_graph, step.precision = uses_graph, precision
    step.scaler = torch.amp.GradScaler("cuda", 256, enabled=precision == torch.float16)
    losses = []
    for index in range(16):
        channels = torch.randn(4, 4, *PATCH_SHAPE, device=CUDA)
        target = (channels[:, :3] > index % 3).float()
        batch = Batch(channels, target, torch.ones(4, 3, device=CUDA))
        losses.append(step.train_on_batch(batch, index / 16))
    return losses


@pytest.mark.parametrize("precision", [torch.float32, torch.float16])
def test_cuda_graph_gives_the_losses_of_direct_calls(precision):
    expected = compute_losses(False, precision)
    assert compute_losses(True, precision) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("free_bytes", [0, 2**40])
def test_cuda_batch_equals_the_cpus(toy_dataset, monkeypatch, free_bytes):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_bytes, free_bytes))
    effects = ["elastic", "label_contrast", "coil_field", "sharpen", "thick_slices", "misalignment"]
    # Each device has its own generator for voxel noise.
    settings = AugmentationSettings(noise=0, **dict.fromkeys(effects, 1))
    manifest, batches = toy_dataset.manifest, []
    recipe = dataclasses.replace(manifest.recipe, augmentation=settings)
    for device in (CPU, CUDA):
        rng = np.random.default_rng(0)
        sampler = PatchSampler(toy_dataset, list(manifest.cases), PATCH_SHAPE, recipe, device)
        crops = sampler.sample_batch(rng, 0)
        augmenter = Augmenter(manifest.description, settings, PATCH_SHAPE, device)
        batches.append(augmenter.build_batch(crops, rng))
    assert crops[0].channels.is_cuda == bool(free_bytes)
    expected, actual = batches
    assert (actual.channels.cpu() - expected.channels).abs().mean() < 0.01
    assert (actual.target.cpu() != expected.target).float().mean() < 0.001
