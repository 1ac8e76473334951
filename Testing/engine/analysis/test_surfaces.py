import numpy as np
import pytest

from mpunet.analysis.surfaces import build_surface
from mpunet.imaging.volume import Volume
from support.exports import compute_enclosed_ml, create_nested_labels, is_watertight
from support.studies import permute_axes

LABELS = create_nested_labels()


def assert_surface_encloses(mask):
    surface = build_surface(mask)
    corners = surface.vertices[surface.triangles]
    assert is_watertight(corners.astype(np.float32))
    assert compute_enclosed_ml(corners) == pytest.approx(mask.nonzero_ml, rel=0.005)


def test_every_cell_configuration_is_closed():
    cells = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 2, 2, 2)
    array = np.pad(cells, [(0, 0), (0, 1), (0, 0), (0, 0)]).reshape(-1, 2, 2)
    assert_surface_encloses(Volume(array != 0, np.eye(4)))


@pytest.mark.parametrize("density", [0.05, 0.3, 0.5, 0.7, 0.95])
def test_noise_is_closed(density):
    array = np.random.default_rng(0).random((12, 13, 14)) < density
    assert_surface_encloses(Volume(array, LABELS.index_to_lps))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 30), (1, 20, 20), (9, 9, 9)])
def test_thin_structure_keeps_its_volume(shape):
    assert_surface_encloses(Volume(np.ones(shape, bool), LABELS.index_to_lps))


@pytest.mark.parametrize("seed", range(4))
def test_shell_around_an_island_is_closed_in_any_voxel_order(seed):
    mask = Volume(np.isin(LABELS.array, (1, 2)), LABELS.index_to_lps)
    assert_surface_encloses(permute_axes(mask, np.random.default_rng(seed)))


def test_sphere_is_smooth_and_in_position():
    grid = create_nested_labels((30, 30, 30), (1, 1, 1)).grid
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    mask = np.linalg.norm(points - grid.centre_lps, axis=-1) < 12
    vertices = build_surface(Volume(mask, grid.index_to_lps)).vertices
    np.testing.assert_allclose(np.linalg.norm(vertices - grid.centre_lps, axis=1), 12, atol=0.25)


def test_empty_mask_has_no_triangle():
    assert not len(build_surface(Volume(np.zeros((3, 3, 3), bool), np.eye(4))).triangles)
