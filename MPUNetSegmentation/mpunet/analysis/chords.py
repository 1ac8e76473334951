"""Diameters that stay within a mask, as the RANO criteria measure enhancing tissue."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.analysis.measurements import Diameter, crop_to_foreground, to_point
from mpunet.imaging.volume import Volume

# All slices are searched coarsely; the best few are measured again with subvoxel precision.
_COARSE_ANGLES = np.radians(np.arange(0, 180, 4.0))
_REFINEMENT_ANGLES = np.radians([0, -1.5, 1.5, -3, 3])
_COARSE_SAMPLE_COUNT = 80
_FINE_SAMPLE_COUNT = 170
_REFINED_SLICE_COUNT = 4
# Of the quadrilateral that two chords span. Without it, they would form an L around a cavity.
_MIN_FILLED_FRACTION = 0.8


def find_inner_diameters(mask: Volume, min_length_mm: float = 0.0) -> tuple[Diameter, Diameter]:
    """Find the longest axial chord and the longest perpendicular one that crosses it.

    Neither chord leaves the mask, whose border lies halfway between voxel centres, and the two do
    not enclose a cavity.

    Args:
        mask: A boolean volume that is not empty. Its slices are those nearest to axial.
        min_length_mm: A slice in which both chords reach this length takes precedence.

    Returns:
        The longer chord and the shorter one, in the slice where their product is largest.
    """
    search = _ChordSearch(crop_to_foreground(mask))

    def rank_chords(chords: tuple[Diameter, Diameter]) -> tuple[bool, float]:
        lengths = [math.dist(*chord) for chord in chords]
        return min(lengths) >= min_length_mm, math.prod(lengths)

    angles = search.find_longest_angles()
    coarse_ranks = [
        rank_chords(search.measure_slice(index, np.array([angle]), _COARSE_SAMPLE_COUNT))
        for index, angle in enumerate(angles)
    ]
    indices = sorted(range(len(angles)), key=coarse_ranks.__getitem__)[-_REFINED_SLICE_COUNT:]
    first, second = max(
        (
            search.measure_slice(index, angles[index] + _REFINEMENT_ANGLES, _FINE_SAMPLE_COUNT)
            for index in indices
        ),
        key=rank_chords,
    )
    return (first, second) if math.dist(*first) >= math.dist(*second) else (second, first)


class _ChordSearch:
    """Samples the slices of a mask on rotated square lattices, whose rows are candidate chords."""

    def __init__(self, mask: Volume) -> None:
        self._mask = mask
        self._plane_axes, index_to_plane = np.linalg.qr(mask.index_to_lps[:3, 1:3])
        self._plane_to_index = np.linalg.inv(index_to_plane)
        self._centre_index = (np.array(mask.array.shape[1:]) - 1) / 2
        offsets = (np.argwhere(mask.array.any(axis=0)) - self._centre_index) @ index_to_plane.T
        spacing_mm = mask.grid.spacing_mm[1:]
        self._radius_mm = np.linalg.norm(offsets, axis=1).max() + spacing_mm.max()
        self._min_step_mm = spacing_mm.min() / 8

    def find_longest_angles(self) -> NDArray[np.float64]:
        """Return the approximate direction of each slice's longest chord, in radians."""
        # With the slices on the last axis, one lookup samples all of them.
        padded = np.pad(self._mask.array.transpose(1, 2, 0), ((1, 1), (1, 1), (0, 0)))
        indices = self._to_indices(self._build_lattices(_COARSE_ANGLES, _COARSE_SAMPLE_COUNT))
        rows, columns = (
            np.clip(np.rint(index) + 1, 0, size - 1).astype(np.intp)
            for index, size in zip(indices, padded.shape, strict=False)
        )
        run_lengths, longest = np.zeros((2, *rows.shape[:2], padded.shape[2]), np.uint8)
        for position in range(rows.shape[2]):
            run_lengths += 1
            run_lengths *= padded[rows[..., position], columns[..., position]]
            np.maximum(longest, run_lengths, out=longest)
        # Lengths are whole steps, so neighbouring angles tie; smoothing selects the middle one.
        lengths = longest.max(axis=1).astype(float)
        lengths += 0.5 * ndimage.gaussian_filter1d(lengths, 2, axis=0, mode="wrap")
        return np.asarray(_COARSE_ANGLES[lengths.argmax(axis=0)])

    def measure_slice(
        self, slice_index: int, angles: NDArray[np.float64], sample_count: int
    ) -> tuple[Diameter, Diameter]:
        """Return the longest chord at one of `angles`, and the longest one that crosses it."""
        lattices = self._build_lattices(angles, sample_count)
        values = ndimage.map_coordinates(
            self._mask.array[slice_index],
            self._to_indices(lattices),
            np.float32,
            order=1,
            mode="grid-constant",
        )
        inside = values >= 0.5
        lengths = _accumulate_runs(inside)
        ties = np.argwhere(lengths == lengths.max())
        ties = ties[ties[:, 0] == ties[0, 0]]
        angle_index, row, last = ties[len(ties) // 2].tolist()
        first = last + 1 - max(int(lengths.max()), 1)
        crossing = inside[angle_index, :, first : last + 1].T
        before = _accumulate_runs(crossing)[:, row]
        after = _accumulate_runs(crossing[:, ::-1])[:, -1 - row]
        fractions = _compute_filled_fractions(crossing, row, before, after)
        widths = np.where(
            fractions >= min(_MIN_FILLED_FRACTION, fractions.max()), before + after, 0
        )
        widest = np.flatnonzero(widths == widths.max())
        index = widest[len(widest) // 2]

        lattice = lattices[angle_index]
        half_step = (lattice[0, 1] - lattice[0, 0]) / 2
        crossing_point = lattice[row, first + index]
        origin = self._mask.grid.to_lps(np.array([slice_index, *self._centre_index]))
        a, b, c, d = (
            to_point(origin + self._plane_axes @ (point.real, point.imag))
            for point in (
                lattice[row, first] - half_step,
                lattice[row, last] + half_step,
                crossing_point - 1j * half_step * (2 * before[index] - 1),
                crossing_point + 1j * half_step * (2 * after[index] - 1),
            )
        )
        return (a, b), (c, d)

    def _build_lattices(
        self, angles: NDArray[np.float64], sample_count: int
    ) -> NDArray[np.complex128]:
        """Return in-plane offsets in mm as complex numbers, of shape (angle, row, position)."""
        sample_count = min(sample_count, math.ceil(2 * self._radius_mm / self._min_step_mm))
        offsets = np.linspace(-self._radius_mm, self._radius_mm, sample_count | 1)
        return np.asarray(np.exp(1j * angles)[:, None, None] * (offsets + 1j * offsets[:, None]))

    def _to_indices(self, offsets: NDArray[np.complex128]) -> list[NDArray[np.float64]]:
        return [
            centre + a * offsets.real + b * offsets.imag
            for centre, (a, b) in zip(self._centre_index, self._plane_to_index, strict=True)
        ]


def _compute_filled_fractions(
    inside: NDArray[np.bool_], row: int, before: NDArray[np.int16], after: NDArray[np.int16]
) -> NDArray[np.float64]:
    """For each crossing chord, return the fraction of its quadrilateral that is inside the mask.

    Args:
        inside: (position, row); the first chord runs through all positions of `row`.
        row: The index of that chord.
        before: For each position, the number of samples of its crossing chord up to `row`.
        after: The number from `row` on.
    """
    positions = np.arange(len(inside))
    apexes = positions[:, None]
    # The relative height of each candidate's triangles, from 0 at the first chord's ends to 1.
    heights = np.minimum(
        (positions + 1) / (apexes + 1), (len(inside) - positions) / (len(inside) - apexes)
    )
    starts = row - (heights * (before[:, None] - 1)).astype(np.intp)
    stops = row + (heights * (after[:, None] - 1)).astype(np.intp) + 1
    counts = np.pad(inside.cumsum(axis=1), ((0, 0), (1, 0)))
    filled = counts[positions, stops] - counts[positions, starts]
    return np.asarray(filled.sum(axis=1) / np.maximum((stops - starts).sum(axis=1), 1))


def _accumulate_runs(inside: NDArray[np.bool_]) -> NDArray[np.int16]:
    """Return the length of the run of true values that ends at each position of the last axis."""
    positions = np.arange(1, inside.shape[-1] + 1, dtype=np.int16)
    return np.asarray(positions - np.maximum.accumulate(positions * ~inside, axis=-1))
