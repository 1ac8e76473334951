"""A result's sequences: the user's volumes, and aligned copies of those that the engine moved."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import get_vtk_array_type, vtk_to_numpy

from mpunet.imaging.volume import Transform, Volume, convert_ras_lps
from mpunet.worker.protocol import CHUNK_BYTES
from MPUNetSegmentationLib.mrml.result_attributes import (
    ALIGNED_ROLE_PREFIX,
    DERIVED_ATTRIBUTE,
    INPUT_ROLE_PREFIX,
    SOURCE_ROLE,
    get_stored_metadata,
)
from MPUNetSegmentationLib.mrml.result_nodes import add_sibling_node


def create_aligned_node(
    node: Any, volume: Volume, transform: Transform, world_to_parent: Transform
) -> Generator[float, None, Any]:
    """Get a node that shows a sequence where the engine put it, as a coroutine.

    Args:
        node: The user's volume node, which is not changed.
        volume: That sequence as the worker received it.
        transform: From the sequence's LPS world coordinates to the reference's.
        world_to_parent: From those to the coordinates under the reference's parent transform.

    Returns:
        `node` if `transform` is the identity. Else a copy that is not yet in the scene, with the
        same voxel values, positioned for the reference's parent transform.
    """
    if np.allclose(transform, np.eye(4)):
        return node
    # The voxels are not shared: a filter that writes to the copy would change the user's scan.
    image = vtk.vtkImageData()
    image.SetDimensions(volume.array.shape[::-1])
    image.AllocateScalars(get_vtk_array_type(volume.array.dtype), 1)
    array = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(volume.array.shape)
    chunk_count = 1 + array.nbytes // CHUNK_BYTES
    chunks = (np.array_split(voxels, chunk_count) for voxels in (array, volume.array))
    for target, chunk in zip(*chunks, strict=True):
        target[:] = chunk
        yield 0
    copy = slicer.vtkMRMLScalarVolumeNode()
    copy.SetAttribute(DERIVED_ATTRIBUTE, "aligned")
    ijk_to_ras = convert_ras_lps(world_to_parent @ transform @ volume.index_to_lps)
    copy.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras))
    copy.SetAndObserveImageData(image)
    return copy


def link_sequences(
    result: Any, source: Any, input_nodes: Mapping[str, Any], aligned_nodes: Mapping[str, Any]
) -> None:
    """Make a result reference its sequences, and add the aligned copies to the scene.

    Args:
        result: A vtkMRMLSegmentationNode.
        source: The reference volume's node.
        input_nodes: The user's volume nodes by sequence key.
        aligned_nodes: From `create_aligned_node`, for each sequence that was used.
    """
    with slicer.util.NodeModify(result):
        result.SetNodeReferenceID(SOURCE_ROLE, source.GetID())
        for key, aligned in aligned_nodes.items():
            original = input_nodes[key]
            if aligned is not original:
                _add_copy(aligned, original, source)
            result.SetNodeReferenceID(INPUT_ROLE_PREFIX + key, original.GetID())
            result.SetNodeReferenceID(ALIGNED_ROLE_PREFIX + key, aligned.GetID())


def get_aligned_nodes(result: Any) -> dict[str, Any]:
    """Return, by key, the sequences of `result` that are still in the scene, aligned with it."""
    metadata = get_stored_metadata(result)
    keys = metadata.sequences if metadata else ()
    return {k: node for k in keys if (node := result.GetNodeReference(ALIGNED_ROLE_PREFIX + k))}


def get_input_nodes(result: Any) -> dict[str, Any]:
    """Return `get_aligned_nodes`, with each copy replaced by its original if that still exists."""
    return {
        key: result.GetNodeReference(INPUT_ROLE_PREFIX + key) or aligned
        for key, aligned in get_aligned_nodes(result).items()
    }


def is_linked(result: Any) -> bool:
    """Return whether `result` references all of its sequences, as a report needs."""
    metadata = get_stored_metadata(result)
    if not metadata or not result.GetNodeReference(SOURCE_ROLE):
        return False
    return 0 < len(get_aligned_nodes(result)) == len(metadata.sequences)


def _add_copy(copy: Any, original: Any, source: Any) -> None:
    if original_display := original.GetDisplayNode():
        # With a fixed window from the start, Slicer computes no histogram.
        display = source.GetScene().AddNewNodeByClass(original_display.GetClassName())
        display.AutoWindowLevelOff()
        display.SetWindowLevel(original_display.GetWindow(), original_display.GetLevel())
        display.SetAndObserveColorNodeID(original_display.GetColorNodeID())
        copy.SetAndObserveDisplayNodeID(display.GetID())
    add_sibling_node(copy, _("{name} (aligned)").format(name=original.GetName()), source)
