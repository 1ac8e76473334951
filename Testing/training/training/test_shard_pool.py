import pytest
import torch

from mpunet.models.registry import find_model
from mpunet.networks.devices import CPU
from mpunet_training.config.recipe import load_recipe
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.run_settings import RunSettings
from mpunet_training.training.shard_pool import ShardPool
from mpunet_training.training.step import TrainingStep
from mpunet_training.transforms.augmenter import Batch


@pytest.fixture(autouse=True)
def restore_thread_count():
    thread_count = torch.get_num_threads()
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.parametrize(("batch_size", "expected"), [(1, [4]), (2, [2, 2]), (6, [2, 2])])
def test_shards_divide_the_threads(batch_size, expected):
    torch.set_num_threads(4)
    pool = ShardPool(CPU, batch_size)
    assert pool.map(lambda _: torch.get_num_threads(), range(pool.shard_count)) == expected
    assert torch.get_num_threads() == 4


def test_sharded_step_has_the_gradients_of_the_whole_batch(monkeypatch):
    config, recipe = find_model("brain").config, load_recipe("brain-final")
    settings = RunSettings(config, recipe, (16, 16, 16), None, "brain", 2, "")
    target = (torch.rand(2, 3, 16, 16, 16) > 0.5).float()
    batch = Batch(torch.randn(2, 4, 16, 16, 16), target, torch.tensor([[1.0, 1, 1], [1, 0, 0]]))
    gradients = []

    def record_gradients(parameters, max_norm):
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in parameters]))

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", record_gradients)
    for thread_count in (1, 2):
        torch.set_num_threads(thread_count)
        step = TrainingStep(settings, DistributedContext(CPU))
        step.precision = torch.float32
        assert step.pool.shard_count == thread_count
        step.train_on_batch(batch, 0.5)
    whole, sharded = gradients
    assert (whole - sharded).norm() < 1e-2 * whole.norm()
