"""The content of a label file, before its values or segments are mapped to a model's labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from mpunet.analysis.label_mapping import StoredSegment
from mpunet.imaging.study import DicomStudyId
from mpunet.imaging.volume import Grid


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A label map, a Slicer segmentation or a DICOM Segmentation.

    Attributes:
        grid: The file's own geometry.
        array: A label map's voxels; None if the file has `segments`.
        segments: The named segments, whose masks lie on `grid`.
        tags: The file's origin tags, if it stores them outside its segments.
        dicom_study_id: The study of a DICOM Segmentation.
    """

    grid: Grid
    array: NDArray[Any] | None = None
    segments: tuple[StoredSegment, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    dicom_study_id: DicomStudyId | None = None
