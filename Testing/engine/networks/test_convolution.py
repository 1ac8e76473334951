import numpy as np
import pytest
import torch
from torch.nn import functional

from mpunet.networks.convolution import build_convolution, widen_groups
from mpunet.networks.interpolation import interpolate_linearly
from mpunet.networks.space_to_depth import convolve_folded


def compute_output_and_gradients(function, inputs):
    output = function(*inputs)
    weights = torch.linspace(-1, 1, output.numel()).view(output.shape).cos()
    return output, *torch.autograd.grad((output * weights).sum(), inputs)


def assert_close_in_scale(actual, expected):
    for tensor, reference in zip(actual, expected, strict=True):
        assert tensor.shape == reference.shape
        assert (tensor - reference).abs().max() < 1e-4 * reference.abs().max()


@pytest.mark.parametrize("seed", range(40))
def test_every_form_has_the_output_and_gradients_of_conv3d(seed, monkeypatch):
    if seed >= 20:  # as on a GPU, or without oneDNN
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kernel = [(3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 3), (1, 1, 1)][seed % 5]
    stride = [(1, 1, 1), (1, 1, 1), (1, 2, 2), (2, 2, 2)][seed % 4]
    groups, batch_size = int(rng.choice([1, 2, 3, 4])), int(rng.integers(1, 4))
    in_width, out_width = rng.choice([1, 4, 8], 2).tolist()
    x = torch.randn(batch_size, groups * in_width, *rng.integers(1, 18, 3).tolist())
    if seed % 3:
        x = x.contiguous(memory_format=torch.channels_last_3d)
    weight = torch.randn(groups * out_width, in_width, *kernel)
    inputs = [tensor.requires_grad_() for tensor in (x, weight, torch.randn(len(weight)))]
    padding = [size // 2 for size in kernel]
    actual = compute_output_and_gradients(
        lambda x, w, b: build_convolution(w, b, stride, groups, x)(x), inputs
    )
    expected = compute_output_and_gradients(
        lambda x, w, b: functional.conv3d(x, w, b, stride, padding, groups=groups), inputs
    )
    assert_close_in_scale(actual, expected)


@pytest.mark.parametrize("shape", [(2, 2, 2), (4, 10, 6), (4, 5, 6)])
@pytest.mark.parametrize(("out_channels", "groups", "stride"), [(16, 1, 2), (16, 4, 2), (3, 1, 1)])
def test_gpu_training_forms_equal_conv3d(shape, out_channels, groups, stride, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    torch.manual_seed(0)
    x, weight = torch.randn(2, 4, *shape), torch.randn(out_channels, 4 // groups, *[stride + 2] * 3)
    inputs, strides = [x.requires_grad_(), weight.requires_grad_()], (stride,) * 3
    bias = torch.randn(out_channels) if stride == 2 else None
    convolution = build_convolution(weight, bias, strides, groups, x)
    assert (convolution.func is convolve_folded) == (shape[1] % 2 == 0)
    assert_close_in_scale(
        compute_output_and_gradients(lambda x, _: convolution(x), inputs),
        compute_output_and_gradients(
            lambda x, w: functional.conv3d(x, w, bias, stride, 1, groups=groups), inputs
        ),
    )


@pytest.mark.parametrize(("width", "depth"), [(8, 12), (32, 12), (32, 9), (32, 3)])
def test_inference_forms_have_the_output_of_conv3d(width, depth):
    torch.manual_seed(0)
    x, weight = torch.randn(1, width, depth, 5, 6), torch.randn(width, width, 3, 3, 3)
    actual = build_convolution(weight, None, (1, 1, 1), 1, x)(x)
    torch.testing.assert_close(actual, functional.conv3d(x, weight, padding=1), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("width", "expected_groups"), [(1, 1), (2, 1), (4, 2), (8, 4)])
def test_groups_are_merged_no_further_than_needed(width, expected_groups):
    assert widen_groups(torch.ones(4 * width, width, 3, 3, 3), 4)[1] == expected_groups


@pytest.mark.parametrize("shape", [(10, 12, 14), (5, 3, 20), (1, 6, 7)])
def test_interpolation_equals_torchs(shape):
    x = torch.randn(2, 3, 5, 6, 7)
    expected = functional.interpolate(x, shape, mode="trilinear")
    torch.testing.assert_close(interpolate_linearly(x, shape), expected)
