import pytest
import torch

from mpunet.models.registry import find_model
from mpunet.networks.weights import build_network
from mpunet_training.config.recipe import OptimizerSettings
from mpunet_training.training.optimizers import Muon, build_optimizers, compute_learning_rate


def run_muon_step(rank):
    """Return a kernel that was zero, after one step on an ill-conditioned gradient of `rank`."""
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.zeros(64, 64, 3, 3, 3))
    directions = torch.linalg.qr(torch.randn(64, rank)).Q * torch.logspace(0, -1.5, rank)
    kernel.grad = (directions @ torch.randn(rank, 64 * 27)).view_as(kernel)
    Muon([kernel], OptimizerSettings()).step()
    return kernel


@pytest.mark.parametrize("rank", [1, 8, 64])
def test_muon_equalises_the_singular_values_of_the_gradient(rank):
    values = torch.linalg.svdvals(run_muon_step(rank).detach().flatten(1))
    assert values[rank - 1] > 0.5 * values[0] and all(values[rank:] < 0.01 * values[0])


@pytest.mark.parametrize("rank", [1, 8, 64])
def test_muon_descends(rank):
    kernel = run_muon_step(rank)
    assert (kernel * kernel.grad).sum() < 0


def test_parameter_groups_separate_hidden_kernels_other_kernels_and_vectors():
    network = build_network(find_model("brain").config)
    names = {parameter: name for name, parameter in network.named_parameters()}
    adamw, muon = build_optimizers(network, OptimizerSettings())
    groups = [*adamw.param_groups, *muon.param_groups]
    kernels, vectors, hidden = ([names[p] for p in group["params"]] for group in groups)
    assert hidden == [n for n in names.values() if n.endswith(("first.weight", "second.weight"))]
    assert vectors == [name for parameter, name in names.items() if parameter.ndim == 1]
    assert sorted(kernels + vectors + hidden) == sorted(names.values())
    assert [group["weight_decay"] for group in adamw.param_groups] == [0.03, 0]


@pytest.mark.parametrize(("progress", "factor"), [(0, 0.05), (0.01, 0.55), (0.25, 0.75), (1, 0)])
def test_learning_rate_warms_up_then_decays(progress, factor):
    settings = OptimizerSettings(learning_rate=2.0)
    assert compute_learning_rate(settings, progress) == pytest.approx(2 * factor)
