import numpy as np
import pytest
from scipy import ndimage

from mpunet.imaging.volume import Grid, Volume
from mpunet.models.registry import find_model
from mpunet.transforms.preprocessing import NetworkInput
from mpunet.transforms.sequence_support import _erode_mask, check_label_support

CONFIG, GRID = find_model("brain").config, Grid((40, 40, 40), np.eye(4))
SOURCES = {key: f"<{key}>" for key in CONFIG.task.sequence_keys}


def check_gap(gap_keys, gap_slices):
    """Check a cube of labels that ends at slice 25."""
    channels, labels = np.ones((4, *GRID.shape), np.float32), np.zeros(GRID.shape, np.uint8)
    for key in gap_keys:
        channels[CONFIG.task.sequence_keys.index(key), gap_slices] = 0
    labels[10:25, 10:25, 10:25] = 2
    return check_label_support(
        Volume(labels, np.eye(4)), NetworkInput(channels, GRID), None, SOURCES, CONFIG
    )


def test_labels_that_end_where_the_needed_sequences_end_fail():
    (failure,) = check_gap(["t2", "flair"], np.s_[25:])
    assert failure.cause == "The finding is cut off at the edge of <t2> and <flair>"


@pytest.mark.parametrize(
    ("gap_keys", "gap_slices"),
    [(["t2"], np.s_[25:]), (["t2", "flair"], np.s_[33:]), (["t2", "flair"], np.s_[25:27])],
    ids=["others suffice", "distant gap", "thin gap"],
)
def test_harmless_gap_passes(gap_keys, gap_slices):
    assert check_gap(gap_keys, gap_slices) == []


@pytest.mark.parametrize("radius", [1, 2, 4])
def test_erosion_equals_scipys(radius):
    mask = np.random.default_rng(radius).random((3, 20, 31)) > 0.004
    expected = ndimage.minimum_filter(mask, 2 * radius + 1)
    assert expected.any()
    np.testing.assert_array_equal(_erode_mask(mask, radius), expected)
