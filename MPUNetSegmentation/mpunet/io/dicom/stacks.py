"""Splitting a series' frames into volumes, and deriving each volume's geometry."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.volume import Grid
from mpunet.io.dicom.headers import (
    ACQUISITION_NUMBER,
    FRAME_INDEX,
    INSTANCE_HASH,
    ORIENTATION,
    POSITION,
    TEMPORAL_POSITION,
    SharedAttributes,
)

# Scanners round positions, so a slice may deviate from even spacing by this fraction of a step.
_MAX_SLICE_OFFSET_FRACTION = 0.1
_GEOMETRY_TOLERANCE = 1e-3


class StackGeometryError(Exception):
    """Frames that are no evenly spaced volume. The message follows the series' name."""


class UnevenSlicesError(StackGeometryError):
    """A stack with a gap."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames, as parallel sequences.

    Attributes:
        paths: Each frame's file.
        attributes: Each frame's shared attributes.
        values: Each frame's `FrameHeader.values`, as a row.
        is_dynamic: It is one of several volumes that differ only in when they were acquired.
    """

    paths: Sequence[str]
    attributes: Sequence[SharedAttributes]
    values: NDArray[np.float64]
    is_dynamic: bool = False

    def select_frames(self, indices: Sequence[int], is_dynamic: bool = False) -> "Stack":
        """Return the frames at `indices`, in that order."""
        return Stack(
            [self.paths[index] for index in indices],
            [self.attributes[index] for index in indices],
            self.values[indices],
            self.is_dynamic or is_dynamic,
        )


def split_series(series: Stack) -> Iterator[Stack]:
    """Split a series by geometry, and where slices collide by image type, echo and time.

    Args:
        series: All frames of a series, in any order. Copies of a frame count once.

    Yields:
        Each stack, in slice order. It may still be no volume: see `build_grid`.
    """
    first_indices: dict[bytes, int] = {}
    for index, identity in enumerate(series.values[:, [0, 1, 2, INSTANCE_HASH, FRAME_INDEX]]):
        first_indices.setdefault(identity.tobytes(), index)
    unique_frames = series.select_frames(list(first_indices.values()))
    for same_matrix in _split_by_attribute(unique_frames, _get_matrix_key):
        for stack in _split_by_orientation(same_matrix):
            yield from _split_volumes(_sort_frames(stack))


def build_grid(stack: Stack) -> Grid:
    """Derive a stack's geometry from its positions, whatever its stated slice spacing.

    Args:
        stack: From `split_series`.

    Returns:
        The grid.

    Raises:
        StackGeometryError: The stack lacks its geometry, or is no evenly spaced volume.
    """
    origins, first = stack.values[:, POSITION], stack.attributes[0]
    cosines = stack.values[0, ORIENTATION]
    if not np.isfinite([*origins.ravel(), *cosines, *first.pixel_spacing_mm]).all():
        raise StackGeometryError(
            "lacks ImagePositionPatient, ImageOrientationPatient or PixelSpacing: "
            "provide the scanner's original series."
        )
    if len(origins) < 2:
        raise StackGeometryError("has only one slice: provide the whole 3D series.")
    if _has_repeated_positions(stack):
        raise StackGeometryError("has several images at one position: provide one 3D series.")
    if not _is_evenly_spaced(stack):
        raise UnevenSlicesError("has missing or uneven slices: export it again.")
    # The step between slices need not be normal to them: that is a tilted stack.
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    row_spacing, column_spacing = first.pixel_spacing_mm
    axes = step, cosines[3:] * row_spacing, cosines[:3] * column_spacing
    matrix = np.eye(4)
    matrix[:3] = np.transpose([*axes, origins[0]])
    return Grid((len(origins), *first.shape), matrix)


def _get_matrix_key(attributes: SharedAttributes) -> Hashable:
    return (
        attributes.shape,
        attributes.sample_count,
        *(f"{spacing:.3f}" for spacing in attributes.pixel_spacing_mm),
        "LOCALIZER" in attributes.acquisition.image_type,
    )


def _get_contrast_key(attributes: SharedAttributes) -> Hashable:
    acquisition = attributes.acquisition
    times_ms = acquisition.echo_time_ms, acquisition.inversion_time_ms
    rounded_ms = tuple(round(time_ms or 0) for time_ms in times_ms)
    return rounded_ms, attributes.echo_number, attributes.b_value


def _split_volumes(stack: Stack) -> Iterator[Stack]:
    if not _has_repeated_positions(stack) and _is_evenly_spaced(stack):
        yield stack
        return
    for same_type in _split_by_attribute(stack, lambda shared: shared.acquisition.image_type):
        # Without repeats, a split could make an interleaved stack with a gap look complete.
        if not _has_repeated_positions(same_type):
            yield same_type
            continue
        for same_contrast in _split_by_attribute(same_type, _get_contrast_key):
            yield from _split_by_time(same_contrast)


def _split_by_time(stack: Stack) -> list[Stack]:
    if _has_repeated_positions(stack):
        for column in (TEMPORAL_POSITION, ACQUISITION_NUMBER):
            numbers = stack.values[:, column]
            parts = [
                stack.select_frames(np.flatnonzero(numbers == number).tolist(), is_dynamic=True)
                for number in np.unique(numbers)
            ]
            if all(len(part.paths) > 1 and not _has_repeated_positions(part) for part in parts):
                return parts
    return [stack]


def _split_by_attribute(
    stack: Stack, get_key: Callable[[SharedAttributes], Hashable]
) -> list[Stack]:
    indices_by_key: dict[Hashable, list[int]] = {}
    previous, indices = None, list[int]()
    for index, attributes in enumerate(stack.attributes):
        if attributes is not previous:
            previous, indices = attributes, indices_by_key.setdefault(get_key(attributes), [])
        indices.append(index)
    return [stack.select_frames(indices) for indices in indices_by_key.values()]


def _split_by_orientation(stack: Stack) -> Iterator[Stack]:
    cosines = np.nan_to_num(stack.values[:, ORIENTATION], posinf=0, neginf=0)
    remaining = np.arange(len(cosines))
    while len(remaining):
        deviations = np.abs(cosines[remaining] - cosines[remaining[0]]).max(axis=1)
        yield stack.select_frames(remaining[deviations <= _GEOMETRY_TOLERANCE].tolist())
        remaining = remaining[deviations > _GEOMETRY_TOLERANCE]


def _sort_frames(stack: Stack) -> Stack:
    cosines = stack.values[0, ORIENTATION]
    distances = stack.values[:, POSITION] @ np.cross(cosines[:3], cosines[3:])
    return stack.select_frames(np.argsort(distances, kind="stable").tolist())


def _has_repeated_positions(stack: Stack) -> bool:
    steps_mm = np.linalg.norm(np.diff(stack.values[:, POSITION], axis=0), axis=1)
    return bool((steps_mm < _GEOMETRY_TOLERANCE).any())


def _is_evenly_spaced(stack: Stack) -> bool:
    origins = stack.values[:, POSITION]
    if len(origins) < 3:
        return True
    expected_origins = np.linspace(origins[0], origins[-1], len(origins))
    step_mm = np.linalg.norm(expected_origins[1] - expected_origins[0])
    max_offset_mm = np.linalg.norm(origins - expected_origins, axis=1).max()
    return bool(max_offset_mm <= _MAX_SLICE_OFFSET_FRACTION * step_mm)
