import numpy as np

from mpunet.imaging.bias_field import estimate_bias_field
from mpunet.imaging.resampling import sample_mask_points
from mpunet.imaging.volume import Volume
from support.studies import apply_coil_gain, map_voxels, sample_rigid_transform

RNG = np.random.default_rng(0)
MATRIX = sample_rigid_transform(RNG, np.zeros(3), 50, 30) @ np.diag([5.0, 3, 4, 1])
TISSUE = Volume(RNG.normal(100, 1, (30, 40, 35)), MATRIX)
POINTS = sample_mask_points(TISSUE)


def test_gain_is_removed_on_an_oblique_grid_despite_a_lesion():
    scan = apply_coil_gain(TISSUE)
    scan.array[5:15, 5:20, 5:20] *= 3
    ratio = estimate_bias_field(scan, POINTS).correct_volume(scan).array / TISSUE.array
    assert scan.array[16:].std() / scan.array[16:].mean() > 0.1
    assert ratio[16:].std() / ratio[16:].mean() < 0.01


def test_scan_with_negative_values_is_unchanged():
    scan = map_voxels(apply_coil_gain(TISSUE), lambda array: array - np.median(array))
    np.testing.assert_allclose(
        estimate_bias_field(scan, POINTS).correct_volume(scan).array, scan.array, 1e-6
    )


def test_slope_is_that_of_the_gain():
    slope = estimate_bias_field(apply_coil_gain(TISSUE), POINTS).slope_per_mm
    np.testing.assert_allclose(slope, [0, -np.log(2) / 180, 0], atol=1e-4)
