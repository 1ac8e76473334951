import numpy as np
import pytest

from mpunet.anatomy.report_registry import get_report_profile
from mpunet.imaging.volume import Volume
from mpunet.models.registry import find_model
from support.shapes import create_ellipsoid, create_grid, paint_labels
from support.studies import permute_axes

PROFILE, SEGMENTS = get_report_profile("gland"), find_model("prostate").config.task.labels
GRID = create_grid((1.5, 0.6, 0.6))


def measure_gland(labels, psa=None):
    return list(PROFILE.measure_labels(labels, SEGMENTS, (), psa))[-1]


def measure_diameters(labels):
    gland = measure_gland(labels)
    return gland.width_mm, gland.depth_mm, gland.height_mm


@pytest.mark.parametrize(("gland_degrees", "grid_degrees"), [(0, 0), (30, 0), (-30, 0), (0, 20)])
def test_diameters_follow_the_axes_of_a_tilted_gland(gland_degrees, grid_degrees):
    grid = create_grid((1.5, 0.6, 0.6), tilt_degrees=grid_degrees)
    labels = paint_labels((create_ellipsoid(grid, (50, 30, 56), (3, 2, 1), "x", gland_degrees), 2))
    permuted = permute_axes(labels, np.random.default_rng(0))
    assert measure_diameters(permuted) == pytest.approx((50, 30, 56), abs=1.2)


def test_diameters_on_thick_slices_are_within_half_a_slice():
    labels = paint_labels((create_ellipsoid(create_grid((4.0, 0.5, 0.5)), (50, 42, 36)), 2))
    assert measure_diameters(labels) == pytest.approx((50, 42, 36), abs=2)


def test_depth_is_measured_in_the_midline_not_across_the_lateral_lobes():
    lobes = [(create_ellipsoid(GRID, (12, 30, 20), (x, 12, 0)), 1) for x in (-14, 14)]
    labels = paint_labels(*lobes, (create_ellipsoid(GRID, (44, 30, 40)), 2))
    assert measure_gland(labels).depth_mm == pytest.approx(30, abs=1)


def test_stray_voxels_do_not_lengthen_the_diameters():
    stray = create_ellipsoid(GRID, (3, 3, 3), (0, 35, 0))
    labels = paint_labels((create_ellipsoid(GRID, (50, 30, 40)), 2), (stray, 1))
    assert measure_diameters(labels) == pytest.approx((50, 30, 40), abs=1)


def test_ellipsoid_volume_and_psa_density_match_the_analytic_values():
    gland = measure_gland(paint_labels((create_ellipsoid(GRID, (50, 30, 40)), 2)), psa=6.28)
    assert gland.ellipsoid_ml == pytest.approx(0.52 * 60, rel=0.04)
    assert gland.psa_density == pytest.approx(0.2, rel=0.01)


def test_single_voxel_is_measured():
    assert max(measure_diameters(Volume(np.ones((1, 1, 1), np.uint8), np.eye(4)))) < 1.1


def test_empty_labels_have_no_gland_row():
    assert measure_gland(Volume(np.zeros((4, 4, 4), np.uint8), np.eye(4))).kind == "segment"
