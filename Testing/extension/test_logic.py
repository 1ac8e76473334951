"""The results and input errors of `logic.segment`."""

import numpy as np
import pytest
import slicer

from mpunet import InputError
from mpunet.cli.main import main
from mpunet.io.readers import read_volume
from support import toy_data
from support.scenes import (
    add_volume,
    export_labels,
    get_segment_names,
    get_segmentation_nodes,
    get_segments,
    load_scene,
    load_volumes,
    save_scene,
)
from support.studies import build_sequence_options, compute_region_dice, map_voxels

SEGMENT_NAMES = ["Necrotic and non-enhancing core", "Oedema", "Enhancing tumour"]


def test_real_case_labels_equal_command_line_labels(logic, glioma_files, tmp_path):
    output = tmp_path / "labels.nii.gz"
    assert main(["segment", "brain", *build_sequence_options(glioma_files), "-o", str(output)]) == 0
    nodes = load_volumes(glioma_files)
    labels = export_labels(logic.segment("brain", **nodes), nodes["t1ce"])
    assert compute_region_dice(read_volume(output), labels) == [1, 1, 1]


@pytest.fixture(scope="class")
def study_item(nodes):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "study")
    hierarchy.CreateItem(item, nodes["t1ce"])
    return item


@pytest.fixture(scope="class")
def result(logic, nodes, study_item):
    return logic.segment("brain", **nodes)


@pytest.fixture(scope="class", params=["logic", "seg.nrrd"])
def segmentation(request, result, phantom_result, tmp_path_factory):
    """The logic's result, and the engine's as Slicer loads it from a file."""
    if request.param == "logic":
        return result
    path = tmp_path_factory.mktemp("result") / "labels.seg.nrrd"
    phantom_result.save(path)
    return slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))


class TestDefaultResult:
    def test_result_is_in_reference_study(self, result, study_item):
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(result)) == study_item

    def test_segments_have_label_names(self, segmentation):
        assert get_segment_names(segmentation) == SEGMENT_NAMES

    def test_segments_have_label_colors(self, segmentation):
        expected = np.array([140, 224, 228]) / 255
        assert get_segments(segmentation)[1].GetColor() == pytest.approx(expected, abs=1e-5)

    def test_segments_have_terminology(self, segmentation):
        assert "79654002" in get_segments(segmentation)[1].GetTerminology()

    def test_segments_equal_engine_labels(self, segmentation, nodes, phantom_result):
        labels = export_labels(segmentation, nodes["t1ce"])
        assert compute_region_dice(phantom_result.labels, labels) == [1, 1, 1]


@pytest.fixture(scope="class")
def optional_outputs(logic, nodes):
    """The measurements and the uncertainty of a result, taken before any test replaces it."""
    node = logic.segment("brain", name='Röntgen; "1:2%"', regions=True, uncertainty=True, **nodes)
    uncertainty = slicer.util.arrayFromVolume(node.GetNodeReference("MPUNet.Uncertainty"))
    return logic.measure(node), uncertainty.copy()


@pytest.fixture
def volumes_ml(optional_outputs):
    return {row.name: row.volume_ml for row in optional_outputs[0]}


class TestOptionalOutputs:
    def test_region_segment_has_region_volume(self, volumes_ml):
        expected = volumes_ml["Whole tumour"]
        assert volumes_ml["Whole tumour (region)"] == volumes_ml["All lesions"] == expected

    def test_segment_volumes_equal_engine_volumes(self, volumes_ml, phantom_result):
        expected = [phantom_result.volumes_ml[name] for name in SEGMENT_NAMES]
        assert [volumes_ml[name] for name in SEGMENT_NAMES] == pytest.approx(expected)

    def test_uncertainty_is_high_in_few_voxels(self, optional_outputs):
        _, uncertainty = optional_outputs
        assert uncertainty.max() > 90 and np.mean(uncertainty > 10) < 0.05

    def test_saved_scene_preserves_measurements(self, logic, optional_outputs, tmp_path):
        expected = [row.volume_ml for row in optional_outputs[0]]
        save_scene(tmp_path / "scene.mrb")
        load_scene(tmp_path / "scene.mrb")
        (node,) = get_segmentation_nodes()
        assert [row.volume_ml for row in logic.measure(node)] == pytest.approx(expected)


@pytest.fixture(scope="class")
def edited_labels(result, nodes):
    result.GetSegmentation().AddEmptySegment("custom", "Custom")
    return export_labels(result, nodes["t1ce"]).array


@pytest.fixture(scope="class")
def result_without_t1ce(logic, nodes, edited_labels):
    return logic.segment("brain", **nodes | {"t1ce": None})


class TestSecondRunWithoutT1ce:
    def test_first_result_is_unchanged(self, result, nodes, edited_labels, result_without_t1ce):
        np.testing.assert_array_equal(export_labels(result, nodes["t1ce"]).array, edited_labels)
        assert len(get_segments(result)) == 4

    def test_result_has_one_segment(self, result_without_t1ce):
        assert get_segment_names(result_without_t1ce) == ["Whole tumour"]

    def test_warning_names_missing_sequence(self, logic, result_without_t1ce):
        assert "lacks T1ce" in logic.warnings(result_without_t1ce)[0]


def test_custom_model_segments_its_own_labels(logic, toy_run):
    volumes, ground_truth = toy_data.generate_case(99)
    nodes = {key: add_volume(volume) for key, volume in volumes.items()}
    node = logic.segment(toy_run / "model", **nodes)
    assert get_segment_names(node) == list(toy_data.LABELS)
    labels = export_labels(node, nodes["alpha"])
    assert min(compute_region_dice(ground_truth, labels, [(1,), (2,)])) > 0.75


def add_empty_node(class_name):
    return slicer.mrmlScene.AddNewNodeByClass(class_name)


def add_blank_volume(template):
    return add_volume(map_voxels(template, np.zeros_like), "zeros")


def add_removed_volume(template):
    node = add_volume(template)
    slicer.mrmlScene.RemoveNode(node)
    return node


def add_two_component_volume(template):
    node = add_volume(template)
    image = node.GetImageData()
    image.AllocateScalars(image.GetScalarType(), 2)
    return node


INVALID_INPUTS = {
    "t2 is not a node, got str": lambda template: "t2.nii.gz",
    "LabelMapVolume": lambda template: add_empty_node("vtkMRMLLabelMapVolumeNode"),
    "no voxels": lambda template: add_empty_node("vtkMRMLScalarVolumeNode"),
    "not in the scene": add_removed_volume,
    "has 2 values in each voxel": add_two_component_volume,
    "'zeros' is blank": add_blank_volume,
}


@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_invalid_input_raises_without_result(logic, nodes, phantom, message):
    with pytest.raises(InputError, match=message):
        logic.segment("brain", **nodes | {"t2": INVALID_INPUTS[message](phantom[1])})
    assert not get_segmentation_nodes()


def test_input_error_leaves_worker_reusable(logic, nodes, phantom):
    with pytest.raises(InputError):
        logic.segment("brain", **nodes | {"t2": add_blank_volume(phantom[1])})
    assert logic.worker.alive and not list(logic.worker.directory.glob("*.npy"))


@pytest.fixture
def two_study_nodes(nodes):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient_item = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "patient")
    for index, key in enumerate(("t1", "t2")):
        item = hierarchy.CreateStudyItem(patient_item, "study")
        hierarchy.SetItemUID(item, "DICOM", f"1.2.{index}")
        hierarchy.CreateItem(item, nodes[key])
        nodes[key].SetAttribute("DICOM.instanceUIDs", "1.1")
        nodes[key].SetName("1: Unnamed Series")  # equal names must not hide the difference
    return nodes


def test_different_dicom_studies_raise(logic, two_study_nodes):
    with pytest.raises(InputError, match="different examinations"):
        logic.segment("brain", **two_study_nodes)


def test_any_examination_allows_different_dicom_studies(logic, two_study_nodes):
    assert logic.segment("brain", any_examination=True, **two_study_nodes)
