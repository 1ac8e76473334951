import math

import numpy as np
import pytest

from mpunet.analysis.chords import find_inner_diameters
from mpunet.imaging.resampling import interpolate_at_points
from mpunet.imaging.volume import Volume
from support.shapes import create_ellipsoid, create_grid, paint_labels
from support.studies import map_voxels, permute_axes

GRID = create_grid()


def measure_lengths(mask, min_length_mm=0):
    return [math.dist(*chord) for chord in find_inner_diameters(mask, min_length_mm)]


def create_ring(outer_mm, inner_mm):
    outer, inner = (create_ellipsoid(GRID, (mm, mm, 1e6)) for mm in (outer_mm, inner_mm))
    return map_voxels(paint_labels((outer, 1), (inner, 0)), lambda array: array != 0)


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (2, 0.5, 0.5), (1, 0.5, 1)])
@pytest.mark.parametrize("degrees", [0, 17, 45, 110])
def test_diameters_of_an_ellipsoid_are_its_axial_axes(spacing_mm, degrees):
    mask = create_ellipsoid(create_grid(spacing_mm, 60), (50, 20, 56), degrees=degrees)
    assert measure_lengths(mask) == pytest.approx((50, 20), abs=max(spacing_mm[1:]))


def test_diameters_are_independent_of_voxel_order():
    mask = create_ellipsoid(GRID, (40, 25, 30), degrees=30)
    permuted = permute_axes(mask, np.random.default_rng(0))
    assert np.allclose(find_inner_diameters(permuted), find_inner_diameters(mask))


def test_longest_diameter_of_a_ring_is_tangent_to_its_cavity():
    longest_mm, perpendicular_mm = measure_lengths(create_ring(60, 52))
    assert longest_mm == pytest.approx(math.sqrt(60**2 - 52**2), abs=2)
    assert 4 <= perpendicular_mm < 5.5


def test_diameters_do_not_enclose_the_cavity_of_a_thick_ring():
    longest_mm, perpendicular_mm = measure_lengths(create_ring(60, 40))
    assert longest_mm == pytest.approx(math.sqrt(60**2 - 40**2), abs=2)
    assert 10 <= perpendicular_mm < 13


def test_diameters_are_perpendicular_and_stay_within_the_mask():
    ring = create_ring(60, 30)
    chords = np.array(find_inner_diameters(ring))
    assert np.dot(*np.diff(chords, axis=1)[:, 0]) == pytest.approx(0, abs=1e-6)
    points = np.vstack([np.linspace(*chord)[1:-1] for chord in chords])
    assert interpolate_at_points(ring, points).min() > 0.4


def test_slice_that_reaches_the_minimum_precedes_a_larger_product():
    array = np.zeros((2, 60, 60), bool)
    array[0, :6], array[1, :12, :12] = True, True
    mask = Volume(array, np.eye(4)[:, [2, 1, 0, 3]])
    assert measure_lengths(mask)[0] > 59
    assert min(measure_lengths(mask, min_length_mm=10)) > 10


def test_single_voxel_has_about_its_own_size():
    mask = Volume(np.ones((1, 1, 1), bool), np.eye(4))
    assert measure_lengths(mask) == pytest.approx((1, 1), abs=0.3)
