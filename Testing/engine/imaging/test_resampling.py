import numpy as np
import pytest
from scipy import ndimage

from mpunet.imaging.resampling import average_blocks, interpolate_at_indices
from mpunet.imaging.volume import Grid, Volume


@pytest.mark.parametrize("seed", range(10))
def test_interpolation_equals_scipys(seed):
    rng = np.random.default_rng(seed)
    array = rng.integers(0, 200, rng.integers(1, 6, 3)).astype([np.uint8, float][seed % 2])[::-1]
    indices = rng.uniform(-2, 7, (3, 100))
    expected = ndimage.map_coordinates(array, indices, float, order=1, mode="nearest")
    np.testing.assert_allclose(interpolate_at_indices([array], indices)[0], expected, atol=1e-3)


def test_block_averages_keep_their_positions():
    matrix = np.array([[0, 0.3, 0, 5], [0.4, 0, 0, -2], [0, 0, -0.5, 1], [0, 0, 0, 1]])

    def build_ramp(grid):
        return grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) @ [1, 2, 3]

    averaged = average_blocks(Volume(build_ramp(Grid((9, 7, 4), matrix)), matrix), [2, 3, 1], False)
    assert averaged.array.shape == (4, 2, 4)
    np.testing.assert_allclose(averaged.array, build_ramp(averaged.grid), atol=1e-4)


def test_masked_block_averages_have_no_dark_rim():
    array = np.array([[[8, 8, 8, 8, 8, 8, 0, 0, 8, 0, 0, 0]]])
    assert average_blocks(Volume(array, np.eye(4)), [1, 1, 4], True).array.tolist() == [[[8, 8, 0]]]
