"""The series that an exported DICOM object refers to: its identity, and its slices' geometry."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from mpunet.imaging.study import DicomFrame, Scan
from mpunet.imaging.volume import Grid
from mpunet.io.dicom.datasets import create_dataset, derive_uid, format_long_string
from mpunet.io.dicom.files import read_dataset
from mpunet.io.dicom.planes import Plane, get_frame_value, read_plane
from mpunet.io.output_formats import create_missing_series_error
from mpunet.utils.errors import WarningRecord

_READ_ERRORS = (OSError, EOFError, struct.error, AttributeError, LookupError, TypeError, ValueError)
_SAME_POSITION_MM = 0.01
_MAX_CORNER_ERROR_VOXELS = 0.25

_DATE = r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"
_SHORT_STRING = r"[^\\]{1,16}"
# Attributes that must be present but may be empty, with the pattern of a valid value. Anonymisers
# remove them, or leave values such as "00000000" and hashes.
_TYPE_2_PATTERNS = {
    "PatientBirthDate": _DATE,
    "PatientSex": "[MFO]",
    "StudyDate": _DATE,
    "StudyTime": _TIME,
    "StudyID": _SHORT_STRING,
    "AccessionNumber": _SHORT_STRING,
    "ReferringPhysicianName": r"[^\\]{1,64}",
}


@dataclass(frozen=True, eq=False)
class SourceSlice:
    """One slice of a series.

    Attributes:
        sop_class_uid: Of its instance.
        sop_instance_uid: Of its instance.
        frame_number: From 1; None unless the instance has several frames.
        plane: Its own geometry, which may be rounded differently from its neighbours'.
    """

    sop_class_uid: str
    sop_instance_uid: str
    frame_number: int | None
    plane: Plane

    def create_reference(self, *, include_frame: bool = True) -> Dataset:
        """Return a sequence item that refers to this slice, or to its whole instance."""
        item = create_dataset(
            ReferencedSOPClassUID=self.sop_class_uid, ReferencedSOPInstanceUID=self.sop_instance_uid
        )
        if include_frame and self.frame_number:
            item.ReferencedFrameNumber = self.frame_number
        return item


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceSeries:
    """What SEG, RTSTRUCT and encapsulated PDF need of the scan that they belong to.

    Attributes:
        study: The patient's and the study's attributes, valid and complete.
        series_uid: SeriesInstanceUID.
        frame_of_reference_uid: FrameOfReferenceUID.
        grid: The scan's grid, with the axes of the files: (slice, row, column).
        slices: One for each slice of `grid`.
        slice_thickness_mm: As the files state it, else the distance between slices.
        warnings: Which identifiers had to be generated.
    """

    study: Dataset
    series_uid: str
    frame_of_reference_uid: str
    grid: Grid
    slices: tuple[SourceSlice, ...]
    slice_thickness_mm: float
    warnings: tuple[WarningRecord, ...] = ()

    def create_instance_references(self) -> list[Dataset]:
        """Return a sequence item for each distinct instance."""
        instances = {source.sop_instance_uid: source for source in self.slices}
        return [source.create_reference(include_frame=False) for source in instances.values()]


def read_source_series(scan: Scan) -> SourceSeries:
    """Read the headers of a scan's DICOM files.

    Args:
        scan: Its voxel order may differ from the files', and `files` may be in any order.

    Returns:
        The series.

    Raises:
        MissingSeriesError: `scan` is not from DICOM files, they can no longer be read, or it no
            longer has their geometry.
    """
    if not scan.dicom_study_id or not scan.files:
        raise create_missing_series_error(scan.source, "is not one")
    try:
        paths = dict.fromkeys([frame.path for frame in scan.dicom_frames] or scan.files)
        headers = {path: read_dataset(path, stop_before_pixels=True) for path in paths}
        frames = scan.dicom_frames or [
            DicomFrame(path, index)
            for path, header in headers.items()
            for index in range(int(header.get("NumberOfFrames") or 1))
        ]
        slices = _sort_slices([_read_slice(headers[f.path], f.frame_index or 0) for f in frames])
        first = headers[frames[0].path]
        grid = _match_grid(slices, (first.Rows, first.Columns), scan)
        return _describe_series(first, slices, grid)
    except _READ_ERRORS as error:
        raise create_missing_series_error(scan.source, "has missing or damaged files") from error


def copy_study_attributes(header: Dataset, study_uid: str) -> Dataset:
    """Copy the patient and study modules, emptying what is invalid.

    Args:
        header: Any instance of the study, or a part of one.
        study_uid: The StudyInstanceUID to set.

    Returns:
        The attributes. The patient's name and ID are copied even if invalid: archives match them.
    """
    study = create_dataset(
        StudyInstanceUID=study_uid,
        PatientName=_get_text(header, "PatientName"),
        PatientID=_get_text(header, "PatientID"),
    )
    for keyword, pattern in _TYPE_2_PATTERNS.items():
        text = _get_text(header, keyword)
        # Dates and times once had separators.
        repaired = {_DATE: re.sub(r"[-.]", "", text), _TIME: text.replace(":", "")}.get(
            pattern, text
        )
        setattr(study, keyword, repaired if re.fullmatch(pattern, repaired) else None)
    for keyword in ("IssuerOfPatientID", "StudyDescription"):
        if text := _get_text(header, keyword):
            setattr(study, keyword, format_long_string(text))
    if re.fullmatch(r"\d{3}[DWMY]", age := _get_text(header, "PatientAge")):
        study.PatientAge = age
    return study


def _get_text(header: Dataset, keyword: str) -> str:
    value: Any = header.get(keyword)
    if not value:
        return ""
    return "\\".join(map(str, value)) if header[keyword].VM > 1 else str(value).strip()


def _read_slice(header: Dataset, frame_index: int) -> SourceSlice:
    sop_class_uid = header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID
    instance_uid = header.get("SOPInstanceUID") or header.file_meta.MediaStorageSOPInstanceUID
    frame_number = frame_index + 1 if int(header.get("NumberOfFrames") or 1) > 1 else None
    return SourceSlice(sop_class_uid, instance_uid, frame_number, read_plane(header, frame_index))


def _sort_slices(slices: Sequence[SourceSlice]) -> tuple[SourceSlice, ...]:
    """Sort along the normal, keeping one frame of those at one position."""
    offsets_mm = np.array([source.plane.position for source in slices]) @ slices[0].plane.normal
    order = np.argsort(offsets_mm, kind="stable")
    is_distinct = np.diff(offsets_mm[order], prepend=-np.inf) > _SAME_POSITION_MM
    return tuple(slices[index] for index in order[is_distinct])


def _match_grid(slices: Sequence[SourceSlice], plane_shape: tuple[int, int], scan: Scan) -> Grid:
    """Return the scan's own grid in the axis order of `slices`, so that voxels are only copied."""
    first, scan_grid = slices[0].plane, scan.volume.grid
    step = (slices[-1].plane.position - first.position) / max(len(slices) - 1, 1)
    stated = Grid((len(slices), *plane_shape), first.build_index_to_lps(step))
    permutation = np.rint(stated.get_index_transform(scan_grid))
    grid = Grid(stated.shape, scan_grid.index_to_lps @ permutation)
    corners = grid.get_corners_in(scan_grid)
    if not (
        np.allclose(corners.min(axis=0), -0.5)
        and np.allclose(corners.max(axis=0) + 0.5, scan_grid.shape)
        and sorted(grid.shape) == sorted(scan_grid.shape)
        and np.abs(stated.get_corners_in(scan_grid) - corners).max() < _MAX_CORNER_ERROR_VOXELS
    ):
        raise create_missing_series_error(
            scan.source, "was moved, cropped or resampled after it was read from its files"
        )
    return grid


def _describe_series(header: Dataset, slices: tuple[SourceSlice, ...], grid: Grid) -> SourceSeries:
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    study_uid, series_uid, frame_of_reference_uid = (
        _get_text(header, keyword) or derive_uid(keyword, slices[0].sop_instance_uid)
        for keyword in keywords
    )
    warnings = tuple(
        WarningRecord(
            "missing_dicom_uid",
            f"The series has no {keyword}, so one was generated: "
            "another system may not link the export to the scan.",
            {"keyword": keyword},
        )
        for keyword in keywords
        if not _get_text(header, keyword)
    )
    thickness_mm = float(get_frame_value(header, 0, "PixelMeasuresSequence", "SliceThickness") or 0)
    return SourceSeries(
        study=copy_study_attributes(header, study_uid),
        series_uid=series_uid,
        frame_of_reference_uid=frame_of_reference_uid,
        grid=grid,
        slices=slices,
        slice_thickness_mm=thickness_mm if thickness_mm > 0 else float(grid.spacing_mm[0]),
        warnings=warnings,
    )
