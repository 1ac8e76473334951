"""Rendering a report's key images."""

import numpy as np
from PIL import Image

from mpunet.analysis.findings import KeyImage
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import crop_to_foreground, to_point
from mpunet.reporting.overlay import Line, build_view_grid, choose_view_grids, render_slice

_WIDTH_PIXELS = 440


def choose_default_key_images(case: LabelledCase) -> tuple[KeyImage, ...]:
    """Return each plane through the labels, on the reference and on the last other sequence."""
    others = [key for key in case.model.config.task.sequence_keys if key in case.study]
    others.remove(case.reference)
    grids = choose_view_grids(case.reference_scan.volume.grid, [crop_to_foreground(case.labels)])
    return tuple(
        KeyImage(key, plane, to_point(grid.centre_lps), float(grid.spacing_mm[2] * grid.shape[2]))
        for key in (case.reference, *others[-1:])
        for plane, grid in grids.items()
    )


def render_key_image(case: LabelledCase, key_image: KeyImage, aspect_ratio: float) -> Image.Image:
    """Render one slice with the labels' outlines.

    Args:
        case: The study and its labels.
        key_image: What to show.
        aspect_ratio: The image's width over its height; at least 1.

    Returns:
        An RGB image with side markers and a scale bar.
    """
    square = build_view_grid(
        key_image.plane,
        np.array(key_image.centre_lps),
        key_image.size_mm * aspect_ratio,
        _WIDTH_PIXELS,
        case.reference_scan.volume.grid,
    )
    margin = round(_WIDTH_PIXELS * (1 - 1 / aspect_ratio) / 2)
    grid = square.crop_to_box(
        (slice(0, 1), slice(margin, _WIDTH_PIXELS - margin), slice(0, _WIDTH_PIXELS))
    )
    lines = [Line(np.array(start), np.array(end)) for start, end in key_image.diameters]
    scan = case.get_aligned_volume(key_image.sequence)
    return render_slice(scan, case.labels, case.segments, grid, lines=lines)
