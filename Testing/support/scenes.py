"""Adding volumes to the Slicer scene, and reading results from it."""

import subprocess
import sys

import numpy as np
import pydicom
import slicer
import slicer.util
import vtk
from PIL import Image

from mpunet.imaging.volume import RAS_TO_LPS, Volume
from support.host.scene import load_volume
from support.studies import map_voxels, write_dicom_series


def add_volume(volume, name="scan"):
    ijk_to_ras = RAS_TO_LPS @ volume.index_to_lps[:, [2, 1, 0, 3]]
    return slicer.util.addVolumeFromArray(volume.array, ijk_to_ras, name)


def add_dicom_volume(host, volume, directory, description, **attributes):
    """Write a series, and add it to the scene and the database as the DICOM module does."""
    volume = map_voxels(volume, lambda array: np.rint(array).astype(np.int16))
    write_dicom_series(volume, directory, description, **attributes)
    paths = {pydicom.dcmread(path).SOPInstanceUID: path for path in directory.iterdir()}
    host.dicom_files |= paths
    node = add_volume(volume, description)
    node.SetAttribute("DICOM.instanceUIDs", " ".join(paths))
    return node


def load_volumes(paths):
    """Load files by sequence key, without the ground truth, and return their nodes likewise."""
    return {key: load_volume(path) for key, path in paths.items() if key != "seg"}


def set_parent_transform(node, transform):
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(parent.GetID())


def create_linear_transform(matrix_lps):
    transform = vtk.vtkTransform()
    transform.SetMatrix((RAS_TO_LPS @ matrix_lps @ RAS_TO_LPS).ravel())
    return transform


def get_world_matrix(volume_node):
    """Return the matrix from (column, row, slice) to RAS, with linear parent transforms."""
    ijk_to_parent, parent_to_world = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    volume_node.GetIJKToRASMatrix(ijk_to_parent)
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(
        volume_node.GetParentTransformNode(), None, parent_to_world
    )
    return np.matmul(*map(slicer.util.arrayFromVTKMatrix, (parent_to_world, ijk_to_parent)))


def paint_cube(node, segment_id, reference, start=0):
    """Replace a segment by 10 x 10 x 10 voxels of `reference`, from the index `start`."""
    cube = np.zeros_like(slicer.util.arrayFromVolume(reference), np.uint8)
    cube[(slice(start, start + 10),) * 3] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(cube, node, segment_id, reference)


def get_tag(segment, name):
    value = vtk.reference("")
    return str(value) if segment.GetTag(name, value) else None


def get_segmentation_nodes():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def get_segments(node):
    segmentation = node.GetSegmentation()
    return [segmentation.GetSegment(segment_id) for segment_id in segmentation.GetSegmentIDs()]


def get_segment_names(node):
    return [segment.GetName() for segment in get_segments(node)]


def export_labels(node, reference):
    """Return the segments as labels 1, 2, ... on the grid of `reference`, by Slicer's export."""
    masks = [
        slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, reference)
        for segment_id in node.GetSegmentation().GetSegmentIDs()
    ]
    array = sum(value * (mask != 0) for value, mask in enumerate(masks, 1)).astype(np.uint8)
    matrix = vtk.vtkMatrix4x4()
    reference.GetIJKToRASMatrix(matrix)
    return Volume(array, RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(matrix)[:, [2, 1, 0, 3]])


def save_scene(path):
    assert slicer.mrmlScene.WriteToMRB(str(path))


def load_scene(path):
    """Replace the scene with a saved one."""
    assert slicer.mrmlScene.ReadFromMRB(str(path), True)


def import_scene(path):
    """Add a saved scene to the open one, as Slicer does by default."""
    assert slicer.mrmlScene.ReadFromMRB(str(path), False)


def render_slice_view(png_path):
    """Render the Red view to `png_path`, and return it as an RGB array with the top row first."""
    scene_path = png_path.with_suffix(".mrb")
    save_scene(scene_path)
    subprocess.run([sys.executable, "-m", "support.host.render", scene_path, png_path], check=True)
    scene_path.unlink()
    return np.asarray(Image.open(png_path).convert("RGB")).astype(int)
