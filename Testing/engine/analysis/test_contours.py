import numpy as np
import pytest
from scipy import ndimage

from mpunet.analysis.contours import trace_contours
from support.exports import count_windings


@pytest.mark.parametrize("density", [0.1, 0.5, 0.7, 0.9, 1.0])
@pytest.mark.parametrize("seed", range(4))
def test_polygons_cover_each_pixel_of_the_mask_once(seed, density):
    mask = np.random.default_rng(seed).random((23, 29)) < density
    polygons = trace_contours(mask)
    np.testing.assert_array_equal(sum(count_windings(p, mask.shape) for p in polygons), mask)
    assert len(polygons) == ndimage.label(mask)[1]


def test_island_in_a_hole_has_its_own_polygon():
    rings = np.maximum(*np.abs(np.indices((15, 15)) - 7)) // 2
    outer, inner = (count_windings(p, rings.shape) for p in trace_contours(rings % 2 == 1))
    np.testing.assert_array_equal(outer, rings == 3)
    np.testing.assert_array_equal(inner, rings == 1)


def test_straight_side_has_no_inner_vertices():
    (polygon,) = trace_contours(np.ones((30, 40), bool))
    assert len(polygon) == 8


def test_empty_mask_has_no_polygon():
    assert trace_contours(np.zeros((3, 4), bool)) == []
