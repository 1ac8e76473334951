import dataclasses
from typing import get_args

import pytest
import torch

from mpunet.models.config import Architecture, Variant
from mpunet.networks.mpunet import MPUNet

ISOTROPIC, IN_PLANE = (2, 2, 2), (1, 2, 2)
ARCHITECTURE = Architecture(8, 32, (ISOTROPIC,) * 4, ((3, 3, 3),) * 5)

parametrize_stem_stride = pytest.mark.parametrize("stem_stride", [(1, 1, 1), ISOTROPIC])
parametrize_width = pytest.mark.parametrize(
    ("in_channels", "width"), [(2, 8), (3, 8), (4, 8), (4, 32)]
)


def compute_dependencies(path_index, in_channels, width, stem_stride):
    """Return whether each channel group (row) of a path depends on each sequence (column)."""
    torch.manual_seed(0)
    architecture = dataclasses.replace(ARCHITECTURE, width=width, stem_stride=stem_stride)
    network = MPUNet(architecture, in_channels, 3).eval()
    x = torch.randn(1, in_channels, *architecture.size_multiple, requires_grad=True)
    features = network.compute_fine_features(network.compute_coarse_features(x))
    groups = features[path_index].chunk(in_channels, dim=1)
    gradients = [torch.autograd.grad(g.square().sum(), x, retain_graph=True)[0] for g in groups]
    return torch.stack([gradient.abs().sum((0, 2, 3, 4)) != 0 for gradient in gradients])


@parametrize_stem_stride
@parametrize_width
def test_preservation_path_never_mixes_sequences(in_channels, width, stem_stride):
    dependencies = compute_dependencies(0, in_channels, width, stem_stride)
    assert dependencies.equal(torch.eye(in_channels, dtype=torch.bool))


@parametrize_stem_stride
@parametrize_width
def test_fusion_path_mixes_all_sequences(in_channels, width, stem_stride):
    assert compute_dependencies(1, in_channels, width, stem_stride).all()


def test_width_is_rounded_up_to_a_multiple_of_in_channels():
    network = MPUNet(ARCHITECTURE, 3, 2).eval()
    preserved, _ = network.compute_coarse_features(torch.zeros(1, 3, 16, 16, 16))
    assert [features.shape[1] for features in preserved] == [9, 18, 33, 33, 33]


@pytest.fixture(params=get_args(Variant))
def anisotropic_network(request):
    strides = (IN_PLANE, IN_PLANE, ISOTROPIC, ISOTROPIC)
    return MPUNet(dataclasses.replace(ARCHITECTURE, strides=strides, variant=request.param), 2, 3)


def test_output_shapes_follow_per_axis_strides(anisotropic_network):
    outputs = anisotropic_network(torch.randn(2, 2, 4, 32, 32), 3)
    assert [tuple(y.shape[1:]) for y in outputs] == [(3, 4, 32, 32), (3, 4, 16, 16), (3, 4, 8, 8)]


def test_every_parameter_receives_a_gradient(anisotropic_network):
    outputs = anisotropic_network(torch.randn(2, 2, 4, 32, 32), 3)
    sum(logits.sum() for logits in outputs).backward()
    assert all(parameter.grad is not None for parameter in anisotropic_network.parameters())


def test_strided_stem_keeps_full_output_resolution():
    network = MPUNet(dataclasses.replace(ARCHITECTURE, stem_stride=IN_PLANE), 2, 3)
    outputs = network(torch.randn(2, 2, 16, 32, 64), 2)
    assert [tuple(logits.shape[1:]) for logits in outputs] == [(3, 16, 32, 64), (3, 8, 8, 16)]
