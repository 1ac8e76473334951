"""Volumes, resampling and SimpleITK agree on positions, on oblique and sheared grids too."""

import numpy as np
import pytest
import SimpleITK as sitk

from mpunet.imaging.itk import get_itk_channels, get_itk_grid, to_itk_image
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Grid, Volume
from support.studies import permute_axes, sample_rigid_transform

RAMP_GRADIENT = (1, -2, 3)


def sample_grid(rng, size, max_shear=0.2):
    matrix = np.diag([*rng.uniform(0.7, 2, 3), 1.0])
    matrix[0, 1] = rng.uniform(-max_shear, max_shear)
    matrix[:3, 3] = -matrix[:3, :3] @ np.full(3, size / 2)
    transform = sample_rigid_transform(rng, np.zeros(3), 1, 140)
    return Grid((size, size + 1, size + 2), transform @ matrix)


def create_ramp(grid):
    """Return a volume whose values are a linear function of the LPS position."""
    positions = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Volume(positions @ RAMP_GRADIENT, grid.index_to_lps)


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def labels(rng):
    grid = sample_grid(rng, 4)
    return Volume(rng.integers(0, 5, grid.shape, np.uint8), grid.index_to_lps)


@pytest.fixture
def ramp():
    return create_ramp(sample_grid(np.random.default_rng(0), 4))


def test_resampling_follows_physical_position(rng):
    source, target = sample_grid(rng, 50), sample_grid(rng, 5)
    resampled = resample_volume(permute_axes(create_ramp(source), rng), target)
    np.testing.assert_allclose(resampled, create_ramp(target).array, atol=1e-3)


def test_canonical_orientation_is_independent_of_voxel_order(labels, rng):
    actual, expected = permute_axes(labels, rng).to_canonical(), labels.to_canonical()
    np.testing.assert_array_equal(actual.array, expected.array)
    np.testing.assert_allclose(actual.index_to_lps, expected.index_to_lps)


def test_resampling_labels_restores_voxel_order_exactly(labels, rng):
    resampled = resample_labels(permute_axes(labels, rng), labels.grid)
    np.testing.assert_array_equal(resampled, labels.array)


def test_itk_image_has_the_same_voxel_positions(ramp):
    image = to_itk_image(ramp)
    position = image.TransformIndexToPhysicalPoint((3, 2, 1))
    assert np.dot(position, RAMP_GRADIENT) == pytest.approx(image[3, 2, 1])


def test_grid_survives_itk_round_trip(ramp):
    np.testing.assert_allclose(get_itk_grid(to_itk_image(ramp)).index_to_lps, ramp.index_to_lps)


def test_itk_vector_components_become_channels(ramp):
    image = to_itk_image(ramp)
    assert get_itk_channels(sitk.Compose(image, image)).shape == (2, *ramp.array.shape)


def test_shear_preserves_voxel_volume():
    matrix = np.diag([2.0, 2, 2, 1])
    matrix[0, 1] = 1.5
    assert Grid((1, 1, 1), matrix).voxel_ml == pytest.approx(0.008)
