"""Slices of a scan with label outlines, orientation markers and a scale bar."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from mpunet.imaging.resampling import interpolate_at_points, resample_labels
from mpunet.imaging.volume import Grid, Volume, expand_box
from mpunet.models.config import Label

Plane = Literal["axial", "coronal", "sagittal"]
PLANES: tuple[Plane, ...] = get_args(Plane)

_VIEW_PIXELS = 320
_FILL_OPACITY = 0.3
_MIN_VIEW_MM = 110.0
_MAX_VIEW_MM = 240.0
_WINDOW_PERCENTILES = (1, 99.7)
_MAX_GREY = 225  # below white, so that pale outlines show on bright tissue
_GUTTER_PIXELS = 2
_GUTTER_GREY = 70
_SCALE_BARS_MM = (1, 2, 5, 10, 20, 50, 100)
_PIXELS_PER_LINE_WIDTH = 200
_PIXELS_PER_FONT_SIZE = 20

# For each plane, the LPS directions of its normal, rows and columns, in radiological convention.
_VIEW_AXES = {
    "axial": ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
    "coronal": ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
    "sagittal": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
}


@dataclass(frozen=True, eq=False)
class Line:
    """A line to draw on a slice, such as a diameter. It is projected onto the slice's plane."""

    start_lps: NDArray[np.float64]
    end_lps: NDArray[np.float64]
    color: tuple[int, int, int] = (255, 230, 0)


def build_view_grid(
    plane: Plane,
    centre_lps: NDArray[np.float64],
    size_mm: float,
    size_pixels: int = _VIEW_PIXELS,
    aligned_with: Grid | None = None,
) -> Grid:
    """Build the grid of a square view in radiological convention.

    Args:
        plane: The anatomical plane.
        centre_lps: The position at the centre of the view.
        size_mm: The edge length of the view.
        size_pixels: The edge length of the image.
        aligned_with: A scan's grid, whose tilt the view takes so that it shows an acquired slice.
            None selects the patient's axes.

    Returns:
        A grid of shape (1, size_pixels, size_pixels).
    """
    rotation = np.eye(3)
    if aligned_with is not None:
        canonical = Volume(np.zeros((1, 1, 1)), aligned_with.index_to_lps).to_canonical()
        rotation = canonical.grid.get_covering_grid(1.0).index_to_lps[:3, 2::-1]
    matrix, centre_index = np.eye(4), (size_pixels - 1) / 2
    matrix[:3, :3] = rotation @ np.transpose(_VIEW_AXES[plane]) * size_mm / size_pixels
    matrix[:3, 3] = centre_lps - matrix[:3, :3] @ (0, centre_index, centre_index)
    return Grid((1, size_pixels, size_pixels), matrix)


def choose_view_grids(
    scan_grid: Grid, label_maps: Sequence[Volume], size_pixels: int = _VIEW_PIXELS
) -> dict[Plane, Grid]:
    """Choose one view in each plane through the first label map that is not empty.

    Args:
        scan_grid: The grid of the reference scan, with which the views are aligned.
        label_maps: On any grid. If all are empty, the views pass through the scan's centre.
        size_pixels: The edge length of each image.

    Returns:
        The grids in the order of PLANES.
    """
    focus, size_mm = _choose_field_of_view(scan_grid, label_maps)
    offset = np.clip(scan_grid.centre_lps - focus, -size_mm / 5, size_mm / 5)
    grids = {}
    for plane in PLANES:
        axes = build_view_grid(plane, focus, 1.0, 1, scan_grid).index_to_lps[:3, 1:3]
        centre = focus + axes @ (offset @ axes)  # shifted within the plane only
        grids[plane] = build_view_grid(plane, centre, size_mm, size_pixels, scan_grid)
    return grids


def render_slice(
    scan: Volume,
    labels: Volume,
    segments: Sequence[Label],
    view_grid: Grid,
    *,
    caption: str = "",
    lines: Sequence[Line] = (),
    fill_opacity: float = 0.0,
) -> Image.Image:
    """Render one slice with outlines, a marker on the left and right edges, and a scale bar.

    Args:
        scan: The background, in the same space as `labels`: apply its rigid transform first.
        labels: A uint8 label map on any grid.
        segments: The colours of the label values; other values are not drawn.
        view_grid: Of shape (1, rows, columns), with square pixels. The markers (R, L, A, P) follow
            from its axes.
        caption: Latin text for the top left corner.
        lines: Drawn above the outlines.
        fill_opacity: Of the segments' interiors, from 0 to 1.

    Returns:
        An RGB image.
    """
    line_width = max(round(view_grid.shape[2] / _PIXELS_PER_LINE_WIDTH), 1)
    pixels = np.repeat(_sample_intensities(scan, view_grid)[..., None], 3, axis=2)
    box = expand_box(labels.grid.get_box_around(view_grid), 2, labels.array.shape)
    label_slice = resample_labels(labels.crop_to_box(box), view_grid)[0]
    for segment in segments:
        mask = label_slice == segment.value
        interior = ndimage.binary_erosion(mask, iterations=line_width, border_value=1)
        pixels[interior] += fill_opacity * (segment.color - pixels[interior])
        pixels[mask & ~interior] = segment.color
    image = Image.fromarray(pixels.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for line in lines:
        indices = view_grid.to_index(np.array([line.start_lps, line.end_lps]))
        draw.line(np.rint(indices[:, :0:-1]).ravel().tolist(), line.color, line_width)
    _draw_annotations(draw, view_grid, caption, line_width)
    return image


def encode_image_grid(rows: Sequence[Sequence[Image.Image]], image_format: str = "PNG") -> bytes:
    """Tile `rows` of equally sized images, and return a file in pillow's `image_format`."""
    file = io.BytesIO()
    border = _GUTTER_PIXELS, (_GUTTER_GREY,) * 3
    tiles = [[np.asarray(ImageOps.expand(image, *border)) for image in row] for row in rows]
    pixels = np.vstack([np.hstack(row) for row in tiles])
    Image.fromarray(pixels).save(file, image_format)
    return file.getvalue()


def render_overlay_png(
    scan: Volume, label_maps: Sequence[Volume], segments: Sequence[Label]
) -> bytes:
    """Render axial, coronal and sagittal views through the first label map that is not empty.

    Args:
        scan: The background.
        label_maps: One for each row of views, on any grid.
        segments: The colours of their values.

    Returns:
        The content of a PNG file.
    """
    grids = choose_view_grids(scan.grid, label_maps).values()
    return encode_image_grid(
        [
            [render_slice(scan, labels, segments, g, fill_opacity=_FILL_OPACITY) for g in grids]
            for labels in label_maps
        ]
    )


def _choose_field_of_view(
    scan_grid: Grid, label_maps: Sequence[Volume]
) -> tuple[NDArray[np.float64], float]:
    """Return a labelled point near the foreground's centre, and a view size with a margin."""
    for labels in label_maps:
        if labels.array.any():
            points = labels.grid.to_lps(np.argwhere(labels.array))
            nearest = np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()
            size_mm = np.clip(2.2 * np.ptp(points, axis=0).max(), _MIN_VIEW_MM, _MAX_VIEW_MM)
            return points[nearest], float(size_mm)
    return scan_grid.centre_lps, _MAX_VIEW_MM


def _sample_intensities(scan: Volume, view_grid: Grid) -> NDArray[np.float32]:
    """Return grey levels from 0 to _MAX_GREY; pixels outside the scan, or not finite, are black."""
    indices = np.indices(view_grid.shape).reshape(3, -1).T
    values = interpolate_at_points(scan, view_grid.to_lps(indices)).reshape(view_grid.shape[1:])
    grey, finite = np.zeros(values.shape, np.float32), np.isfinite(values)
    if finite.any():
        low, high = np.percentile(values[finite], _WINDOW_PERCENTILES)
        grey[finite] = np.clip((values[finite] - low) / ((high - low) or 1), 0, 1) * _MAX_GREY
    return grey


def _draw_annotations(
    draw: ImageDraw.ImageDraw, view_grid: Grid, caption: str, line_width: int
) -> None:
    _, height, width = view_grid.shape
    font_size = max(width // _PIXELS_PER_FONT_SIZE, 10)
    font, margin = ImageFont.load_default(font_size), font_size // 3

    def draw_text(x: float, y: float, text: str, anchor: str) -> None:
        draw.text((x, y), text, "white", font, anchor, stroke_width=line_width, stroke_fill="black")

    column_direction = view_grid.index_to_lps[:3, 2]
    draw_text(margin, height / 2, _get_direction_letter(-column_direction), "lm")
    draw_text(width - margin, height / 2, _get_direction_letter(column_direction), "rm")
    draw_text(margin, margin, caption, "la")
    pixel_mm = view_grid.spacing_mm[2]
    bar_mm = max((mm for mm in _SCALE_BARS_MM if mm <= width * pixel_mm / 4), default=1)
    right, bottom = width - margin, height - margin
    left, top = right - round(bar_mm / pixel_mm), bottom - 2 * line_width
    draw.rectangle((left - 1, top - 1, right, bottom), "white", "black")
    draw_text(right, top - line_width, f"{bar_mm} mm", "rd")


def _get_direction_letter(direction_lps: NDArray[np.float64]) -> str:
    axis = int(np.abs(direction_lps).argmax())
    return ("LPS" if direction_lps[axis] > 0 else "RAI")[axis]
