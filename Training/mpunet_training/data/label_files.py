"""Reading ground truth: label maps by declared value, segmentations by segment name."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpunet.analysis.label_mapping import (
    LabelConvention,
    is_derived_segment,
    map_label_values,
    match_segments,
    merge_segments,
)
from mpunet.imaging.study import Scan, Study, match_label_geometry
from mpunet.imaging.volume import Transform, Volume
from mpunet.io.formats import NIFTI_SUFFIXES, get_image_suffix
from mpunet.io.label_file import LabelFile
from mpunet.io.label_readers import choose_label_reference, read_label_file
from mpunet.models.config import Label, Task
from mpunet.utils.errors import InputError
from mpunet_training.data.brats import CAVITY_VALUE, is_brats_2023_or_later
from mpunet_training.data.cases import LabelledCase


def read_segment_names(path: Path) -> list[str]:
    """Return the names of the segments in `path` that are not derived; none for a label map."""
    if get_image_suffix(path) in NIFTI_SUFFIXES:
        return []
    segments = read_label_file(path).segments
    return [
        segment.name
        for segment in segments
        if not is_derived_segment(segment.id, segment.name, segment.tags)
    ]


def read_ground_truth(case: LabelledCase, scan: Scan | None = None) -> Volume:
    """Read a case's label file.

    Args:
        case: Locates the file and maps its values or segments.
        scan: The case's reference scan, which resolves an ambiguous or incomplete geometry.

    Returns:
        The model's label values, on the file's own grid.

    Raises:
        InputError: The file is unreadable or of another DICOM study, a value or segment is
            undeclared, or segments overlap.
    """
    file = read_label_file(Path(case.labels), scan)
    if scan and len({scan.dicom_study_id, file.dicom_study_id} - {None}) > 1:
        raise InputError(
            f"{case.labels} is of another DICOM study than {scan.source}: provide its own labels."
        )
    array = (
        _merge_named_segments(file, case) if file.array is None else _map_values(file.array, case)
    )
    labels = Volume(array, file.grid.index_to_lps)
    return match_label_geometry(labels, scan) if scan else labels


def align_ground_truth(
    ground_truth: Volume, scans: Study, transforms: Mapping[str, Transform], task: Task
) -> Volume:
    """Move labels that were drawn on another sequence as the registration has moved that one.

    Args:
        ground_truth: From `read_ground_truth`.
        scans: The case's scans as they were read.
        transforms: For each sequence, from its space to the reference's.
        task: Its reference is assumed, unless the labels lie on another sequence's lattice alone.

    Returns:
        The labels in the reference's space.
    """
    key = choose_label_reference(ground_truth.grid, scans, task)
    return ground_truth.apply_transform(transforms[key]) if key in transforms else ground_truth


def _map_values(array: NDArray[np.generic], case: LabelledCase) -> NDArray[np.uint8]:
    mapping = case.mapping
    values = {int(source): value for source, value in mapping.values.items()}
    for source, value in mapping.alternative_values.items():
        if not np.isin(array, [key for key in values if values[key] == value]).any():
            values[int(source)] = value
    remedy = "correct the labels, or in a description give {value} a label or list it under "
    remedy += "ignored_values."
    may_be_2024 = is_brats_2023_or_later(case) or str(CAVITY_VALUE) in mapping.alternative_values
    if may_be_2024 and CAVITY_VALUE not in values:
        remedy += f" In BraTS 2024, {CAVITY_VALUE} is the resection cavity."
    return map_label_values(array, values, case.labels, remedy)


def _merge_named_segments(file: LabelFile, case: LabelledCase) -> NDArray[np.uint8]:
    mapping = case.mapping
    labels = tuple(Label(int(value), name, (0, 0, 0)) for value, name in mapping.titles.items())
    convention = LabelConvention(labels, mapping.regions, names=mapping.names)
    matches = match_segments(file.segments, convention, case.labels)
    for segment, value in matches.items():
        if value is None:
            raise InputError(
                f"{case.labels} has the segment '{segment.name}', which is no label of this data "
                "set: rename it, or list it under aliases or ignored_segments in a description."
            )
    return merge_segments(matches, file.grid.shape, convention, case.labels)
