"""Connected components and diameters of masks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.imaging.volume import Volume, get_bounding_box

Point = tuple[float, float, float]  # in LPS millimetres
Diameter = tuple[Point, Point]


@dataclass(frozen=True)
class Measurement:
    """One row of the measurement table. A figure that does not apply is None.

    Attributes:
        kind: "segment", "region", "lesion", "enhancing lesion" or "gland".
        centre_lps: The position to show the row at; on the measured slice, if there is one.
        diameters_lps: The end points of the longest and the perpendicular diameter, or of the
            width, the depth and the height.
    """

    name: str
    kind: str
    volume_ml: float
    longest_axial_mm: float | None = None
    perpendicular_mm: float | None = None
    lesions: int | None = None
    width_mm: float | None = None
    depth_mm: float | None = None
    height_mm: float | None = None
    psa_density: float | None = None
    product_mm2: float | None = None
    measurable: bool | None = None
    ellipsoid_ml: float | None = None
    centre_lps: Point | None = None
    diameters_lps: tuple[Diameter, ...] = ()


def to_point(position: NDArray[np.float64]) -> Point:
    """Convert an array of three coordinates to built-in types."""
    x, y, z = position.tolist()
    return x, y, z


def crop_to_foreground(volume: Volume) -> Volume:
    """Return the canonical view of the bounding box of the nonzero voxels; one voxel if none."""
    foreground = volume.array != 0
    box = get_bounding_box(foreground) if foreground.any() else (slice(0, 1),) * 3
    return volume.crop_to_box(box).to_canonical()


def compute_centroid(mask: Volume) -> NDArray[np.float64]:
    """Return the LPS centre of mass of a boolean volume that is not empty."""
    profiles = [mask.array.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))]
    return mask.grid.to_lps(np.array([np.average(range(len(p)), weights=p) for p in profiles]))


def find_axial_diameters(mask: Volume) -> tuple[Diameter, Diameter]:
    """Measure a mask's outline in the plane of its grid that is nearest to axial.

    Args:
        mask: A boolean volume that is not empty.

    Returns:
        The longest diameter of any section that is connected within its slice, and the longest one
        perpendicular to it in that section, between voxel centres. They may cross a hole.
    """
    mask = mask.to_canonical()
    plane_axes, triangle = np.linalg.qr(mask.index_to_lps[:3, 1:3])
    index_to_plane = triangle.T @ (1, 1j)  # positions in a slice are complex numbers
    longest_mm, slice_index, longest_label, start, end = -1.0, 0, 0, 0j, 0j
    sections, _ = ndimage.label(mask.array, np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)]))
    for label, box in enumerate(ndimage.find_objects(sections), 1):
        indices = _get_row_endpoints(sections[box][0] == label) + np.array(
            [box[1].start, box[2].start]
        )
        points = indices @ index_to_plane
        if np.hypot(np.ptp(points.real), np.ptp(points.imag)) > longest_mm:
            lengths = np.abs(points[:, None] - points)
            if lengths.max() > longest_mm:
                longest_mm, slice_index, longest_label = lengths.max(), box[0].start, label
                start, end = points[list(np.unravel_index(lengths.argmax(), lengths.shape))]
    direction = (end - start) / longest_mm if longest_mm else 1
    section_indices = np.argwhere(sections[slice_index] == longest_label)
    positions = (section_indices @ index_to_plane - start) / direction
    bins = np.rint(positions.real / mask.grid.spacing_mm[1:].max())
    widest = max(
        (positions[bins == index] for index in np.unique(bins)), key=lambda p: np.ptp(p.imag)
    )
    extremes = widest.real.mean() + 1j * np.array([widest.imag.min(), widest.imag.max()])
    origin = mask.grid.to_lps(np.array([slice_index, 0, 0]))
    a, b, c, d = (
        to_point(origin + plane_axes @ (point.real, point.imag))
        for point in (start, end, *(start + extremes * direction))
    )
    return (a, b), (c, d)


def create_diameter_measurement(
    name: str, kind: str, volume_ml: float, diameters: tuple[Diameter, Diameter]
) -> Measurement:
    """Build the row of a longest and a perpendicular diameter, centred on the longest."""
    return Measurement(
        name,
        kind,
        volume_ml,
        longest_axial_mm=math.dist(*diameters[0]),
        perpendicular_mm=math.dist(*diameters[1]),
        centre_lps=to_point(np.mean(diameters[0], axis=0)),
        diameters_lps=diameters,
    )


def split_connected_components(mask: Volume) -> tuple[int, Iterator[Volume]]:
    """Split a mask into 26-connected components.

    Args:
        mask: A boolean volume.

    Returns:
        The number of components, and their cropped masks, largest first.
    """
    components, count = ndimage.label(mask.array, np.ones((3, 3, 3)))
    boxes, sizes = ndimage.find_objects(components), np.bincount(components[mask.array])[1:]
    return count, (
        Volume(components[boxes[i]] == i + 1, mask.grid.crop_to_box(boxes[i]).index_to_lps)
        for i in np.argsort(-sizes, kind="stable")
    )


def _get_row_endpoints(mask_slice: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return each row's first and last voxel; the longest diameter joins two of them."""
    rows = np.flatnonzero(mask_slice.any(axis=1))
    first = mask_slice[rows].argmax(axis=1)
    last = mask_slice.shape[1] - 1 - mask_slice[rows, ::-1].argmax(axis=1)
    return np.column_stack([np.tile(rows, 2), np.concatenate([first, last])])
