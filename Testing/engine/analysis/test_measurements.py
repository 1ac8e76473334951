import math

import numpy as np
import pytest

from mpunet.analysis.measurements import find_axial_diameters
from mpunet.imaging.volume import Volume
from support.studies import permute_axes


def measure_lengths(mask):
    return [math.dist(*diameter) for diameter in find_axial_diameters(mask)]


@pytest.mark.parametrize("degrees", [0, 30, 90])
def test_axial_diameters_are_independent_of_angle_and_voxel_order(degrees):
    z, y, x = np.ogrid[-50:50:2.0, -35:35:0.5, -35:35:0.5]
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    major, minor = x * cosine + y * sine, y * cosine - x * sine
    mask = (major / 25) ** 2 + (minor / 10) ** 2 + (z / 40) ** 2 < 1
    volume = Volume(mask, np.diag([0.5, 0.5, 2.0, 1.0])[:, [2, 1, 0, 3]])
    permuted = permute_axes(volume, np.random.default_rng(degrees))
    assert measure_lengths(permuted) == pytest.approx((50, 20), abs=1.1)


def test_axial_diameter_does_not_join_separate_parts_of_a_slice():
    mask = np.zeros((3, 40, 40), bool)
    mask[0, 5, 0:11] = mask[0, 5, 30:35] = True
    mask[1, 5, 10:21] = mask[2, 5, 20:26] = mask[1, 5, 25:31] = True  # connects them
    assert measure_lengths(Volume(mask, np.eye(4)[:, [2, 1, 0, 3]]))[0] == pytest.approx(10)
