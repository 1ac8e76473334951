"""Validating volume nodes, and converting them to the engine's volumes in world coordinates."""

from collections.abc import Generator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from mpunet.imaging.study import DicomStudyId, Scan, check_scan
from mpunet.imaging.volume import Transform, Volume, convert_ras_lps
from mpunet.utils.errors import InputError
from MPUNetSegmentationLib.mrml.geometry import (
    compute_ijk_to_world,
    get_ijk_to_ras,
    get_transform_between,
    has_nonlinear_transform,
)

SCALAR_VOLUME_CLASS = "vtkMRMLScalarVolumeNode"

_RESAMPLING_CHUNK_VOXELS = 60_000


def format_source_name(node: Any) -> str:
    """Return the phrase by which messages name `node`."""
    return _("Volume '{name}'").format(name=node.GetName())


def is_scalar_volume(node: Any) -> bool:
    """Return whether `node` is a plain scalar volume; `IsA` accepts label maps and vectors too."""
    return bool(node.GetClassName() == SCALAR_VOLUME_CLASS)


def check_volume_node(key: str, node: Any) -> None:
    """Check an input, without reading its voxel values.

    Args:
        key: The sequence key, for messages.
        node: Any value that a caller provided.

    Raises:
        InputError: `node` is not a 3D scalar volume in the scene, or its grid is invalid.
    """
    if not isinstance(node, slicer.vtkMRMLNode):
        message = _("{key} is not a node, got {type}: provide a loaded volume.")
        raise InputError(message.format(key=key, type=type(node).__name__))
    source, component_count = format_source_name(node), 0
    if not is_scalar_volume(node):
        message = _("{source} is a {type}: provide a grey-scale scan.")
    elif node.GetScene() is None:
        message = _("{source} is not in the scene: load it again.")
    elif not (image := node.GetImageData()) or not image.GetPointData().GetScalars():
        message = _("{source} has no voxels: load it again.")
    elif (component_count := image.GetNumberOfScalarComponents()) != 1:
        message = _("{source} has {count} values in each voxel: provide a grey-scale scan.")
    else:
        return check_scan(Scan(source, get_volume(node)))
    raise InputError(
        message.format(source=source, type=node.GetNodeTagName(), count=component_count)
    )


def get_dicom_instance_uids(node: Any) -> list[str]:
    """Return the SOP instance UIDs of `node`: none unless Slicer's DICOM module loaded it."""
    return str(node.GetAttribute("DICOM.instanceUIDs") or "").split()


def get_dicom_study_id(node: Any) -> DicomStudyId | None:
    """Return the patient and the study under which Slicer's DICOM module put `node`, if it did."""
    hierarchy = node.GetScene().GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    if not item or not get_dicom_instance_uids(node):
        return None
    ancestors = (hierarchy.GetItemAncestorAtLevel(item, level) for level in ("Patient", "Study"))
    patient_id, study_uid = (
        hierarchy.GetItemUID(ancestor, "DICOM") if ancestor else "" for ancestor in ancestors
    )
    return DicomStudyId(patient_id, study_uid) if study_uid else None


def get_volume(node: Any) -> Volume:
    """Return a view, not a copy, of the voxels of `node`, positioned by its parent transforms."""
    dimensions = node.GetImageData().GetDimensions()
    ijk_to_world = compute_ijk_to_world(node, get_ijk_to_ras(node), dimensions)
    return Volume(slicer.util.arrayFromVolume(node), convert_ras_lps(ijk_to_world))


def compute_parent_to_world_lps(node: Any) -> Transform:
    """Return the LPS matrix by which `get_volume` applies the parent transforms of `node`."""
    index_to_parent = convert_ras_lps(get_ijk_to_ras(node))
    return np.asarray(get_volume(node).index_to_lps @ np.linalg.inv(index_to_parent))


def needs_resampling(node: Any, reference: Any) -> bool:
    """Return whether a non-linear transform may lie between `node` and `reference`."""
    if node.GetTransformNodeID() == reference.GetTransformNodeID():
        return False
    return has_nonlinear_transform(node) or has_nonlinear_transform(reference)


def resample_to_reference(node: Any, reference: Any) -> Generator[float, None, Volume]:
    """Resample through the exact parent transforms, as a coroutine that yields after each chunk.

    Args:
        node: The volume node to resample, with linear interpolation.
        reference: The volume node that defines the output grid.

    Returns:
        A float32 copy of `node` on the grid of `get_volume(reference)`.
    """
    transform = vtk.vtkGeneralTransform()
    transform.PostMultiply()
    transform.Concatenate(get_ijk_to_ras(reference).ravel())
    transform.Concatenate(
        get_transform_between(reference.GetParentTransformNode(), node.GetParentTransformNode())
    )
    transform.Concatenate(np.linalg.inv(get_ijk_to_ras(node)).ravel())
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(node.GetImageData())
    reslice.SetResliceTransform(transform)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputScalarType(vtk.VTK_FLOAT)
    reslice.SetBackgroundLevel(float(slicer.util.arrayFromVolume(node)[0, 0, 0]))
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    grid = get_volume(reference).grid
    slice_count, row_count, column_count = grid.shape
    array = np.empty(grid.shape, np.float32)
    slices_per_chunk = max(_RESAMPLING_CHUNK_VOXELS // (row_count * column_count), 1)
    for start in range(0, slice_count, slices_per_chunk):
        chunk = array[start : start + slices_per_chunk]
        reslice.SetOutputExtent(
            0, column_count - 1, 0, row_count - 1, start, start + len(chunk) - 1
        )
        reslice.UpdateWholeExtent()
        scalars = reslice.GetOutput().GetPointData().GetScalars()
        chunk[:] = vtk_to_numpy(scalars).reshape(chunk.shape)
        yield 0
    return Volume(array, grid.index_to_lps)
