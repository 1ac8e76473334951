import pytest
import torch
from torch.nn import functional

from mpunet.networks.devices import CPU, choose_precision
from mpunet.networks.layers import Conv, ConvNormAct, Upsample


def test_block_diagonal_form_equals_grouped_convolution():
    x, layer = torch.randn(2, 8, 6, 6, 6), Conv(8, 12, (3, 3, 3), groups=4)
    torch.testing.assert_close(layer(x), functional.conv3d(x, layer.weight, padding=1, groups=4))


def test_block_diagonal_form_equals_grouped_transposed_convolution():
    x, layer = torch.randn(2, 8, 6, 6, 6), Upsample(8, 4, (2, 2, 2), 4)
    expected = functional.conv_transpose3d(x, layer.weight, stride=2, groups=4)
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("slice_count", [1, 2, 3])
def test_half_precision_gradients_are_correct_on_thin_maps(slice_count):
    layer, x = Conv(16, 16, (3, 3, 3)), torch.randn(2, 16, slice_count, 4, 4)
    x = x.contiguous(memory_format=torch.channels_last_3d)
    actual, expected = (
        torch.autograd.grad(layer(x.to(precision)).float().square().sum(), layer.weight)[0]
        for precision in (choose_precision(CPU), torch.float32)
    )
    assert (actual - expected).abs().max() < 0.03 * expected.abs().max()


def test_folded_batch_norm_equals_separate_batch_norm():
    x, layer = torch.randn(2, 4, 6, 6, 6), ConvNormAct(4, 8, (3, 3, 3))
    torch.nn.init.normal_(layer.norm.weight)
    torch.nn.init.normal_(layer.norm.bias)
    layer(3 * x + 1)
    layer.eval()
    expected = functional.leaky_relu(layer.norm(functional.conv3d(x, layer.weight, padding=1)))
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("groups", [1, 4])
def test_pointwise_layer_has_the_gradients_of_a_convolution(groups):
    x = torch.randn(2, 32, 3, 4, 5, requires_grad=True)
    layer = Conv(32, 64, (1, 1, 1), groups=groups, bias=True)
    inputs = x, layer.weight, layer.bias
    actual, expected = (
        torch.autograd.grad(output.square().mean(), inputs)
        for output in (layer(x), functional.conv3d(*inputs, groups=groups))
    )
    torch.testing.assert_close(actual, expected)
