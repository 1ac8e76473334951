import csv
from types import SimpleNamespace

import pytest
import slicer

from support.host.application import start_host
from support.panels import (
    click_button,
    get_selected_names,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
)
from support.scenes import (
    get_segmentation_nodes,
    import_scene,
    load_scene,
    load_volumes,
    paint_cube,
    save_scene,
)


@pytest.fixture(scope="module")
def edited_scene(phantom_files, tmp_path_factory):
    """A saved scene whose oedema was replaced by a renamed cube, and the panel's two tables."""
    host, nodes = start_host(), load_volumes(phantom_files)
    panel = open_panel(host)
    panel.ui.cpuCheckBox.checked = True
    run_segmentation(host, panel)
    (node,), original_table = get_segmentation_nodes(), read_table(host, panel)
    click_button(panel.ui.show3DButton)  # edits must also work beside a surface
    paint_cube(node, "MPUNet_2", nodes["t1ce"])
    node.GetSegmentation().GetSegment("MPUNet_2").SetName("=Cube")
    table, path = read_table(host, panel), tmp_path_factory.mktemp("edited") / "scene.mrb"
    save_scene(path)
    host.reset()
    return SimpleNamespace(path=path, original_table=original_table, table=table)


@pytest.fixture
def panel(host, edited_scene):
    panel = open_panel(host)
    load_scene(edited_scene.path)
    read_table(host, panel)
    return panel


def test_edit_updates_segment_row(edited_scene):
    assert edited_scene.table["=Cube"][1] == "3.4"


def test_edit_leaves_other_regions_unchanged(edited_scene):
    assert edited_scene.table["Tumour core"] == edited_scene.original_table["Tumour core"]


def test_edit_updates_lesions(edited_scene):
    assert "Lesion 2" in edited_scene.table and "Lesion 2" not in edited_scene.original_table


def test_show_3d_creates_surface_and_centers_the_view(host, panel):
    centering_count = host.layout_manager.centering_count
    (node,) = get_segmentation_nodes()
    node.RemoveClosedSurfaceRepresentation()
    click_button(panel.ui.show3DButton)
    assert node.GetSegmentation().ContainsRepresentation("Closed surface")
    assert host.layout_manager.centering_count == centering_count + 1


def test_edit_button_opens_segment_editor(host, panel):
    (node,) = get_segmentation_nodes()
    click_button(panel.ui.editButton)
    assert host.selected_module == "SegmentEditor"
    assert host.editor_state == {"segmentation": node, "source": slicer.util.getNode("t1ce")}


def test_save_button_writes_escaped_csv(host, panel, tmp_path):
    host.file_dialog_path = tmp_path / "table.csv"
    click_button(panel.ui.saveButton)
    with host.file_dialog_path.open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[2][:3] == ["'=Cube", "segment", "3.375"]


def test_empty_result_shows_message(host, panel):
    (node,) = get_segmentation_nodes()
    for segment_id in node.GetSegmentation().GetSegmentIDs():
        node.GetSegmentation().ClearSegment(segment_id)
    assert read_table(host, panel)["Tumour core"][1] == "0.0"
    expected = ["Nothing was found.", *panel.logic.warnings(node)]
    assert panel.ui.warningLabel.text.splitlines() == expected


@pytest.fixture
def closed_panel(host, panel):
    slicer.mrmlScene.Clear(0)
    host.process_events()
    return panel


def test_closing_scene_clears_panel(closed_panel):
    assert not closed_panel.ui.table.visible and not any(get_selected_names(closed_panel).values())


def test_loading_scene_restores_table(host, closed_panel, edited_scene):
    load_scene(edited_scene.path)
    assert read_table(host, closed_panel) == edited_scene.table


def test_loading_scene_restores_inputs(host, closed_panel, edited_scene, phantom_files):
    load_scene(edited_scene.path)
    host.process_events()
    assert get_selected_names(closed_panel) == {key: key for key in phantom_files}
    assert closed_panel.ui.cpuCheckBox.checked


@pytest.fixture
def imported_panel(host, panel, edited_scene):
    import_scene(edited_scene.path)
    host.process_events()
    return panel


def test_importing_scene_keeps_inputs_selected(imported_panel):
    assert all(get_selected_names(imported_panel).values())


def test_importing_scene_keeps_result_selected(imported_panel):
    assert imported_panel.ui.resultSelector.currentNode() and imported_panel.ui.table.visible


def test_selecting_no_result_hides_table(panel):
    select_item(panel.ui.resultSelector, "None")
    assert not panel.ui.table.visible
