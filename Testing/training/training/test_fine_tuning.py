import dataclasses
import math
import shutil

import pytest
import torch

from mpunet.models.registry import find_model
from mpunet.networks.devices import CPU
from mpunet.networks.weights import load_networks
from mpunet_training.config.recipe import load_recipe
from mpunet_training.training.checkpoints import load_checkpoint
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.run_settings import RunSettings
from mpunet_training.training.step import TrainingStep
from mpunet_training.transforms.augmenter import Batch


@pytest.fixture(scope="module")
def fine_tuned_run(toy_run, tmp_path_factory, run_cli):
    directory = tmp_path_factory.mktemp("fine-tuned")
    cases = shutil.copytree(toy_run / "cases", directory / "cases")
    (cases / "dataset.toml").unlink()
    assert run_cli("prepare", cases, "-o", directory / "prepared", "--from", toy_run / "model") == 0
    assert run_cli("train", directory / "prepared", "-o", directory / "run", "--steps", 2) == 0
    return directory / "run"


def test_fine_tuning_starts_from_the_initial_weights(fine_tuned_run):
    assert min(load_checkpoint(fine_tuned_run, "last")["status"]["dice"].values()) > 0.7


def test_fine_tuned_model_records_its_origin(fine_tuned_run, tmp_path, run_cli):
    assert run_cli("export", fine_tuned_run, "-o", tmp_path) == 0
    provenance = find_model(tmp_path).config.provenance
    assert "fine_tuned_from" in provenance and "network" not in provenance["recipe"]


@pytest.mark.parametrize(("label_count", "out_channels"), [(1, 2), (3, 4)])
def test_brain_model_trains_with_another_number_of_outputs(label_count, out_channels):
    model = find_model("brain")  # it has three outputs, and a refinement head
    labels = model.config.task.labels[:label_count]
    task = dataclasses.replace(model.config.task, labels=labels, regions=())
    config = dataclasses.replace(model.config, task=task)
    settings = RunSettings(config, load_recipe("fine-tune"), (32, 32, 32), None, "brain", 1, "")
    step = TrainingStep(settings, DistributedContext(CPU))
    pretrained = load_networks(model)[0]
    torch.testing.assert_close(step.network.fusion.state_dict(), pretrained.fusion.state_dict())
    channels, target = torch.randn(1, 4, 32, 32, 32), torch.zeros(1, out_channels, 32, 32, 32)
    target[:, 0] = 1
    batch = Batch(channels, target, torch.ones(1, out_channels))
    assert math.isfinite(step.train_on_batch(batch, 0.5))
