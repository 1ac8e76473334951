"""Inputs with unusual matrices and with parent transforms."""

import numpy as np
import pytest
import vtk

from mpunet.io.nifti import write_nifti
from support.host.scene import load_volume
from support.scenes import add_volume, create_linear_transform, export_labels, set_parent_transform
from support.studies import (
    compute_region_dice,
    permute_axes,
    sample_rigid_transform,
    translate_volume,
)


def create_spline_transform(shift, centre_offset):
    """Return a thin-plate spline that translates by `shift`, and the origin slightly further."""
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for point in [*(200 * np.array(corner) - 100 for corner in np.ndindex(2, 2, 2)), np.zeros(3)]:
        source.InsertNextPoint(*point)
        target.InsertNextPoint(*point + shift + centre_offset * (not point.any()))
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    return spline


def test_left_handed_files_give_same_labels(logic, phantom, phantom_result, tmp_path):
    rng, nodes = np.random.default_rng(4), {}
    for key, volume in phantom[0].items():
        while np.linalg.det((volume := permute_axes(volume, rng)).index_to_lps) < 0:
            pass  # with the slice axis first, a positive determinant is a left-handed file
        write_nifti(volume, tmp_path / f"{key}.nii")
        nodes[key] = load_volume(tmp_path / f"{key}.nii")
    labels = export_labels(logic.segment("brain", **nodes), nodes["t1ce"])
    assert min(compute_region_dice(phantom_result.labels, labels)) > 0.999


def test_sheared_grid_is_segmented(logic, phantom):
    volumes, ground_truth = phantom
    shear = np.eye(4)
    shear[1, 2] = 0.2
    nodes = {key: add_volume(volume.apply_transform(shear)) for key, volume in volumes.items()}
    labels = export_labels(logic.segment("brain", **nodes), nodes["t1ce"])
    assert min(compute_region_dice(ground_truth.apply_transform(shear), labels)) > 0.7


@pytest.fixture(scope="class")
def transformed_nodes(host, phantom):
    """Each volume has its own rigid parent, which cancels a displacement in its matrix."""
    rng, nodes = np.random.default_rng(0), {}
    for key, volume in phantom[0].items():
        matrix = sample_rigid_transform(rng, np.zeros(3), 150, 100)
        nodes[key] = add_volume(volume.apply_transform(np.linalg.inv(matrix)))
        set_parent_transform(nodes[key], create_linear_transform(matrix))
    return nodes


@pytest.fixture(scope="class")
def result(logic, transformed_nodes):
    return logic.segment("brain", **transformed_nodes)


class TestLinearParents:
    def test_result_has_reference_parent(self, result, transformed_nodes):
        assert result.GetParentTransformNode() is transformed_nodes["t1ce"].GetParentTransformNode()

    def test_transforms_are_applied(self, result, phantom, phantom_result):
        labels = export_labels(result, add_volume(phantom[1]))
        assert min(compute_region_dice(phantom_result.labels, labels)) > 0.99


@pytest.mark.parametrize("warped_key", ["t1ce", "flair"])
def test_nonlinear_parent_is_applied(logic, phantom, phantom_result, warped_key):
    volumes, shift = dict(phantom[0]), np.array([0, 0, 300])
    volumes[warped_key] = translate_volume(volumes[warped_key], -shift)
    nodes = {key: add_volume(volume) for key, volume in volumes.items()}
    set_parent_transform(nodes[warped_key], create_spline_transform(shift, 0.4))
    labels = export_labels(logic.segment("brain", **nodes), add_volume(phantom[1]))
    assert min(compute_region_dice(phantom_result.labels, labels)) > 0.9
