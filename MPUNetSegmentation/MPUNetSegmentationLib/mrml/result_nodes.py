"""Adding a result to the scene as new nodes, and reading what is stored with them."""

import colorsys
import dataclasses
import json
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk

from mpunet.anatomy.registry import get_report_profile
from mpunet.imaging.volume import Grid, Volume
from mpunet.models.config import Label
from mpunet.models.labels import get_region_mask
from mpunet.models.terminology import get_segment_id, get_segment_tags
from mpunet.transforms.uncertainty import MAX_UNCERTAINTY
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import parse_record
from mpunet.worker.protocol import ResultMetadata
from MPUNetSegmentationLib.mrml.geometry import get_ijk_to_ras

# Scenes store these names: never change one, or its meaning.
METADATA_ATTRIBUTE = "MPUNet.Outcome"
SOURCE_ROLE = "MPUNet.Source"
UNCERTAINTY_ROLE = "MPUNet.Uncertainty"
_PSA_ATTRIBUTE = "MPUNet.PSA"

_MIN_DISPLAYED_UNCERTAINTY = 10


def get_result_metadata(node: Any) -> ResultMetadata:
    """Read the metadata that `add_segmentation_node` stored.

    Args:
        node: A vtkMRMLSegmentationNode.

    Returns:
        The metadata.

    Raises:
        InputError: `node` has no valid METADATA_ATTRIBUTE.
    """
    document = node.GetAttribute(METADATA_ATTRIBUTE)
    if not document:
        raise InputError(_("'{name}' is not a result of MPU-Net.").format(name=node.GetName()))
    return parse_record(ResultMetadata, json.loads(document), node.GetName())


def get_psa(node: Any) -> float | None:
    """Return the PSA in ng/mL that is stored with the result `node`; None if unset or 0."""
    return float(node.GetAttribute(_PSA_ATTRIBUTE) or 0) or None


def set_psa(node: Any, psa: float) -> None:
    """Store `psa`, in ng/mL, with the result `node`."""
    node.SetAttribute(_PSA_ATTRIBUTE, str(float(psa)))


def add_segmentation_node(
    name: str,
    metadata: ResultMetadata,
    cropped_labels: Volume,
    source: Any,
    source_grid: Grid,
    include_regions: bool,
) -> Any:
    """Add a result to the scene, in the study and under the transform of its reference volume.

    Args:
        name: The node's name, which is made unique.
        metadata: Stored with the node.
        cropped_labels: The label map, on a crop of `source_grid`.
        source: The reference volume's node.
        source_grid: The grid of `source`, as the worker received it.
        include_regions: Also add `metadata.regions`, as overlapping segments drawn in outline.

    Returns:
        The new vtkMRMLSegmentationNode.
    """
    node = slicer.vtkMRMLSegmentationNode()
    node.SetAttribute(METADATA_ATTRIBUTE, json.dumps(dataclasses.asdict(metadata)))
    segmentation = node.GetSegmentation()
    segmentation.SetSourceRepresentationName(_get_labelmap_representation_name())
    offset = [axis.start for axis in source_grid.get_box_around(cropped_labels.grid)]
    shared_labelmap = _create_labelmap(cropped_labels.array, offset, source)
    for label in metadata.segments:
        segmentation.AddSegment(_create_segment(label, shared_labelmap), get_segment_id(label))
    region_ids = []
    terminology = get_report_profile(metadata.report).region_terminology
    for number, region in enumerate(metadata.regions if include_regions else (), 1):
        red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(number / 6, 0.7, 0.9))
        title = _("{name} (region)").format(name=region.name)
        mask = get_region_mask(cropped_labels.array, region.values)
        label = Label(1, title, (red, green, blue), terminology)
        region_ids.append(f"MPUNet_region_{number}")
        segment = _create_segment(label, _create_labelmap(mask, offset, source))
        segmentation.AddSegment(segment, region_ids[-1])
    _add_sibling_node(node, name, source)
    node.SetReferenceImageGeometryParameterFromVolumeNode(source)
    node.SetNodeReferenceID(SOURCE_ROLE, source.GetID())
    for region_id in region_ids:
        node.GetDisplayNode().SetSegmentOpacity2DFill(region_id, 0)
        node.GetDisplayNode().SetSegmentVisibility3D(region_id, False)
    return node


def add_uncertainty_node(
    segmentation_node: Any, cropped_uncertainty: Volume, source: Any, source_grid: Grid
) -> None:
    """Add a result's uncertainty to the scene as a scalar volume.

    Args:
        segmentation_node: The result, which then references the volume by UNCERTAINTY_ROLE.
        cropped_uncertainty: From 0 to MAX_UNCERTAINTY, on a crop of `source_grid`.
        source: The reference volume's node.
        source_grid: The grid of `source`, as the worker received it.
    """
    array = np.zeros(source_grid.shape, np.uint8)
    array[source_grid.get_box_around(cropped_uncertainty.grid)] = cropped_uncertainty.array
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(get_ijk_to_ras(source)))
    slicer.util.updateVolumeFromArray(node, array)
    name = _("{name} uncertainty").format(name=segmentation_node.GetName())
    _add_sibling_node(node, name, source)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeYellow")
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, MAX_UNCERTAINTY)
    display.SetThreshold(_MIN_DISPLAYED_UNCERTAINTY, MAX_UNCERTAINTY)
    display.ApplyThresholdOn()
    segmentation_node.SetNodeReferenceID(UNCERTAINTY_ROLE, node.GetID())


def _get_labelmap_representation_name() -> str:
    return str(slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName())


def _create_labelmap(array: NDArray[Any], offset: list[int], source: Any) -> Any:
    """Return `array` as an image whose first voxel is at the index `offset` of `source`."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(get_ijk_to_ras(source)))
    axes = zip(offset[::-1], array.shape[::-1], strict=True)
    image.SetExtent([bound for start, size in axes for bound in (start, start + size - 1)])
    image.GetPointData().SetScalars(numpy_to_vtk(array.astype(np.uint8).ravel(), deep=True))
    return image


def _create_segment(label: Label, labelmap: Any) -> Any:
    segment = slicer.vtkSegment()
    segment.SetName(label.name)
    segment.SetColor([channel / 255 for channel in label.color])
    segment.NameAutoGeneratedOff()
    segment.ColorAutoGeneratedOff()
    segment.SetLabelValue(label.value)
    for tag, value in get_segment_tags(label).items():
        segment.SetTag(tag, value)
    segment.AddRepresentation(_get_labelmap_representation_name(), labelmap)
    return segment


def _add_sibling_node(node: Any, name: str, source: Any) -> None:
    """Add `node` to the scene, with the parent transform and the study of `source`."""
    scene = source.GetScene()
    node.SetName(scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name)
    scene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(source.GetTransformNodeID())
    hierarchy = scene.GetSubjectHierarchyNode()
    if source_item := hierarchy.GetItemByDataNode(source):
        study_item = hierarchy.GetItemParent(source_item)
        item = hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(study_item, node)
        hierarchy.SetItemParent(item, study_item)
