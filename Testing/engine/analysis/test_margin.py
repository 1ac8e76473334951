import numpy as np
import pytest
from scipy import ndimage

from mpunet.analysis.margin import dilate_mask


@pytest.mark.parametrize("margin_mm", [0.5, 1, 3, 4.5, 50])
def test_cubic_voxels_give_the_euclidean_distance(margin_mm):
    mask = np.random.default_rng(0).random((20, 21, 22)) < 0.001
    expected = ndimage.distance_transform_edt(~mask) <= margin_mm
    np.testing.assert_array_equal(dilate_mask(mask, margin_mm, np.full(3, 1.0000001)), expected)


def test_thick_slices_give_the_margin_of_the_thin_ones_that_they_contain():
    mask = np.random.default_rng(0).random((9, 31, 32)) < 0.001
    thin_distances = ndimage.distance_transform_edt(~mask.repeat(5, axis=0))
    dilated = dilate_mask(mask, 4, np.array([5.0, 1, 1]))
    np.testing.assert_array_equal(dilated, thin_distances[2::5] <= 4)
    assert dilated.any(axis=(1, 2)).sum() > mask.any(axis=(1, 2)).sum()
