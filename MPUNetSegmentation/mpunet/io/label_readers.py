"""Reading saved, perhaps corrected, labels in a model's convention."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpunet.analysis.label_mapping import (
    TERMINOLOGY_TAG,
    Assignments,
    StoredSegment,
    build_label_convention,
    describe_labels,
    map_label_values,
    match_segments,
    merge_segments,
    normalize_name,
    select_segments,
)
from mpunet.analysis.label_origin import infer_label_origin, parse_origin_tags
from mpunet.analysis.labelled_case import ExtraSegment, LabelOrigin
from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import Scan, Study, check_same_dicom_study, match_label_geometry
from mpunet.imaging.volume import Grid, Volume, expand_box, get_bounding_box
from mpunet.io.formats import get_image_suffix
from mpunet.io.label_file import LabelFile
from mpunet.io.ownership import compute_model_id
from mpunet.io.readers import read_channels, read_header, read_volume
from mpunet.io.seg_nrrd import parse_seg_nrrd_segments
from mpunet.models.config import Label, Task
from mpunet.models.registry import Model
from mpunet.models.sequences import get_supported_task
from mpunet.utils.errors import InputError, WarningRecord

_MAX_OUTSIDE_FRACTION = 0.01
_MAX_SAMPLED_VOXELS = 100_000
_LATTICE_TOLERANCE_VOXELS = 0.05


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedLabels:
    """A label file's content, in the terms of `LabelledCase`.

    Attributes:
        reference: The key of the sequence that the labels were drawn on.
        labels: uint8 values of `segments`, on that sequence's whole grid.
        segments: The model's labels, or its undivided label alone.
        origin: Whether the labels are the model's unchanged output.
        extra_segments: The file's other segments, except empty ones.
        warnings: What the user should check.
    """

    reference: str
    labels: Volume
    segments: tuple[Label, ...]
    origin: LabelOrigin
    extra_segments: tuple[ExtraSegment, ...]
    warnings: tuple[WarningRecord, ...]


def read_label_file(path: Path, scan: Scan | None = None) -> LabelFile:
    """Read a label map, a .seg.nrrd file or a DICOM Segmentation as it is stored.

    Args:
        path: The file; any suffix but an image format's is taken for DICOM.
        scan: The labelled scan, if known. It gives the slice spacing of a DICOM Segmentation
            that omits both that and its empty frames.

    Returns:
        The content.

    Raises:
        InputError: The file is missing, damaged or of another kind.
    """
    if path.is_file() and not get_image_suffix(path):
        from mpunet.io.dicom.seg_reader import read_dicom_seg

        return read_dicom_seg(path, scan.volume.grid if scan else None)
    header = read_header(path)
    if "Segment0_ID" in header.metadata or "Segment0_Name" in header.metadata:
        layers = [layer.array for layer in read_channels(path)]
        return LabelFile(
            header.grid, segments=parse_seg_nrrd_segments(header.metadata, layers, path)
        )
    tags = parse_origin_tags(" ".join(header.metadata.values()))
    return LabelFile(header.grid, read_volume(path).array, tags=tags)


def read_labels(
    path: Path,
    model: Model,
    study: Study,
    *,
    count_as: Assignments | None = None,
    any_examination: bool = False,
) -> SavedLabels:
    """Read a study's labels.

    Args:
        path: A label map, a .seg.nrrd file or a DICOM Segmentation, on any grid.
        model: A label map must have its label values, and segments its label names.
        study: The scans that the labels belong to.
        count_as: The label that a value or a segment counts as, where that is not the model's own.
        any_examination: Allow a DICOM Segmentation of another patient or examination.

    Returns:
        The labels.

    Raises:
        InputError: The file is unreadable, has an undeclared value or no segment of the model,
            or does not belong to `study`.
    """
    config = model.config
    convention = build_label_convention(config, count_as)
    file = read_label_file(path, study[_list_reference_candidates(study, config.task)[0]])
    _check_assignments(file, count_as or {}, path)
    reference = choose_label_reference(file.grid, study, config.task)
    scan = study[reference]
    if not any_examination:
        check_same_dicom_study(
            [(scan.source, scan.dicom_study_id), (str(path), file.dicom_study_id)]
        )

    matches = match_segments(file.segments, convention, str(path))
    if file.array is None:
        array = merge_segments(matches, file.grid.shape, convention, str(path))
        values = {value for value in matches.values() if value}
    else:
        remedy = "say what it is with --count-as {value}=LABEL, or --count-as {value}=none."
        array = map_label_values(file.array, convention.values, str(path), remedy)
        values = set(np.unique(array[array != 0]).tolist())
    labels = match_label_geometry(Volume(array, file.grid.index_to_lps), scan)
    extra_segments = {
        segment: extra
        for segment, value in matches.items()
        if not value and (extra := _create_extra_segment(segment, labels.grid))
    }
    unmatched_names = [segment.name for segment in extra_segments if matches[segment] is None]
    if unmatched_names and not values:
        raise InputError(
            f"{path} has no segment named as one of the labels {describe_labels(convention.labels)}"
            f": rename '{unmatched_names[0]}', or use --count-as \"{unmatched_names[0]}=LABEL\"."
        )
    segments = (
        select_segments(values, convention, str(path)) or get_supported_task(study, config).labels
    )
    tags = dict(file.tags)
    for segment, value in matches.items():
        tags |= segment.tags if value else {}
    origin = infer_label_origin(labels, tags, compute_model_id(model))
    warnings = [_create_uncounted_warning(name) for name in unmatched_names]
    if file.array is not None and origin == "unknown" and not count_as:
        warnings += _check_binary_mask(values, segments)
    return SavedLabels(
        reference=reference,
        labels=resample_to_scan(labels, scan, str(path)),
        segments=segments,
        origin=origin,
        extra_segments=tuple(extra_segments.values()),
        warnings=tuple(warnings),
    )


def choose_label_reference(grid: Grid, study: Study, task: Task) -> str:
    """Return the key of the scan that labels on `grid` were drawn on, else the usual reference."""
    candidates = _list_reference_candidates(study, task)
    return next((key for key in candidates if shares_lattice(grid, study[key])), candidates[0])


def shares_lattice(grid: Grid, scan: Scan) -> bool:
    """Return whether `grid` is the scan's, apart from the axis order and the extent."""
    matrix = grid.get_index_transform(scan.volume.grid)
    is_integer = np.abs(matrix - np.rint(matrix)).max() < _LATTICE_TOLERANCE_VOXELS
    return bool(is_integer and np.abs(np.rint(matrix[:3, :3])).sum() == 3)


def resample_to_scan(labels: Volume, scan: Scan, source: str) -> Volume:
    """Bring labels onto a scan's whole grid.

    Args:
        labels: uint8 values on any grid in the scan's space.
        scan: The scan.
        source: Names the labels in messages.

    Returns:
        The labels.

    Raises:
        InputError: More than 1% of them lie outside the scan.
    """
    grid = scan.volume.grid
    if not labels.array.any():
        return Volume(np.zeros(grid.shape, np.uint8), grid.index_to_lps)
    labels = _crop_with_border(labels)
    flat_indices = np.flatnonzero(labels.array)
    sample = flat_indices[:: len(flat_indices) // _MAX_SAMPLED_VOXELS + 1]
    points = labels.grid.to_lps(np.transpose(np.unravel_index(sample, labels.array.shape)))
    size = np.array(grid.shape)
    is_outside = np.any(np.abs(grid.to_index(points) - (size - 1) / 2) > size / 2, axis=1)
    if (outside_fraction := is_outside.mean()) > _MAX_OUTSIDE_FRACTION:
        raise InputError(
            f"{outside_fraction:.0%} of the labels in {source} lie outside {scan.source}: "
            "provide the labels of this study, with its geometry in their header."
        )
    array, box = np.zeros(grid.shape, np.uint8), grid.get_box_around(labels.grid)
    if array[box].size:
        array[box] = resample_labels(labels, grid.crop_to_box(box))
    return Volume(array, grid.index_to_lps)


def _list_reference_candidates(study: Study, task: Task) -> list[str]:
    """Return the keys that the pipeline may choose as the reference, in its order of preference."""
    keys = [s.key for s in task.sequences if s.key in study and not s.optional] or list(study)
    return sorted(
        keys, key=lambda k: (k != task.reference, round(study[k].volume.grid.voxel_ml, 7))
    )


def _check_assignments(file: LabelFile, count_as: Assignments, path: Path) -> None:
    names = {normalize_name(segment.name) for segment in file.segments}
    for source in map(str, count_as):
        if file.array is not None and not source.strip().isdecimal():
            raise InputError(
                f"{path} is a label map without segment names: assign a value, not '{source}'."
            )
        if file.array is None and normalize_name(source) not in names:
            raise InputError(
                f"{path} has no segment '{source}': "
                f"assign one of {', '.join(repr(segment.name) for segment in file.segments)}."
            )


def _crop_with_border(volume: Volume) -> Volume:
    """Crop to the foreground and one voxel around it, which interpolation needs."""
    return volume.crop_to_box(
        expand_box(get_bounding_box(volume.array != 0), 1, volume.array.shape)
    )


def _create_extra_segment(segment: StoredSegment, grid: Grid) -> ExtraSegment | None:
    mask = segment.read_mask()
    if not mask.any():
        return None
    cropped = _crop_with_border(Volume(mask, grid.index_to_lps))
    label = Label(1, segment.name, segment.color, segment.tags.get(TERMINOLOGY_TAG, ""))
    return ExtraSegment(label, Volume(cropped.array.copy(), cropped.index_to_lps))


def _create_uncounted_warning(name: str) -> WarningRecord:
    message = (
        f"The segment '{name}' is not one of the model's labels, so it is in none of their "
        f'volumes. To include it, use --count-as "{name}=LABEL".'
    )
    return WarningRecord("uncounted_segment", message, {"segment": name})


def _check_binary_mask(values: set[int], segments: tuple[Label, ...]) -> list[WarningRecord]:
    if values != {1} or len(segments) == 1:
        return []
    name = next(label.name for label in segments if label.value == 1)
    message = (
        f"The label map contains only the value 1, which is '{name}' in this model. "
        "If it is a mask of something else, use --count-as 1=LABEL."
    )
    return [WarningRecord("binary_label_map", message, {"label": name})]
