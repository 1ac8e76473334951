"""One volume of a DICOM series: what its headers say, and reading its voxels."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom.errors import BytesLengthException

from mpunet.imaging.study import Acquisition, DicomFrame, DicomStudyId, Scan, check_grid
from mpunet.imaging.volume import Grid, Volume
from mpunet.io.dicom.files import read_frames
from mpunet.io.dicom.headers import FRAME_INDEX, TIMESTAMP, SharedAttributes
from mpunet.io.dicom.stacks import Stack, StackGeometryError, UnevenSlicesError, build_grid
from mpunet.utils.errors import InputError

_READ_ERRORS = (
    *(OSError, EOFError, struct.error, zlib.error, BytesLengthException),
    *(AttributeError, LookupError, TypeError, ValueError, RuntimeError),
)
_SINGLE_FRAME = -1


@dataclass(frozen=True, eq=False, slots=True)
class DicomSeries:
    """One stack of a series, with its pixel data still on disk.

    Attributes:
        attributes: Those of its first slice.
        paths: Each slice's file. Strings take a fraction of the memory of `Path` objects.
        frame_indices: Each slice's frame in that file; negative for a single-frame image.
        timestamp: The earliest acquisition time, in seconds.
        is_dynamic: It is one of several time points in its series.
        grid: None if there is an `error`.
        error: Why it is no grey-scale MR volume, or cannot be read.
    """

    attributes: SharedAttributes
    paths: Sequence[str]
    frame_indices: NDArray[np.int32]
    timestamp: float | None
    is_dynamic: bool
    grid: Grid | None
    error: str | None

    @property
    def source(self) -> str:
        """Names the series in messages."""
        return _format_source(self.attributes, self.paths[0])

    @property
    def acquisition(self) -> Acquisition:
        return self.attributes.acquisition

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(map(Path, dict.fromkeys(self.paths)))

    def read_scan(self) -> Scan:
        """Read the pixel data.

        Returns:
            The scan, with its files in slice order.

        Raises:
            InputError: The series has an `error`, or its pixel data is damaged.
        """
        if self.grid is None:
            raise InputError(self.error)
        slice_indices_by_path: dict[str, list[int]] = {}
        for slice_index, path in enumerate(self.paths):
            slice_indices_by_path.setdefault(path, []).append(slice_index)
        array = np.empty(self.grid.shape, np.float32)
        for path, slice_indices in slice_indices_by_path.items():
            frames = read_frames(Path(path), self.frame_indices[slice_indices].clip(0).tolist())
            try:
                for slice_index, frame in zip(slice_indices, frames, strict=True):
                    array[slice_index] = frame
            except _READ_ERRORS as error:
                raise InputError(format_damaged_file_error(path)) from error
        return Scan(
            self.source,
            Volume(array, self.grid.index_to_lps),
            self.files,
            DicomStudyId(self.attributes.patient_id, self.attributes.study_uid),
            self.acquisition,
            tuple(
                DicomFrame(Path(path), None if index == _SINGLE_FRAME else index)
                for path, index in zip(self.paths, self.frame_indices.tolist(), strict=True)
            ),
        )


def create_series(stack: Stack, error: str | None, gap_error: str | None) -> DicomSeries:
    """Check a stack, and keep only what reading it needs.

    Args:
        stack: From `split_series`.
        error: A fault of the whole series, if one is known.
        gap_error: The error of a file in the same directory, which may be a missing slice.

    Returns:
        The series, which records a fault in place of raising it.
    """
    first, grid = stack.attributes[0], None
    source = _format_source(first, stack.paths[0])
    try:
        if error is None:
            _check_image_kind(first, source)
            unchecked_grid = build_grid(stack)
            check_grid(unchecked_grid, source)
            grid = unchecked_grid
    except StackGeometryError as geometry_error:
        has_known_gap = gap_error and isinstance(geometry_error, UnevenSlicesError)
        cause = f"has missing slices, and {gap_error}" if has_known_gap else geometry_error
        error = f"{source} {cause}"
    except InputError as input_error:
        error = str(input_error)
    timestamp = np.fmin.reduce(stack.values[:, TIMESTAMP])
    return DicomSeries(
        first,
        stack.paths,
        np.nan_to_num(stack.values[:, FRAME_INDEX], nan=_SINGLE_FRAME).astype(np.int32),
        None if np.isnan(timestamp) else float(timestamp),
        stack.is_dynamic,
        grid,
        error,
    )


def format_damaged_file_error(path: str) -> str:
    """Return the message for a DICOM file that cannot be read."""
    return f"{path} is truncated or damaged: copy or export it again."


def _check_image_kind(attributes: SharedAttributes, source: str) -> None:
    if (modality := attributes.acquisition.modality) != "MR":
        raise InputError(f"{source} has Modality={modality}: provide an MRI series.")
    if (sample_count := attributes.sample_count) != 1:
        raise InputError(
            f"{source} has SamplesPerPixel={sample_count}: provide the grey-scale series."
        )


def _format_source(attributes: SharedAttributes, path: str) -> str:
    return f"the series '{attributes.acquisition.description}' at {path}"
