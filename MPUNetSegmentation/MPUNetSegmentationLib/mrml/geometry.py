"""The geometry of MRML nodes. Matrices are 4x4 and map (column, row, slice) to RAS millimetres."""

import itertools
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from mpunet.imaging.volume import RAS_TO_LPS, Transform

Matrix = NDArray[np.float64]

_FIT_POINTS_PER_AXIS = 5


def get_ijk_to_ras(volume_node: Any) -> Matrix:
    """Return the matrix of `volume_node`, without its parent transforms."""
    matrix = vtk.vtkMatrix4x4()
    volume_node.GetIJKToRASMatrix(matrix)
    return np.asarray(slicer.util.arrayFromVTKMatrix(matrix))


def get_transform_between(source_parent: Any, target_parent: Any) -> Any:
    """Get the transform from the coordinates under one transform node to those under another.

    Args:
        source_parent: A vtkMRMLTransformNode, or None for the world.
        target_parent: Likewise.

    Returns:
        A vtkGeneralTransform, which may be non-linear.
    """
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source_parent, target_parent, transform)
    return transform


def has_nonlinear_transform(node: Any) -> bool:
    """Return whether any transform between `node` and the world is non-linear."""
    parent = node.GetParentTransformNode()
    return parent is not None and not parent.IsTransformToWorldLinear()


def compute_ijk_to_world(node: Any, ijk_to_parent: Matrix, dimensions: tuple[int, ...]) -> Matrix:
    """Combine an image's matrix with its node's parent transforms.

    Args:
        node: A volume or segmentation node.
        ijk_to_parent: The image's own matrix.
        dimensions: The image's numbers of columns, rows and slices.

    Returns:
        The exact matrix if the transforms are linear, else a least-squares fit over the image.
    """
    parent = node.GetParentTransformNode()
    if not has_nonlinear_transform(node):
        matrix = vtk.vtkMatrix4x4()
        slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
        return np.asarray(slicer.util.arrayFromVTKMatrix(matrix) @ ijk_to_parent)
    to_world = get_transform_between(parent, None)
    axes = [np.linspace(-0.5, size - 0.5, _FIT_POINTS_PER_AXIS) for size in dimensions]
    indices = np.array(list(itertools.product(*axes, [1])))
    world_points = [(*to_world.TransformPoint(point[:3]), 1) for point in indices @ ijk_to_parent.T]
    return np.asarray(np.linalg.lstsq(indices, np.array(world_points), rcond=None)[0].T)


def get_world_to_parent_lps(node: Any) -> Transform:
    """Return the LPS matrix that undoes the transforms of `node`; the identity if non-linear."""
    if has_nonlinear_transform(node):
        return np.eye(4)
    parent_to_world = compute_ijk_to_world(node, np.eye(4), ())
    return np.asarray(RAS_TO_LPS @ np.linalg.inv(parent_to_world) @ RAS_TO_LPS)
