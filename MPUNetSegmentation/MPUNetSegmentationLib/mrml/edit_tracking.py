"""Marking edited results as semi-automatic, for Slicer's own DICOM export and for saved files."""

import functools
from typing import Any

import slicer
import vtk

from mpunet.analysis.label_mapping import LABEL_TAG
from mpunet.analysis.label_origin import (
    ALGORITHM_NAME_TAG,
    ALGORITHM_TYPE_TAG,
    DIGEST_TAG,
    get_algorithm_type,
)
from mpunet.models.terminology import ALGORITHM_NAME
from mpunet.utils.errors import InputError
from MPUNetSegmentationLib.mrml import segment_labels
from MPUNetSegmentationLib.mrml.loaded_labels import SEGMENTATION_CLASS, find_metadata

_EDITED_TYPE = get_algorithm_type("edited")


def start_edit_tracking() -> None:
    """Observe all present and future segmentations. Further calls do nothing."""
    _observe_scene(slicer.mrmlScene)


def count_segment_as(node: Any, segment_id: str, value: int) -> None:
    """Make a segment of the result `node` count as the label `value`, or with 0 as none."""
    node.GetSegmentation().GetSegment(segment_id).SetTag(LABEL_TAG, str(value))
    _mark_if_edited(node, None)


@functools.cache
def _observe_scene(scene: Any) -> None:
    scene.AddObserver(scene.NodeAddedEvent, _on_node_added)
    for node in slicer.util.getNodesByClass(SEGMENTATION_CLASS):
        _on_node_added(scene, None, node)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _on_node_added(caller: Any, event: Any, node: Any) -> None:
    if node.IsA(SEGMENTATION_CLASS):
        node.AddObserver(slicer.vtkSegmentation.SourceRepresentationModified, _mark_if_edited)
        node.AddObserver(slicer.vtkSegmentation.SegmentRemoved, _mark_if_edited)


def _mark_if_edited(node: Any, event: Any) -> None:
    scene = node.GetScene()
    if not scene or scene.IsImporting() or scene.IsClosing():
        return
    unmarked_segments = [
        segment
        for segment in segment_labels.list_segments(node)
        if segment.tags.get(ALGORITHM_NAME_TAG) == ALGORITHM_NAME
        and (
            segment.tags.get(ALGORITHM_TYPE_TAG) != _EDITED_TYPE
            or segment.tags.get(DIGEST_TAG) == "unknown"
        )
    ]
    if not unmarked_segments:
        return
    try:
        metadata = find_metadata(node)
        origin = segment_labels.read_labels(node, metadata).origin if metadata else "edited"
    except InputError:  # no result of ours is ambiguous
        origin = "edited"
    if origin != "automatic":
        for stored_segment in unmarked_segments:
            segment = node.GetSegmentation().GetSegment(stored_segment.id)
            segment.SetTag(ALGORITHM_TYPE_TAG, _EDITED_TYPE)
            if origin == "unknown":
                segment.SetTag(DIGEST_TAG, "edited")
