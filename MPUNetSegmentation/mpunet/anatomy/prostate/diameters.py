"""The gland's three diameters, as PI-RADS v2.1 prescribes them for the ellipsoid formula."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.analysis.measurements import Diameter, compute_centroid, crop_to_foreground, to_point
from mpunet.imaging.volume import Volume

_Vector = NDArray[np.float64]

_SAMPLE_COUNT = 201
# Below this ratio of its principal axes, a section is too round to have a long axis.
_MIN_ELONGATION = 1.15


def measure_gland_diameters(gland: Volume) -> tuple[Diameter, Diameter, Diameter]:
    """Measure the transverse diameter on an axial slice, and the others in the midline.

    The mid-sagittal plane passes through the gland's centroid, perpendicular to the axial slices.
    The gland's border lies halfway between voxel centres.

    Args:
        gland: A boolean volume with one connected component.

    Returns:
        The transverse, the anteroposterior and the longitudinal diameter. The last two follow the
        principal axes of the mid-sagittal section.
    """
    gland = crop_to_foreground(gland)
    centroid = compute_centroid(gland)
    left, posterior, superior = get_gland_axes(gland)

    offsets = gland.grid.to_lps(np.argwhere(gland.array)) - centroid
    radius_mm = float(np.linalg.norm(offsets, axis=1).max() + gland.grid.spacing_mm.max())
    slice_offsets = offsets @ superior
    # Voxel centres give the widest slice closely enough; only that one is interpolated.
    slice_indices, rows = np.argwhere(gland.array)[:, :2].T
    row_ids = slice_indices * gland.array.shape[1] + rows
    starts = np.flatnonzero(np.diff(row_ids, prepend=-1))
    lateral = offsets @ left
    widths = np.maximum.reduceat(lateral, starts) - np.minimum.reduceat(lateral, starts)
    widest = starts[widths > widths.max() - 1e-3]
    axial_centre = centroid + superior * slice_offsets[widest[len(widest) // 2]]
    transverse = _Section(gland, axial_centre, posterior, left, radius_mm).find_longest_row()

    section = _Section(gland, centroid, posterior, superior, radius_mm)
    angle = section.compute_tilt()
    long_axis = superior * math.cos(angle) + posterior * math.sin(angle)
    short_axis = posterior * math.cos(angle) - superior * math.sin(angle)
    return (
        transverse,
        _Section(gland, centroid, long_axis, short_axis, radius_mm).find_longest_row(),
        _Section(gland, centroid, short_axis, long_axis, radius_mm).find_longest_row(),
    )


def get_gland_axes(gland: Volume) -> tuple[_Vector, _Vector, _Vector]:
    """Return unit vectors to the left and the back within the axial slices, and their normal."""
    _, row_direction, column_direction = gland.to_canonical().index_to_lps[:3, :3].T
    superior = np.cross(column_direction, row_direction)
    superior /= np.linalg.norm(superior)
    left = np.array([1.0, 0, 0]) - superior[0] * superior
    left /= np.linalg.norm(left)
    return left, np.cross(superior, left), superior


class _Section:
    """A plane through a mask, sampled on a square lattice whose rows run along `row_axis`."""

    def __init__(
        self, mask: Volume, centre: _Vector, normal: _Vector, row_axis: _Vector, radius_mm: float
    ) -> None:
        offsets = np.linspace(-radius_mm, radius_mm, _SAMPLE_COUNT)
        self._points = centre + offsets[:, None, None] * normal + offsets[:, None] * row_axis
        indices = np.moveaxis(mask.grid.to_index(self._points), -1, 0)
        self._values = ndimage.map_coordinates(
            mask.array, indices, np.float32, order=1, mode="grid-constant"
        )
        self._inside = self._values >= 0.5

    def compute_tilt(self) -> float:
        """Return the angle from the rows to the nearer principal axis, towards `normal`."""
        if np.count_nonzero(self._inside) < 2:
            return 0.0
        covariance = np.cov(np.nonzero(self._inside))
        minor, major = np.linalg.eigvalsh(covariance)
        if major < _MIN_ELONGATION**2 * minor:
            return 0.0
        angle = math.atan2(2 * covariance[0, 1], covariance[1, 1] - covariance[0, 0]) / 2
        return (angle + math.pi / 4) % (math.pi / 2) - math.pi / 4

    def find_longest_row(self) -> Diameter:
        """Return the outer ends of the widest row; a point if the plane misses the mask."""
        rows = np.flatnonzero(self._inside.any(axis=1))
        if not len(rows):
            centre = to_point(self._points.mean(axis=(0, 1)))
            return centre, centre
        values = self._values[rows]
        first = _find_first_crossings(values)
        last = _SAMPLE_COUNT - 1 - _find_first_crossings(values[:, ::-1])
        widest = np.flatnonzero(last - first > (last - first).max() - 1e-3)
        index = widest[len(widest) // 2]
        origin, second = self._points[rows[index], :2]
        start, end = (to_point(origin + (second - origin) * x[index]) for x in (first, last))
        return start, end


def _find_first_crossings(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the continuous index at which each row first reaches 0.5; rows start below that."""
    indices, rows = (values >= 0.5).argmax(axis=1), np.arange(len(values))
    inner, outer = values[rows, indices], values[rows, indices - 1]
    return np.asarray(indices - (inner - 0.5) / (inner - outer))
