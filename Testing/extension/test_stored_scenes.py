"""What each version of the scene format stored. Add later versions; never change these."""

import json

import numpy as np
import pytest
import slicer

from mpunet.imaging.volume import Volume
from support.panels import click_button, get_selected_names, open_panel, read_table
from support.scenes import add_volume, get_segmentation_nodes, load_scene, paint_cube, save_scene

RESULT_METADATA_1 = {
    "model_title": "Old",
    "report": "gland",
    "reference": "a",
    "segments": [{"value": 2, "name": "Ball", "color": [1, 2, 3], "terminology": ""}],
    "regions": [{"name": "All", "values": [2], "needs": []}],
    "device": "CPU (float32)",
    "warnings": ["Stored warning."],
}
PARAMETERS_1 = {
    "Model": "prostate",
    "Regions": "true",
    "Uncertainty": "true",
    "CPU": "true",
    "AnyExamination": "true",
}


@pytest.fixture(scope="class")
def panel(host, logic, tmp_path_factory):
    """A panel that has loaded a version 1 scene, which is written here by its literal names."""
    volume = Volume(np.ones((10, 10, 10), np.uint8), np.eye(4))
    source, uncertainty = add_volume(volume, "source"), add_volume(volume, "uncertainty")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetAttribute("MPUNet.Outcome", json.dumps(RESULT_METADATA_1))
    node.SetAttribute("MPUNet.PSA", "4.0")
    node.SetNodeReferenceID("MPUNet.Source", source.GetID())
    node.SetNodeReferenceID("MPUNet.Uncertainty", uncertainty.GetID())
    node.GetSegmentation().AddEmptySegment("MPUNet_2", "Ball")
    slicer.util.updateSegmentBinaryLabelmapFromArray(volume.array, node, "MPUNet_2", source)
    parameter_node = logic.getParameterNode()
    for name, value in PARAMETERS_1.items():
        parameter_node.SetParameter(name, value)
    parameter_node.SetNodeReferenceID("Volume.t2", source.GetID())
    parameter_node.SetNodeReferenceID("Result", node.GetID())
    path = tmp_path_factory.mktemp("stored") / "scene.mrb"
    save_scene(path)
    host.reset()
    panel = open_panel(host)
    load_scene(path)
    host.process_events()
    return panel


@pytest.fixture
def result(panel):
    (node,) = get_segmentation_nodes()
    return node


class TestVersion1:
    def test_result_is_measured(self, logic, result):
        rows = [(row.name, row.volume_ml) for row in logic.measure(result)]
        assert rows == [("Ball", 1), ("All", 1), ("Whole gland", 1)]

    def test_psa_is_restored(self, logic, result):
        assert logic.measure(result)[-1].psa_density == 4

    def test_warnings_are_restored(self, logic, result):
        assert logic.warnings(result) == ("Stored warning.",)

    def test_result_is_selected(self, host, panel):
        assert list(read_table(host, panel))[:2] == ["Ball", "Whole gland"]

    def test_source_is_restored(self, host, panel):
        click_button(panel.ui.editButton)
        assert host.editor_state["source"].GetName() == "source"

    def test_linking_is_offered_in_place_of_a_report(self, panel):
        assert panel.ui.linkButton.visible and not panel.ui.reportButton.enabled

    def test_inputs_are_restored(self, panel):
        assert get_selected_names(panel) == {"t2": "source", "adc": None}

    def test_options_are_restored(self, panel):
        expected = {"regions": True, "uncertainty": True, "any_examination": True, "device": "cpu"}
        assert panel.inputs.options == expected


GLIOMA_METADATA_1 = {
    "model_title": "Glioma",
    "report": "lesions",
    "reference": "t1ce",
    "segments": [{"value": 5, "name": "Whole tumour", "color": [1, 2, 3], "terminology": ""}],
    "regions": [],
    "device": "CPU (float32)",
    "warnings": ["The volume 'O'Brien t2' has thick slices."],
}
GLIOMA_METADATA_2 = GLIOMA_METADATA_1 | {
    "model": "brain",
    "model_id": "brain",
    "weights": ["0" * 64],
    "sequences": {"t1ce": "T1ce", "flair": "FLAIR"},
    "warning_records": [{"code": "thick", "message": "T2 has thick slices.", "values": {"mm": 7}}],
    "dropped_sequences": {"t2": "It is mirrored."},
    "certainty": {"Whole tumour": 0.9},
}


def add_glioma_result(metadata, source):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetAttribute("MPUNet.Outcome", json.dumps(metadata))
    node.SetNodeReferenceID("MPUNet.Source", source.GetID())
    node.GetSegmentation().AddEmptySegment("MPUNet_5", "Renamed")
    paint_cube(node, "MPUNet_5", source, 45)
    return node


def read_report(logic, node, directory):
    logic.save_report(node, directory / "report.json")
    return json.loads((directory / "report.json").read_text(encoding="utf-8"))


def test_linked_version_1_result_is_reported_without_names(logic, nodes, tmp_path):
    node = add_glioma_result(GLIOMA_METADATA_1, nodes["t1ce"])
    report = read_report(logic, logic.link(node, "brain", **nodes), tmp_path)
    assert report["volumes_ml"] == {"Whole tumour": 3.375} and report["label_origin"] == "unknown"
    assert "thick slices" in str(report["warnings"]) and "Brien" not in str(report)


@pytest.fixture(scope="class")
def version_2_result(nodes, tmp_path_factory):
    node = add_glioma_result(GLIOMA_METADATA_2, nodes["t1ce"])
    copy = slicer.modules.volumes.logic().CloneVolume(slicer.mrmlScene, nodes["flair"], "copy")
    copy.SetAttribute("MPUNet.Derived", "aligned")
    for key, aligned in {"t1ce": nodes["t1ce"], "flair": copy}.items():
        node.SetNodeReferenceID(f"MPUNet.Input.{key}", nodes[key].GetID())
        node.SetNodeReferenceID(f"MPUNet.Aligned.{key}", aligned.GetID())
    segmentation = node.GetSegmentation()
    segmentation.GetSegment("MPUNet_5").SetTag("MPUNet.Digest", "0" * 32)
    segmentation.GetSegment("MPUNet_5").SetTag("MPUNet.Model", "brain")
    segmentation.GetSegment(segmentation.AddEmptySegment("added")).SetTag("MPUNet.Label", "5")
    paint_cube(node, "added", nodes["t1ce"], 55)
    path = tmp_path_factory.mktemp("stored") / "scene.mrb"
    save_scene(path)
    load_scene(path)
    return get_segmentation_nodes()[0]


class TestVersion2:
    def test_aligned_volumes_are_restored(self, logic, version_2_result):
        volumes = logic.get_aligned_volumes(version_2_result)
        assert [(key, node.GetName()) for key, node in volumes.items()] == [
            ("t1ce", "t1ce"),
            ("flair", "copy"),
        ]

    def test_dropped_sequences_are_restored(self, logic, version_2_result):
        assert logic.get_dropped_sequences(version_2_result) == {"t2": "It is mirrored."}

    def test_result_is_reported(self, logic, version_2_result, tmp_path):
        report = read_report(logic, version_2_result, tmp_path)
        assert report["volumes_ml"] == {"Whole tumour": 6.75} and report["label_origin"] == "edited"
        assert {"thick", "other_model_version"} <= {w["code"] for w in report["warnings"]}
