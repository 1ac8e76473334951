"""Showing a result in Slicer's slice views and in the Segment Editor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from mpunet.analysis.measurements import Diameter, Point
from mpunet.imaging.volume import RAS_TO_LPS
from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.mrml.geometry import get_transform_between
from MPUNetSegmentationLib.mrml.result_attributes import (
    METADATA_ATTRIBUTE,
    SOURCE_ROLE,
    UNCERTAINTY_ROLE,
)
from MPUNetSegmentationLib.mrml.segment_labels import merge_segments

_UNCERTAINTY_OPACITY = 0.5
_MAX_SAMPLED_VOXELS = 20_000
_MAX_IN_PLANE_COSINE = 0.05  # between a diameter and the normal of a view that can show it


def hide_other_results(node: Any) -> None:
    """Make the result `node` visible, and all other results invisible."""
    with slicer.util.RenderBlocker():
        for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if other is node or other.GetAttribute(METADATA_ATTRIBUTE):
                other.SetDisplayVisibility(other is node)


def fit_views(node: Any, slice_logics: Sequence[Any]) -> Coroutine[None]:
    """Turn views to the slices of the reference of the result `node`, and fit them to it."""
    for logic in slice_logics:
        if source := node.GetNodeReference(SOURCE_ROLE):
            slice_node = logic.GetSliceNode()
            with slicer.util.NodeModify(slice_node):
                slice_node.RotateToVolumePlane(source)
                logic.FitSliceToVolume(source, *slice_node.GetDimensions()[:2])
                slice_node.SetXYZOrigin(0, 0, 0)
            yield 0


def set_layers(composite_node: Any, node: Any, volume_node: Any) -> None:
    """Show `volume_node`, an aligned sequence of the result `node`, in one slice view."""
    source = node.GetNodeReference(SOURCE_ROLE)
    # The Segment Editor replaces the background of a view in which its source volume is no layer.
    foreground = node.GetNodeReference(UNCERTAINTY_ROLE) if volume_node is source else source
    is_uncertainty = foreground and foreground is not source
    with slicer.util.NodeModify(composite_node):
        composite_node.SetBackgroundVolumeID(volume_node.GetID())
        composite_node.SetForegroundVolumeID(foreground.GetID() if foreground else None)
        composite_node.SetForegroundOpacity(_UNCERTAINTY_OPACITY if is_uncertainty else 0)
        composite_node.SetLabelVolumeID(None)


def jump_to_point(point_lps: Point, diameters_lps: Sequence[Diameter] = ()) -> Coroutine[None]:
    """Move each slice view in turn to a position, and pan it if that would be out of sight.

    Args:
        point_lps: In world coordinates.
        diameters_lps: A view that is parallel to any of these moves to the first such one instead.
    """
    for slice_node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        normal = (RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(slice_node.GetSliceToRAS()))[:3, 2]
        midpoints = (
            (start + end) / 2
            for start, end in np.array(diameters_lps)
            if abs((end - start) @ normal) < _MAX_IN_PLANE_COSINE * np.linalg.norm(end - start)
        )
        point_ras = RAS_TO_LPS @ (*next(midpoints, point_lps), 1)
        slice_node.JumpSliceByOffsetting(*point_ras[:3])
        ras_to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS()))
        xy = (ras_to_xy @ point_ras)[:2]
        if np.any(xy < 0) or np.any(xy > slice_node.GetDimensions()[:2]):
            slice_node.SetXYZOrigin(0, 0, 0)
            slice_node.JumpSliceByCentering(*point_ras[:3])
        yield 0


def center_3d_views() -> None:
    """Center the 3D views on what they show; a scan can lie far from the origin."""
    layout_manager = slicer.app.layoutManager()
    for index in range(layout_manager.threeDViewCount if layout_manager else 0):
        layout_manager.threeDWidget(index).threeDView().resetFocalPoint()


def open_segment_editor(node: Any) -> None:
    """Switch to the Segment Editor, with the result `node` and its reference volume selected."""
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(node)
    if source := node.GetNodeReference(SOURCE_ROLE):
        editor.setSourceVolumeNode(source)


def find_central_point(node: Any) -> Point | None:
    """Return the world LPS of a foreground voxel near the median; the centroid may lie outside."""
    merged = merge_segments(node, list(node.GetSegmentation().GetSegmentIDs()))
    if not merged.array.any():
        return None
    flat_indices = np.flatnonzero(merged.array != 0)
    sample = flat_indices[:: 1 + len(flat_indices) // _MAX_SAMPLED_VOXELS]
    indices = np.transpose(np.unravel_index(sample, merged.array.shape))
    index = indices[np.abs(indices - np.median(indices, axis=0)).sum(axis=1).argmin()]
    to_world = get_transform_between(node.GetParentTransformNode(), None)
    right, anterior, superior = to_world.TransformPoint(
        RAS_TO_LPS[:3, :3] @ merged.grid.to_lps(index)
    )
    return -right, -anterior, superior
