"""Grouping DICOM files into studies and series by their identifiers, wherever they lie."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mpunet.io.dicom.headers import (
    FRAME_VALUE_COUNT,
    INSTANCE_HASH,
    FileHeader,
    SharedAttributes,
    read_file_header,
)
from mpunet.io.dicom.scans import DicomSeries, create_series, format_damaged_file_error
from mpunet.io.dicom.stacks import Stack, split_series
from mpunet.utils.errors import InputError

_SEGMENTATION_MODALITIES = ("SEG", "RTSTRUCT")


@dataclass(slots=True)
class _SeriesFrames:
    """The columns of a `Stack`, while they grow."""

    paths: list[str] = field(default_factory=list)
    attributes: list[SharedAttributes] = field(default_factory=list)
    values: "array[float]" = field(default_factory=lambda: array("d"))
    damaged_files: list[tuple[str, FileHeader]] = field(default_factory=list)


@dataclass(eq=False)
class DicomStudy:
    """The files of one study.

    Attributes:
        attributes: Those of its first file.
        segmentation_paths: Its Segmentations and RT Structure Sets.
    """

    attributes: SharedAttributes
    segmentation_paths: list[str] = field(default_factory=list)
    _frames_by_series: dict[object, _SeriesFrames] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        """Its intact images, copies included."""
        return [path for frames in self._frames_by_series.values() for path in frames.paths]

    def add_image(self, path: str, header: FileHeader) -> None:
        """Record the frames of the image at `path`."""
        first = header.frames[0].shared
        key = first.series_uid or (first.acquisition.series_number, first.acquisition.description)
        if (frames := self._frames_by_series.get(key)) is None:
            frames = self._frames_by_series[key] = _SeriesFrames()
        if header.is_damaged:
            frames.damaged_files.append((path, FileHeader(header.frames[:1], True)))
            return
        for frame in header.frames:
            frames.paths.append(path)
            frames.attributes.append(frame.shared)
            frames.values.extend(frame.values)

    def release_frames(self) -> None:
        """Free the memory that only `build_series` needs."""
        self._frames_by_series.clear()

    def build_series(self, gap_errors: dict[str, str], prefix: str = "") -> list[DicomSeries]:
        """Split the study's frames into stacks.

        Args:
            gap_errors: `DicomIndex.gap_errors`.
            prefix: Only files whose paths start with it count.

        Returns:
            The stacks, by the order of their series' first files.
        """
        return [
            series
            for frames in self._frames_by_series.values()
            for series in _build_series(frames, gap_errors, prefix)
        ]


@dataclass
class DicomIndex:
    """Reads each file's header once, and keeps about 500 bytes of it.

    Attributes:
        studies: In the order of their first files.
        file_errors: A message for each file that is too damaged to tell its series.
        gap_errors: The first such message by directory, to explain a missing slice there.
    """

    studies: dict[tuple[str, ...], DicomStudy] = field(default_factory=dict)
    file_errors: list[str] = field(default_factory=list)
    gap_errors: dict[str, str] = field(default_factory=dict)

    def add_file(self, path: str, scope: str = "") -> None:
        """Index a file, or ignore it if it is no DICOM image or segmentation.

        Args:
            path: Any file.
            scope: Separates studies that have no StudyInstanceUID.
        """
        try:
            header = read_file_header(path)
        except OSError as error:
            self._add_file_error(path, f"{path} cannot be read ({error.strerror}): check it.")
            return
        if header is None:
            return
        shared = header.frames[0].shared
        if header.is_damaged and not shared.series_uid:
            self._add_file_error(path, format_damaged_file_error(path))
        elif shared.is_image:
            self._get_study(shared, scope).add_image(path, header)
        elif shared.acquisition.modality in _SEGMENTATION_MODALITIES:
            self._get_study(shared, scope).segmentation_paths.append(path)

    def build_series(self) -> list[DicomSeries]:
        """Return the stacks of all studies."""
        studies = self.studies.values()
        return [series for study in studies for series in study.build_series(self.gap_errors)]

    def _get_study(self, shared: SharedAttributes, scope: str) -> DicomStudy:
        # Some anonymisers give every patient the same identifiers, so the name counts too.
        name = "".join(filter(str.isalnum, shared.patient_name.casefold()))
        key = shared.patient_id, name, shared.study_uid or f"{scope} {shared.study_date}"
        if (study := self.studies.get(key)) is None:
            study = self.studies[key] = DicomStudy(shared)
        return study

    def _add_file_error(self, path: str, message: str) -> None:
        self.file_errors.append(message)
        self.gap_errors.setdefault(os.path.dirname(path), message)  # noqa: PTH120


def index_files(paths: Iterable[Path | str]) -> DicomIndex:
    """Return the index of `paths`, which may be any files."""
    index = DicomIndex()
    for path in paths:
        index.add_file(str(path))
    return index


def find_series(paths: Iterable[Path]) -> list[DicomSeries]:
    """Group files into stacks.

    Args:
        paths: Any files. Those that are not DICOM images are skipped, and copies count once.

    Returns:
        The stacks, by the order of their series' first files.
    """
    return index_files(paths).build_series()


def find_series_of_file(path: Path) -> list[DicomSeries]:
    """Collect a file's series from the directory that contains it.

    Args:
        path: Any file.

    Returns:
        The stacks of that series; none if the file is not a DICOM image.

    Raises:
        InputError: The file is too damaged to tell its series.
    """
    index = index_files([path])
    if index.file_errors:
        raise InputError(index.file_errors[0])
    if not (own_series := index.build_series()):
        return []
    (study,) = index.studies.values()
    for sibling in sorted(path.parent.iterdir()):
        if sibling != path and sibling.is_file() and not sibling.name.startswith("."):
            index.add_file(str(sibling))
    series_uid = own_series[0].attributes.series_uid
    return [
        s for s in study.build_series(index.gap_errors) if s.attributes.series_uid == series_uid
    ]


def split_patient_name(attributes: SharedAttributes) -> frozenset[str]:
    """Return the components of PatientName; none if it only repeats PatientID."""
    if attributes.patient_name == attributes.patient_id:
        return frozenset()
    return frozenset(attributes.patient_name.replace("^", " ").replace("=", " ").split())


def _build_series(
    frames: _SeriesFrames, gap_errors: dict[str, str], prefix: str
) -> list[DicomSeries]:
    values = np.array(frames.values).reshape(-1, FRAME_VALUE_COUNT)
    indices = [index for index, path in enumerate(frames.paths) if path.startswith(prefix)]
    stack = Stack(frames.paths, frames.attributes, values).select_frames(indices)
    for path, header in frames.damaged_files:
        shared, frame_values = header.frames[0]
        has_intact_copy = frame_values[INSTANCE_HASH] in stack.values[:, INSTANCE_HASH]
        if path.startswith(prefix) and not has_intact_copy:
            stack = stack if indices else Stack([path], [shared], np.array([frame_values]))
            return [create_series(stack, format_damaged_file_error(path), None)]
    return [
        create_series(part, None, gap_errors.get(os.path.dirname(part.paths[0])))  # noqa: PTH120
        for part in split_series(stack)
    ]
