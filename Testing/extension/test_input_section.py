import pytest
import slicer

from support.host.scene import load_volume
from support.panels import (
    click_button,
    get_selected_names,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
)
from support.scenes import add_volume, load_volumes


def test_empty_scene_disables_segment_with_reason(host):
    ui = open_panel(host).ui
    assert not ui.segmentButton.enabled and "FLAIR" in ui.validationLabel.text


def test_sample_button_loads_the_models_study(host, phantom_files):
    panel = open_panel(host)
    host.sample_files["MPUNetGlioma"] = phantom_files.values()
    click_button(panel.ui.sampleDataButton)
    host.process_events()
    assert panel.ui.segmentButton.enabled and not panel.ui.sampleDataButton.visible


def test_failed_sample_download_shows_error(host):
    ui = open_panel(host).ui
    click_button(ui.sampleDataButton)
    assert "could not be downloaded" in host.dialogs[0] and ui.sampleDataButton.enabled


def test_intended_use_is_shown(host):
    assert "research" in open_panel(host).ui.intendedUseLabel.text


def test_new_volumes_are_selected_by_name(host, phantom_files):
    panel = open_panel(host)
    load_volumes(phantom_files)
    host.process_events()
    assert get_selected_names(panel) == {key: key for key in phantom_files}
    assert panel.ui.segmentButton.enabled


def test_duplicate_selection_disables_segment(host, nodes):
    panel = open_panel(host)
    select_item(panel.inputs.selectors["t2"], "flair")
    assert not panel.ui.segmentButton.enabled and "twice" in panel.ui.segmentButton.toolTip


@pytest.fixture
def two_patient_panel(host, phantom):
    for name in ("a_t2", "b_t2"):
        add_volume(phantom[0]["t2"], name)
    return open_panel(host)


def test_ambiguous_names_are_not_selected(two_patient_panel):
    assert get_selected_names(two_patient_panel)["t2"] is None


def test_removed_volume_is_not_replaced(host, two_patient_panel):
    panel = two_patient_panel
    select_item(panel.inputs.selectors["t2"], "a_t2")
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("a_t2"))
    host.process_events()
    assert get_selected_names(panel)["t2"] is None and not panel.ui.segmentButton.enabled


def add_model(host, directory):
    panel = open_panel(host)
    host.file_dialog_path = directory
    click_button(panel.ui.addModelButton)
    return panel


def test_invalid_model_directory_shows_error(host, tmp_path):
    add_model(host, tmp_path)
    assert "is not a model" in host.dialogs[0]


def test_custom_model_segments_with_its_own_selectors(host, toy_run):
    for key in ("alpha", "beta", "gamma"):
        load_volume(toy_run / f"cases/case0/{key}.nii.gz")
    panel = add_model(host, toy_run / "model")
    run_segmentation(host, panel)
    assert list(read_table(host, panel)) == ["Shell", "Kernel <b>"]


def test_custom_model_is_listed_after_restart(host, toy_run):
    add_model(host, toy_run / "model").cleanup()
    host.widget = None
    slicer.mrmlScene.Clear(0)  # the parameter node names the model too
    assert open_panel(host).ui.modelComboBox.findText("model") >= 0
