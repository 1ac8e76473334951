"""Reading a segmentation node as a model's labels, by the same rules as a saved .seg.nrrd file."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from vtk.util.numpy_support import vtk_to_numpy

from mpunet.analysis import label_mapping, label_origin
from mpunet.analysis.label_mapping import LABEL_TAG, TERMINOLOGY_TAG, LabelConvention, StoredSegment
from mpunet.analysis.labelled_case import ExtraSegment, LabelOrigin
from mpunet.imaging.volume import Volume, convert_ras_lps
from mpunet.models.config import Label
from mpunet.models.terminology import get_segment_id
from mpunet.utils.errors import InputError
from mpunet.worker.metadata import ResultMetadata
from MPUNetSegmentationLib.mrml.geometry import compute_ijk_to_world
from MPUNetSegmentationLib.mrml.result_attributes import METADATA_ATTRIBUTE, SOURCE_ROLE
from MPUNetSegmentationLib.mrml.volume_nodes import compute_parent_to_world_lps

_TAG_NAMES = (
    LABEL_TAG,
    TERMINOLOGY_TAG,
    label_origin.DIGEST_TAG,
    label_origin.MODEL_TAG,
    label_origin.ALGORITHM_TYPE_TAG,
    label_origin.ALGORITHM_NAME_TAG,
)


@dataclass(frozen=True)
class NodeLabels:
    """The labels of a segmentation node at one time.

    Attributes:
        labels: The model's label values, cropped, in world coordinates.
        overlap_error: Set if labels overlap that no rule ranks. The later segment has then won.
    """

    labels: Volume
    origin: LabelOrigin
    overlap_error: InputError | None


def get_tags(segment: Any) -> dict[str, str]:
    """Return those tags of a vtkSegment that concern its label and its origin."""
    value = vtk.reference("")
    return {name: str(value) for name in _TAG_NAMES if segment.GetTag(name, value)}


def list_segments(node: Any) -> list[StoredSegment]:
    """Describe the segments of `node`. Their masks, each on its own crop, are read on demand."""
    segmentation, segments = node.GetSegmentation(), []
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        red, green, blue = (round(255 * channel) for channel in segment.GetColor())
        read_mask = functools.partial(_read_mask, node, segment_id, None)
        color, tags = (red, green, blue), get_tags(segment)
        segments.append(StoredSegment(segment.GetName(), read_mask, segment_id, tags, color))
    return segments


def match_segments(node: Any, metadata: ResultMetadata) -> dict[StoredSegment, int | None]:
    """Find the label that each segment counts as.

    Args:
        node: A vtkMRMLSegmentationNode.
        metadata: Names the labels.

    Returns:
        The label value, else 0 or None, of each segment but the copies of regions.

    Raises:
        InputError: The segments mix regions and labels.
    """
    segments = list_segments(node)
    if node.GetAttribute(METADATA_ATTRIBUTE):
        # In a result the ids are ours, even if the user has changed every name and code.
        codes = {get_segment_id(s): {TERMINOLOGY_TAG: s.terminology} for s in metadata.segments}
        segments = [
            dataclasses.replace(s, tags={**s.tags, **codes.get(s.id, {})}) for s in segments
        ]
    return label_mapping.match_segments(segments, _get_convention(metadata), _quote_name(node))


def list_added_segments(node: Any, metadata: ResultMetadata) -> dict[StoredSegment, int | None]:
    """Return those items of `match_segments` whose label is for the user to choose."""
    return {
        segment: value
        for segment, value in match_segments(node, metadata).items()
        if not value or LABEL_TAG in segment.tags
    }


def read_labels(node: Any, metadata: ResultMetadata) -> NodeLabels:
    """Merge the segments that count as labels.

    Args:
        node: A vtkMRMLSegmentationNode.
        metadata: Names the labels.

    Returns:
        The label map, and whether it is still the model's output.

    Raises:
        InputError: As `match_segments`.
    """
    matches = {s: value for s, value in match_segments(node, metadata).items() if value}
    image = _generate_merged_image(node, [segment.id for segment in matches], None)
    merged = _to_volume(image)
    # Segments of one layer cannot overlap, so the merged image has the whole of each.
    can_overlap = node.GetSegmentation().GetNumberOfLayers() > 1 and not image.IsEmpty()
    located: dict[StoredSegment, int | None] = {}
    tags: dict[str, str] = {}
    for number, (segment, value) in enumerate(matches.items(), 1):
        mask = _read_mask(node, segment.id, image) if can_overlap else merged.array == number
        located[dataclasses.replace(segment, read_mask=mask.view)] = value
        tags |= segment.tags
    convention, overlap_error = _get_convention(metadata), None
    try:
        array = label_mapping.merge_segments(
            located, merged.array.shape, convention, _quote_name(node)
        )
    except InputError as error:
        array, overlap_error = np.array([0, *matches.values()], np.uint8)[merged.array], error
    labels = Volume(array, merged.index_to_lps)
    origin = label_origin.infer_label_origin(labels, tags, metadata.model_id)
    return NodeLabels(_transform_to_world(node, labels), origin, overlap_error)


def read_segment(node: Any, segment: StoredSegment) -> ExtraSegment:
    """Return `segment` of `node` as a structure of its own, in world coordinates."""
    mask = merge_segments(node, [segment.id])
    label = Label(1, segment.name, segment.color, segment.tags.get(TERMINOLOGY_TAG, ""))
    return ExtraSegment(
        label, _transform_to_world(node, Volume(mask.array != 0, mask.index_to_lps))
    )


def read_extra_segments(node: Any, metadata: ResultMetadata) -> Iterator[ExtraSegment]:
    """Yield the user's segments that count as no label, unless they are empty."""
    for segment, value in match_segments(node, metadata).items():
        if not value and (extra := read_segment(node, segment)).mask.array.any():
            yield extra


def read_foreground(node: Any) -> Volume:
    """Return the mask of all segments of `node`, cropped, in world coordinates."""
    merged = merge_segments(node, node.GetSegmentation().GetSegmentIDs())
    return _transform_to_world(node, Volume(np.uint8(merged.array != 0), merged.index_to_lps))


def merge_segments(node: Any, segment_ids: Sequence[str]) -> Volume:
    """Number segments from 1 in one cropped volume, without the parent transforms of `node`."""
    return _to_volume(_generate_merged_image(node, segment_ids, None))


def _get_convention(metadata: ResultMetadata) -> LabelConvention:
    return LabelConvention(metadata.segments, metadata.regions)


def _quote_name(node: Any) -> str:
    return f"'{node.GetName()}'"


def _read_mask(node: Any, segment_id: str, geometry: Any) -> NDArray[np.bool_]:
    return np.asarray(_to_volume(_generate_merged_image(node, [segment_id], geometry)).array != 0)


def _generate_merged_image(node: Any, segment_ids: Sequence[str], geometry: Any) -> Any:
    image, existing_ids = slicer.vtkOrientedImageData(), vtk.vtkStringArray()
    for segment_id in filter(node.GetSegmentation().GetSegment, segment_ids):
        existing_ids.InsertNextValue(segment_id)
    if existing_ids.GetNumberOfValues():  # no ids would mean all segments
        node.CreateBinaryLabelmapRepresentation()
        extent_mode = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS
        node.GenerateMergedLabelmapForAllSegments(image, extent_mode, geometry, existing_ids)
    return image


def _to_volume(image: Any) -> Volume:
    if image.IsEmpty():
        return Volume(np.zeros((1, 1, 1), np.int16), np.eye(4))
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    matrix, crop_offset = vtk.vtkMatrix4x4(), np.eye(4)
    image.GetImageToWorldMatrix(matrix)
    crop_offset[:3, 3] = image.GetExtent()[::2]
    return Volume(array, convert_ras_lps(slicer.util.arrayFromVTKMatrix(matrix) @ crop_offset))


def _transform_to_world(node: Any, volume: Volume) -> Volume:
    source = node.GetNodeReference(SOURCE_ROLE)
    if (
        source
        and source.GetImageData()
        and source.GetTransformNodeID() == node.GetTransformNodeID()
    ):
        # The scan's own fit of a non-linear transform keeps the labels on the scan's voxels.
        return volume.apply_transform(compute_parent_to_world_lps(source))
    ijk_to_parent = convert_ras_lps(volume.index_to_lps)
    ijk_to_world = compute_ijk_to_world(node, ijk_to_parent, volume.array.shape[::-1])
    return Volume(volume.array, convert_ras_lps(ijk_to_world))
