import itertools

import numpy as np
import pytest
from PIL import ImageDraw
from scipy.spatial.transform import Rotation

from mpunet.imaging.volume import Volume
from mpunet.models.config import Label
from mpunet.reporting.overlay import Line, build_view_grid, choose_view_grids, render_slice

SEGMENTS = [Label(1, "Lesion", (255, 0, 0))]
LESION_LPS = np.array([30.0, -20.0, 0.0])  # left and anterior
ORIGIN = np.zeros(3)


def build_volumes(axes=((0, 0, 1), (0, 1, 0), (1, 0, 0))):
    """A ramp and a sphere of 10 mm radius, on a grid of 2 mm whose axes are `axes` in LPS."""
    matrix = np.eye(4)
    matrix[:3, :3] = 2.0 * np.transpose(axes)
    matrix[:3, 3] = -matrix[:3, :3] @ (25, 25, 25)
    points = np.moveaxis(np.indices((51, 51, 51)), 0, -1) @ matrix[:3, :3].T + matrix[:3, 3]
    labels = np.linalg.norm(points - LESION_LPS, axis=-1) <= 10
    return Volume(points[..., 1] / 1e6, matrix), Volume(labels.astype(np.uint8), matrix)


def find_pixels(image, color):
    return np.argwhere(np.all(np.asarray(image) == color, axis=2))


@pytest.fixture
def drawn_text(monkeypatch):
    """The x coordinate of each text that is drawn."""
    positions, draw_text = {}, ImageDraw.ImageDraw.text

    def record_text(self, position, text, *arguments, **keywords):
        positions[text] = position[0]
        draw_text(self, position, text, *arguments, **keywords)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record_text)
    return positions


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("sign", [1, -1])
def test_left_lesion_is_on_the_side_marked_left(order, sign, drawn_text):
    scan, labels = build_volumes(sign * np.eye(3)[list(order)])
    grid = build_view_grid("axial", ORIGIN, 100, 200, scan.grid)
    outline = find_pixels(render_slice(scan, labels, SEGMENTS, grid), (255, 0, 0))
    assert outline.mean(axis=0) == pytest.approx((59.5, 159.5), abs=0.5)
    assert drawn_text["R"] < 100 < drawn_text["L"]


def test_sagittal_view_is_marked_anterior_and_posterior(drawn_text):
    grid = build_view_grid("sagittal", LESION_LPS * (1, 0, 0), 100, 200)
    outline = find_pixels(render_slice(*build_volumes(), SEGMENTS, grid), (255, 0, 0))
    assert drawn_text["A"] < outline[:, 1].mean() < 100 < drawn_text["P"]


@pytest.mark.parametrize(("size_mm", "bar_mm"), [(100, 20), (240, 50)])
def test_scale_bar_has_its_stated_length(size_mm, bar_mm, drawn_text):
    scan, labels = build_volumes()
    scan.array[:] = 0
    image = render_slice(scan, labels, SEGMENTS, build_view_grid("axial", ORIGIN, size_mm, 300))
    white = find_pixels(image, (255, 255, 255))
    assert f"{bar_mm} mm" in drawn_text
    assert np.sum(white[:, 0] == white[:, 0].max()) == round(bar_mm / size_mm * 300)


def test_line_is_drawn_between_its_end_points():
    line = Line(np.array([-20.25, 10.25, 0]), np.array([20.25, 10.25, 0]), (0, 255, 0))
    grid = build_view_grid("axial", ORIGIN, 100, 200)
    pixels = find_pixels(render_slice(*build_volumes(), SEGMENTS, grid, lines=[line]), line.color)
    assert (pixels.min(axis=0).tolist(), pixels.max(axis=0).tolist()) == ([120, 59], [120, 140])


def test_views_of_a_tilted_scan_are_its_slices_through_the_labels():
    scan, labels = build_volumes(Rotation.from_euler("xz", [25, 10], degrees=True).as_matrix())
    for grid in choose_view_grids(scan.grid, [labels]).values():
        indices = scan.grid.to_index(grid.to_lps(np.array([(0, 0, 0), (0, 300, 200)])))
        assert np.any(np.all(np.abs(indices - np.rint(indices[0])) < 1e-6, axis=0))
        assert len(find_pixels(render_slice(scan, labels, SEGMENTS, grid), (255, 0, 0))) > 100


def test_window_ignores_voxels_that_are_not_finite():
    scan, labels = build_volumes()
    scan.array[:, :, :5], scan.array[:, :, -5:] = np.nan, np.inf
    image = render_slice(scan, labels, SEGMENTS, build_view_grid("axial", ORIGIN, 100, 200))
    assert np.asarray(image)[100, 100] == pytest.approx(112, abs=5)


def test_view_outside_the_scan_is_black():
    grid = build_view_grid("axial", np.array([0, 0, 500.0]), 100, 200)
    assert not np.asarray(render_slice(*build_volumes(), SEGMENTS, grid))[30:170, 30:170].any()
