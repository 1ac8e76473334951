"""Reading a DICOM Segmentation: binary, fractional or label map."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from mpunet.analysis.label_mapping import StoredSegment
from mpunet.analysis.label_origin import ALGORITHM_NAME_TAG, ALGORITHM_TYPE_TAG, parse_origin_tags
from mpunet.imaging.study import DicomStudyId, check_file_size, check_grid
from mpunet.imaging.volume import Grid
from mpunet.io.dicom.colors import convert_cielab_to_rgb
from mpunet.io.dicom.files import read_dataset
from mpunet.io.dicom.planes import Plane, get_frame_value, read_plane
from mpunet.io.label_file import LabelFile
from mpunet.utils.errors import InputError

_READ_ERRORS = (
    *(OSError, EOFError, struct.error, AttributeError, LookupError, TypeError, ValueError),
    RuntimeError,  # pydicom has no decoder for the transfer syntax
)
_POSITION_TOLERANCE_MM = 0.05
_MAX_SLICE_OFFSET_FRACTION = 0.1
_ORIENTATION_TOLERANCE = 1e-3


def read_dicom_seg(path: Path, scan_grid: Grid | None = None) -> LabelFile:
    """Read the segments of a Segmentation, whose frames may be in any order, or omitted if empty.

    Args:
        path: The file.
        scan_grid: The grid of the segmented scan, whose slice spacing the file may not state.

    Returns:
        The segments, on a grid from the first to the last frame.

    Raises:
        InputError: The file is not a Segmentation, is damaged or too large, or is not a stack.
    """
    try:
        dataset = read_dataset(path)
        if (modality := dataset.get("Modality")) != "SEG":
            cause = f"has Modality={modality}" if modality else "is not a label file"
            raise InputError(
                f"{path} {cause}: provide a NIfTI, NRRD or MetaImage label map, "
                "a .seg.nrrd file or a DICOM Segmentation."
            )
        return _parse_segmentation(dataset, scan_grid, path)
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is truncated, damaged or compressed in an unsupported way: "
            "copy it again, or export it uncompressed."
        ) from error


def _parse_segmentation(dataset: Dataset, scan_grid: Grid | None, path: Path) -> LabelFile:
    frame_count = len(dataset.PerFrameFunctionalGroupsSequence)
    check_file_size(frame_count * dataset.Rows * dataset.Columns, 1, str(path))
    planes = [read_plane(dataset, index) for index in range(frame_count)]
    grid, slice_indices = _build_grid(dataset, planes, scan_grid, path)
    frames = dataset.pixel_array.reshape(frame_count, *grid.shape[1:])
    is_label_map = dataset.SegmentationType == "LABELMAP"
    threshold = (dataset.get("MaximumFractionalValue") or 1) / 2
    frame_numbers = [
        get_frame_value(dataset, index, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        for index in range(frame_count)
    ]

    def create_segment(item: Dataset) -> StoredSegment:
        number = item.SegmentNumber

        def read_mask() -> NDArray[np.bool_]:
            mask = np.zeros(grid.shape, bool)
            for frame, frame_number, index in zip(
                frames, frame_numbers, slice_indices, strict=True
            ):
                if is_label_map:
                    mask[index] |= frame == number
                elif frame_number == number:
                    mask[index] |= frame > threshold
            return mask

        cielab = item.get("RecommendedDisplayCIELabValue")
        color = convert_cielab_to_rgb(cielab) if cielab else StoredSegment.color
        name = str(item.get("SegmentLabel") or f"Segment {number}")
        return StoredSegment(name, read_mask, tags=_read_tags(item), color=color)

    # In a label map, number 0 describes the background.
    segments = tuple(create_segment(item) for item in dataset.SegmentSequence if item.SegmentNumber)
    study_id = DicomStudyId(str(dataset.get("PatientID", "")), str(dataset.get("StudyInstanceUID")))
    return LabelFile(grid, segments=segments, dicom_study_id=study_id)


def _read_tags(item: Dataset) -> dict[str, str]:
    tags = {
        ALGORITHM_TYPE_TAG: str(item.get("SegmentAlgorithmType", "")),
        ALGORITHM_NAME_TAG: str(item.get("SegmentAlgorithmName", "")),
    }
    for algorithm in item.get("SegmentationAlgorithmIdentificationSequence") or []:
        tags |= parse_origin_tags(str(algorithm.get("AlgorithmParameters", "")))
    return tags


def _build_grid(
    dataset: Dataset, planes: Sequence[Plane], scan_grid: Grid | None, path: Path
) -> tuple[Grid, list[int]]:
    """Return the grid of the frames, and each frame's slice index in it."""
    normal, positions = planes[0].normal, np.array([plane.position for plane in planes])
    offsets_mm = positions @ normal - (positions @ normal).min()
    spacing_mm = _choose_slice_spacing(dataset, offsets_mm, normal, scan_grid)
    indices = np.rint(offsets_mm / spacing_mm).astype(int)
    first, last = planes[offsets_mm.argmin()], planes[offsets_mm.argmax()]
    step = (
        (last.position - first.position) / indices.max() if indices.any() else normal * spacing_mm
    )
    deviations_mm = np.linalg.norm(first.position + np.outer(indices, step) - positions, axis=1)
    if (
        deviations_mm.max() > _MAX_SLICE_OFFSET_FRACTION * spacing_mm
        or np.ptp([plane.orientation for plane in planes], axis=0).max() > _ORIENTATION_TOLERANCE
    ):
        raise InputError(
            f"{path} has frames that are not parallel and evenly spaced: save it as .seg.nrrd."
        )
    shape = (int(indices.max()) + 1, dataset.Rows, dataset.Columns)
    grid = Grid(shape, first.build_index_to_lps(step))
    check_grid(grid, str(path))
    return grid, indices.tolist()


def _choose_slice_spacing(
    dataset: Dataset, offsets_mm: NDArray[np.float64], normal: NDArray[Any], scan_grid: Grid | None
) -> float:
    """Choose among the stated spacings, since the gaps show only a multiple of the true one."""

    def read_spacing(keyword: str) -> float:
        return abs(float(get_frame_value(dataset, 0, "PixelMeasuresSequence", keyword) or 0))

    gaps_mm = np.diff(np.sort(offsets_mm))
    gaps_mm = gaps_mm[gaps_mm > _POSITION_TOLERANCE_MM]
    scan_mm = float(np.abs(normal @ scan_grid.index_to_lps[:3, :3]).max()) if scan_grid else 0.0
    # Some scanners state the gap between slices as their spacing, so the larger one is preferred.
    candidates = sorted([read_spacing("SpacingBetweenSlices"), scan_mm], reverse=True)
    for spacing_mm in filter(None, [*candidates, read_spacing("SliceThickness")]):
        steps = gaps_mm / spacing_mm
        if np.all(np.abs(steps - np.maximum(np.rint(steps), 1)) < _MAX_SLICE_OFFSET_FRACTION):
            # A stated spacing may be rounded, and its error would add up along the stack.
            return float(gaps_mm.sum() / np.rint(steps).sum()) if steps.size else spacing_mm
    return float(gaps_mm.min())
