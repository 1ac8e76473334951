import numpy as np
import pytest

from mpunet.imaging.volume import Volume
from mpunet.transforms.field_of_view import check_field_of_view, find_field_of_view
from mpunet.utils.errors import CheckFailure, WarningRecord
from support.studies import permute_axes

MATRIX = np.eye(4)[:, [2, 1, 0, 3]]
SCAN = np.random.default_rng(0).uniform(1, 99, (60, 60, 60))


def create_sphere(centre, radius=12):
    z, y, x = np.ogrid[:60, :60, :60]
    return (z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2 < radius**2


def check_mask(mask, scan=SCAN, masked=False):
    labels = permute_axes(Volume(mask.astype(np.uint8), MATRIX), np.random.default_rng(1))
    field_of_view = find_field_of_view(Volume(scan, MATRIX), masked)
    return check_field_of_view(labels, field_of_view, "<scan>", "gland")


def test_structure_inside_the_scan_passes():
    assert check_mask(create_sphere((30, 30, 30))) == []


@pytest.mark.parametrize(
    ("centre", "side"),
    [
        ((2, 30, 30), "inferior"),
        ((57, 30, 30), "superior"),
        ((30, 2, 30), "anterior"),
        ((30, 57, 30), "posterior"),
        ((30, 30, 2), "right"),
        ((30, 30, 57), "left"),
    ],
)
def test_cut_structure_fails_with_its_side(centre, side):
    (failure,) = check_mask(create_sphere(centre))
    assert isinstance(failure, CheckFailure)
    assert failure.values == {"sides": [side]}


def test_structure_that_grazes_the_edge_causes_a_warning():
    (warning,) = check_mask(create_sphere((11, 30, 30)))
    assert isinstance(warning, WarningRecord)
    assert "lower bound" in warning.message


def test_small_second_component_is_checked_on_its_own():
    (failure,) = check_mask(create_sphere((30, 30, 30), 18) | create_sphere((58, 10, 10), 5))
    assert failure.code == "structure_cut_off"


def test_zero_padding_is_outside_the_field_of_view():
    has_data = np.arange(60)[:, None, None] < 30
    (failure,) = check_mask(create_sphere((30, 30, 30)) & has_data, SCAN * has_data, masked=True)
    assert failure.values == {"sides": ["superior"]}


def test_surface_of_a_masked_organ_is_no_edge():
    organ = create_sphere((30, 30, 30), 30)
    assert check_mask(create_sphere((56, 30, 30), 8) & organ, SCAN * organ, masked=True) == []
