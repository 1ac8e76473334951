import numpy as np
import pytest

from mpunet.anatomy.report_registry import get_report_profile
from mpunet.models.registry import find_model
from support.shapes import create_ellipsoid, create_grid, paint_labels

PROFILE, CONFIG = get_report_profile("lesions"), find_model("brain").config
GRID = create_grid((1.0, 1.0, 1.0))
NECROSIS, OEDEMA, ENHANCING = 1, 2, 3


def measure_rows(*masks_and_values, segments=CONFIG.task.labels):
    rows = PROFILE.measure_labels(paint_labels(*masks_and_values), segments, ())
    return {row.name: row for row in rows}


@pytest.fixture(scope="module")
def rows():
    """One lesion with two enhancing nodules, and one without enhancement."""
    return measure_rows(
        (create_ellipsoid(GRID, (70, 40, 30), (0, 15, 0)), OEDEMA),
        (create_ellipsoid(GRID, (24, 14, 20), (-15, 15, 0)), ENHANCING),
        (create_ellipsoid(GRID, (14, 7, 8), (15, 15, 0)), ENHANCING),
        (create_ellipsoid(GRID, (10, 10, 10), (0, -25, 20)), OEDEMA),
    )


def test_lesions_are_counted_and_listed_largest_first(rows):
    assert rows["All lesions"].lesions == 2
    volumes_ml = rows["Lesion 1"].volume_ml, rows["Lesion 2"].volume_ml
    assert volumes_ml == pytest.approx((43.98, 0.524), rel=0.03)


def test_segment_diameters_are_those_of_the_largest_lesion(rows):
    assert rows["Oedema"].longest_axial_mm == pytest.approx(70, abs=1.1)


def test_rano_diameters_are_those_of_the_enhancing_tissue(rows):
    row = rows["Enhancing lesion 1"]
    assert (row.longest_axial_mm, row.perpendicular_mm) == pytest.approx((24, 14), abs=1)
    assert row.product_mm2 == pytest.approx(row.longest_axial_mm * row.perpendicular_mm)
    assert row.measurable


def test_lesion_narrower_than_10_mm_is_not_measurable(rows):
    assert rows["Enhancing lesion 2"].measurable is False


@pytest.mark.parametrize(
    ("name", "centre_lps"), [("Enhancing lesion 2", (15, 15, 0)), ("Lesion 2", (0, -25, 20))]
)
def test_rows_carry_their_position_in_lps(rows, name, centre_lps):
    assert rows[name].centre_lps == pytest.approx(centre_lps, abs=2)
    assert np.mean(rows[name].diameters_lps, axis=(0, 1)) == pytest.approx(centre_lps, abs=2)


def test_thin_ring_around_necrosis_is_not_measurable():
    outer, inner = (create_ellipsoid(GRID, (mm, mm, 1e6)) for mm in (50, 44))
    row = measure_rows((outer, ENHANCING), (inner, NECROSIS))["Enhancing lesion 1"]
    assert row.measurable is False


@pytest.mark.parametrize(
    ("slice_mm", "diameters_mm", "measurable"),
    [
        (4, (12, 12, 30), True),
        (7, (12, 12, 30), False),
        (7, (16, 16, 30), True),
        (4, (30, 30, 3), False),
    ],
)
def test_measurable_lesion_has_two_slices_and_twice_their_spacing(
    slice_mm, diameters_mm, measurable
):
    mask = create_ellipsoid(create_grid((slice_mm, 0.5, 0.5), 56), diameters_mm)
    assert measure_rows((mask, ENHANCING))["Enhancing lesion 1"].measurable is measurable


def test_undivided_tumour_has_no_enhancing_lesion():
    rows = measure_rows((create_ellipsoid(GRID, (30, 30, 30)), 5), segments=[CONFIG.undivided])
    assert list(rows) == ["Whole tumour", "All lesions", "Lesion 1"]


def test_empty_labels_have_no_lesion():
    rows = measure_rows((create_ellipsoid(GRID, (30, 30, 30)), 0))
    assert (rows["All lesions"].lesions, rows["Oedema"].volume_ml) == (0, 0)
