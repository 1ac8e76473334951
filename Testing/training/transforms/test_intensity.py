import pytest
import torch

from mpunet_training.transforms.intensity import (
    add_correlated_noise,
    apply_coil_field,
    apply_intensity_curve,
    augment_intensity,
    mix_channels,
    sharpen_image,
)

SHAPE = (16, 32, 32)
THICK_SPACING_MM = (3.6, 1.0, 1.0)


def generate_noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def compute_neighbour_correlation(image, axis):
    pair = torch.stack([image.flatten(), image.roll(1, axis).flatten()])
    return torch.corrcoef(pair)[0, 1].item()


def test_masked_voxels_stay_zero(create_context):
    keys = ["contrast", "intensity_curve", "coil_field", "sharpen", "correlated_noise", "noise"]
    context = create_context(bias_field=1, blur=1, **dict.fromkeys(keys, 1))
    image = generate_noise(*SHAPE)
    image[:, :8] = 0
    assert torch.equal(augment_intensity(image, context) == 0, image == 0)


def test_intensity_curve_is_monotonic_and_not_linear(create_context):
    context, ramp = create_context(), torch.linspace(-4, 4, 200).view(1, 1, -1)
    slopes = torch.cat([apply_intensity_curve(ramp, context).diff() for _ in range(50)])
    slopes /= ramp.diff()
    assert 0.49 < slopes.min() < 0.6 and 1.4 < slopes.max() < 1.51


@pytest.mark.parametrize(("normalisation", "zero_signal"), [("foreground", -3.5), ("centre", -1.3)])
def test_coil_field_leaves_zero_signal_unchanged(create_context, normalisation, zero_signal):
    image = torch.full(SHAPE, zero_signal)
    context = create_context(normalisation=normalisation, coil_field_sigma=0.5)
    torch.testing.assert_close(apply_coil_field(image, context), image)


def test_coil_field_sigma_scales_the_log_gain(create_context):
    weak, strong = (
        (apply_coil_field(torch.zeros(SHAPE), create_context(coil_field_sigma=sigma)) / 1.3).log1p()
        for sigma in (0.1, 0.4)
    )
    assert weak.std() > 0.005
    torch.testing.assert_close(strong, 4 * weak)


def test_sharpen_amplifies_fine_detail(create_context):
    image = generate_noise(*SHAPE)
    assert sharpen_image(image, create_context()).std() > 1.2 * image.std()


def test_sharpen_does_not_mix_thick_slices(create_context):
    image = generate_noise(SHAPE[0], 1, 1).expand(SHAPE)
    torch.testing.assert_close(sharpen_image(image, create_context(THICK_SPACING_MM)), image)


def test_correlated_noise_is_correlated_only_along_thin_axes(create_context):
    noise = add_correlated_noise(torch.zeros(SHAPE), create_context(THICK_SPACING_MM))
    across_slices, *in_plane = (compute_neighbour_correlation(noise, axis) for axis in range(3))
    assert abs(across_slices) < 0.1 and min(in_plane) > 0.3


def test_correlated_noise_accepts_a_single_slice(create_context):
    context = create_context()
    assert all(add_correlated_noise(torch.zeros(1, 8, 8), context).any() for _ in range(10))


def test_channel_mixing_adds_a_fraction_of_the_other_sequence(create_context):
    channels = generate_noise(2, *SHAPE)
    mixed = mix_channels(channels, create_context())
    weights = torch.linalg.lstsq(channels.flatten(1).T, mixed.flatten(1).T).solution.T
    torch.testing.assert_close(torch.tensordot(weights, channels, 1), mixed)
    assert 0.001 < (weights - torch.eye(2)).abs().min() < (weights - torch.eye(2)).abs().max() < 0.5


def test_channel_mixing_keeps_a_dropped_sequence_zero(create_context):
    channels = generate_noise(3, *SHAPE)
    channels[1] = 0
    assert not mix_channels(channels, create_context())[1].any()
