"""Detecting labels that run into the edge of the scanned volume."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.imaging.volume import Grid, Volume, get_bounding_box
from mpunet.transforms.sanitization import estimate_background
from mpunet.utils.errors import CheckFailure, CheckOutcome, WarningRecord

# By canonical axis, the names of its first and last face.
_SIDE_NAMES = (("inferior", "superior"), ("anterior", "posterior"), ("right", "left"))

# A skull-stripped brain touches its own bounding box with less than this.
_MIN_CUT_AREA_MM2 = 2000.0
_EDGE_DEPTH_MM = 2.0
_MIN_CONTACT_AREA_MM2 = 30.0
# The contact area over the component's largest parallel section. A sphere then lacks 1% and 6%.
_WARNING_SECTION_RATIO = 0.2
_FAILURE_SECTION_RATIO = 0.5
_FAILURE_CONTACT_AREA_MM2 = 1200.0


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """The box in which a scan has data.

    Attributes:
        grid: That box of the scan's voxels, in canonical orientation.
        cut_faces: The (axis, end) of each face that passes through the body; `end` is 0 or 1.
    """

    grid: Grid
    cut_faces: tuple[tuple[int, int], ...]


def find_field_of_view(volume: Volume, masked: bool) -> FieldOfView:
    """Locate a scan's edges, also where it was padded with a constant.

    Args:
        volume: From `sanitize_volume`.
        masked: As it was passed to `sanitize_volume`.

    Returns:
        The field of view.
    """
    foreground = volume.array != (0 if masked else estimate_background(volume.array))
    box = get_bounding_box(foreground)
    grid = volume.grid.crop_to_box(box)
    cut_faces = tuple(
        (axis, end)
        for axis in range(3)
        for end in range(2)
        if np.count_nonzero(np.moveaxis(foreground[box], axis, 0)[-end])
        * _get_pixel_area_mm2(grid, axis)
        >= _MIN_CUT_AREA_MM2
    )
    return FieldOfView(grid, cut_faces)


def check_field_of_view(
    labels: Volume, field_of_view: FieldOfView, source: str, structure: str
) -> list[CheckOutcome]:
    """Check that every labelled component ends within the scan.

    Args:
        labels: On the scan's grid, or on a cropped part of it.
        field_of_view: The scan's.
        source: Names the scan in messages.
        structure: Names the labels in messages, such as "gland".

    Returns:
        A "structure_cut_off" failure if a large part must be missing, else a "structure_at_edge"
        warning if a small part may be.
    """
    labels, grid = labels.to_canonical(), field_of_view.grid
    mask = labels.array != 0
    origin = np.rint(labels.grid.get_index_transform(grid)[:3, 3]).astype(int)
    cut_sides, touched_sides = [], []
    for axis, end in field_of_view.cut_faces:
        depths = np.abs(np.arange(mask.shape[axis]) + origin[axis] - end * (grid.shape[axis] - 1))
        at_edge = depths < math.ceil(_EDGE_DEPTH_MM / grid.spacing_mm[axis])
        for contact_mm2, ratio in _measure_contacts(mask, grid, axis, at_edge):
            if ratio >= _FAILURE_SECTION_RATIO or contact_mm2 >= _FAILURE_CONTACT_AREA_MM2:
                cut_sides.append(_SIDE_NAMES[axis][end])
            elif ratio >= _WARNING_SECTION_RATIO:
                touched_sides.append(_SIDE_NAMES[axis][end])
    sides = list(dict.fromkeys(cut_sides or touched_sides))
    edge = f"the {' and '.join(sides)} edge of {source}"
    if cut_sides:
        cause = f"The {structure} is cut off at {edge}"
        remedy = "provide a scan with all its slices, which covers it whole"
        return [CheckFailure("structure_cut_off", cause, remedy, values={"sides": sides})]
    if touched_sides:
        message = f"The {structure} reaches {edge}: its volume is a lower bound."
        return [WarningRecord("structure_at_edge", message, {"sides": sides})]
    return []


def _measure_contacts(
    mask: NDArray[np.bool_], grid: Grid, axis: int, at_edge: NDArray[np.bool_]
) -> list[tuple[float, float]]:
    """Return each touching component's contact area, and its ratio to the largest section."""
    layers = np.moveaxis(mask, axis, 0)
    if not layers[at_edge].any():
        return []
    components, count = ndimage.label(layers)
    pixel_counts = np.array([np.bincount(c.ravel(), minlength=count + 1)[1:] for c in components])
    areas_mm2 = pixel_counts * _get_pixel_area_mm2(grid, axis)
    pairs = zip(areas_mm2[at_edge].max(axis=0), areas_mm2.max(axis=0), strict=True)
    return [(area, area / largest) for area, largest in pairs if area >= _MIN_CONTACT_AREA_MM2]


def _get_pixel_area_mm2(grid: Grid, axis: int) -> float:
    return float(1000 * grid.voxel_ml / grid.spacing_mm[axis])
