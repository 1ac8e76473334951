"""Edited results, and labels that were saved and loaded again."""

import numpy as np
import pytest
import slicer

from mpunet import InputError
from mpunet.io.label_readers import read_labels
from mpunet.io.nifti import write_nifti
from mpunet.models.registry import find_model
from support.host.application import start_host
from support.host.scene import load_label_volume, load_segmentation, save_node
from support.panels import click_and_wait, open_panel, read_table, select_item
from support.scenes import (
    get_segment_names,
    get_segmentation_nodes,
    get_segments,
    get_tag,
    load_scene,
    load_volumes,
    paint_cube,
    save_scene,
)
from support.studies import map_voxels, translate_volume

CUBE_ML = 3.375


@pytest.fixture(scope="module")
def saved(logic, phantom_files, tmp_path_factory):
    """The directory of an unedited result's scene.mrb and result.seg.nrrd."""
    directory = tmp_path_factory.mktemp("saved")
    node = logic.segment("brain", regions=True, **load_volumes(phantom_files))
    save_node(node, str(directory / "result.seg.nrrd"))
    save_scene(directory / "scene.mrb")
    start_host().reset()
    return directory


@pytest.fixture
def result(saved):
    load_scene(saved / "scene.mrb")
    return get_segmentation_nodes()[0]


@pytest.fixture
def cube_id(result):
    segment_id = result.GetSegmentation().AddEmptySegment("", "Missed part")
    paint_cube(result, segment_id, slicer.util.getNode("t1ce"))
    return segment_id


def get_algorithm_types(node):
    return {get_tag(segment, "DICOM.SegmentAlgorithmType") for segment in get_segments(node)[:3]}


def get_volumes_ml(logic, node):
    return {row.name: row.volume_ml for row in logic.measure(node)}


def open_result(host, node):
    panel = open_panel(host)
    select_item(panel.ui.resultSelector, node.GetName())
    return panel


def test_saving_and_showing_leave_result_automatic(host, result, tmp_path):
    result.CreateClosedSurfaceRepresentation()
    save_scene(tmp_path / "scene.mrb")
    panel = open_result(host, result)
    read_table(host, panel)
    assert get_algorithm_types(result) == {"AUTOMATIC"}
    assert panel.ui.originLabel.text.startswith("Automatic")


def test_edit_marks_result_semi_automatic_without_panel(result):
    paint_cube(result, "MPUNet_1", slicer.util.getNode("t1ce"))
    assert get_algorithm_types(result) == {"SEMIAUTOMATIC"}


def test_removing_a_segment_marks_result_semi_automatic(result):
    result.RemoveSegment("MPUNet_3")
    assert get_tag(get_segments(result)[0], "DICOM.SegmentAlgorithmType") == "SEMIAUTOMATIC"


def test_added_segment_is_separate_by_default(logic, result, cube_id, phantom_result):
    volumes_ml = get_volumes_ml(logic, result)
    assert volumes_ml["Missed part"] == pytest.approx(CUBE_ML)
    assert volumes_ml["Whole tumour"] == pytest.approx(phantom_result.volumes_ml["Whole tumour"])
    assert get_algorithm_types(result) == {"AUTOMATIC"}


def test_panel_counts_added_segment_as_label(host, result, cube_id, phantom_result):
    panel = open_result(host, result)
    read_table(host, panel)
    select_item(panel.results.added_segments.combo_boxes[cube_id], "Enhancing tumour")
    table = read_table(host, panel)
    expected = phantom_result.volumes_ml["Enhancing tumour"] + CUBE_ML
    assert float(table["Enhancing tumour"][1]) == pytest.approx(expected, abs=0.051)
    assert "Missed part" not in table and "Enhancing lesion 2" in table
    assert panel.ui.originLabel.text.startswith("Edited")
    assert get_algorithm_types(result) == {"SEMIAUTOMATIC"}


def test_engine_reads_saved_correction_alike(logic, result, cube_id, phantom_result, tmp_path):
    logic.count_as(result, cube_id, "Oedema")
    save_node(result, str(tmp_path / "edited.seg.nrrd"))
    labels = read_labels(tmp_path / "edited.seg.nrrd", find_model("brain"), phantom_result.study)
    oedema_ml = np.sum(labels.labels.array == 2) * labels.labels.grid.voxel_ml
    assert oedema_ml == pytest.approx(get_volumes_ml(logic, result)["Oedema"])
    assert labels.origin == "edited"


def test_unknown_label_raises(logic, result, cube_id):
    with pytest.raises(InputError, match=r"label must be one of .*'Oedema'"):
        logic.count_as(result, cube_id, "Cyst")


def test_inner_label_wins_where_segments_overlap(logic, result):
    for segment_id in ("MPUNet_1", "MPUNet_2"):
        paint_cube(result, segment_id, slicer.util.getNode("t1ce"))
    volumes_ml = get_volumes_ml(logic, result)
    assert volumes_ml["Necrotic and non-enhancing core"] == pytest.approx(CUBE_ML)
    assert volumes_ml["Oedema"] == 0


def test_loaded_seg_nrrd_is_measured_at_once(host, saved, phantom_result):
    panel = open_panel(host)
    node = load_segmentation(saved / "result.seg.nrrd")
    expected = phantom_result.volumes_ml["Oedema"]
    assert float(read_table(host, panel)["Oedema"][1]) == pytest.approx(expected, abs=0.051)
    assert panel.ui.originLabel.text.startswith("Automatic")
    assert get_algorithm_types(node) == {"AUTOMATIC"}
    assert panel.ui.linkButton.visible and not panel.ui.reportButton.enabled


def test_unlinked_labels_cannot_be_reported(logic, saved, tmp_path):
    with pytest.raises(InputError, match="not linked to its scans"):
        logic.save_report(load_segmentation(saved / "result.seg.nrrd"), tmp_path / "report.pdf")


def test_link_button_enables_outputs(host, saved, nodes):
    node = load_segmentation(saved / "result.seg.nrrd")
    panel = open_result(host, node)
    click_and_wait(host, panel, panel.ui.linkButton)
    assert panel.ui.reportButton.enabled and not panel.ui.linkButton.visible
    assert panel.logic.get_aligned_volumes(node) == nodes


def test_removing_a_sequence_offers_linking_again(host, result):
    panel = open_result(host, result)
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("t2"))
    host.process_events()
    assert panel.ui.linkButton.visible and not panel.ui.exportButton.enabled


def test_labels_of_another_model_raise(logic, saved, nodes):
    with pytest.raises(InputError, match="labels of the model Glioma"):
        logic.link(load_segmentation(saved / "result.seg.nrrd"), "prostate", t2=nodes["t2"])


@pytest.fixture
def label_path(tmp_path):
    return tmp_path / "labels.nii.gz"


@pytest.mark.parametrize("load", [load_label_volume, load_segmentation])
def test_linked_label_map_is_measured(logic, nodes, phantom_result, label_path, load):
    write_nifti(phantom_result.labels, label_path)
    node = logic.link(load(label_path), "brain", **nodes)
    volumes_ml = get_volumes_ml(logic, node)
    assert get_segment_names(node) == [label.name for label in phantom_result.segments]
    assert get_algorithm_types(node) == {"SEMIAUTOMATIC"}
    for name, expected in phantom_result.volumes_ml.items():
        assert volumes_ml[name] == pytest.approx(expected)


def test_undeclared_label_value_raises(logic, nodes, phantom_result, label_path):
    write_nifti(map_voxels(phantom_result.labels, lambda a: a + (a == 3)), label_path)
    with pytest.raises(InputError, match="contains the value 4"):
        logic.link(load_label_volume(label_path), "brain", **nodes)


def test_labels_outside_the_scans_raise(logic, nodes, phantom_result, label_path):
    write_nifti(translate_volume(phantom_result.labels, (300, 0, 0)), label_path)
    with pytest.raises(InputError, match="lie outside"):
        logic.link(load_label_volume(label_path), "brain", **nodes)
    assert not get_segmentation_nodes()
