import numpy as np
import pytest
import surface_distance
from scipy import ndimage

from mpunet.imaging.volume import Grid
from mpunet_training.metrics import compute_dice, compute_hd95_mm

SPACING_MM = (1.5, 1.0, 0.8)
GRID = Grid((60, 80, 80), np.diag([*SPACING_MM, 1]))


def generate_mask_pair(seed):
    rng = np.random.default_rng(seed)
    radius = np.linalg.norm(np.moveaxis(np.indices(GRID.shape), 0, -1) - (30, 40, 40), axis=-1)
    fields = (ndimage.gaussian_filter(rng.normal(size=GRID.shape), 6) for _ in range(2))
    return [radius + 200 * field < 19 for field in fields]


@pytest.mark.parametrize("seed", range(4))
def test_dice_matches_an_independent_library(seed):
    masks = generate_mask_pair(seed)
    assert compute_dice(*masks) == pytest.approx(surface_distance.compute_dice_coefficient(*masks))


@pytest.mark.parametrize("seed", range(4))
def test_hd95_matches_an_independent_library(seed):
    masks = generate_mask_pair(seed)
    distances = surface_distance.compute_surface_distances(*masks, SPACING_MM)
    expected = surface_distance.compute_robust_hausdorff(distances, 95)
    # That library measures between surface elements, not voxel centres: half a voxel apart.
    assert compute_hd95_mm(*masks, GRID) == pytest.approx(expected, abs=0.75) and expected > 3


@pytest.mark.parametrize(
    ("target", "prediction", "expected"),
    [(False, False, (1, 0)), (False, True, (0, 373.13)), (True, False, (0, 373.13))],
)
def test_empty_regions_follow_the_brats_rule(target, prediction, expected):
    masks = [np.full((3, 3, 3), value) for value in (target, prediction)]
    assert (compute_dice(*masks), compute_hd95_mm(*masks, GRID)) == expected
