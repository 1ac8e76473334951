"""Reviewing a result whose FLAIR the engine had to align."""

from types import SimpleNamespace

import numpy as np
import pytest
import slicer
from PyQt5 import QtWidgets

from mpunet.imaging.volume import RAS_TO_LPS
from support.host.application import FOUR_UP_LAYOUT, PANEL_WIDTH
from support.panels import (
    click_button,
    click_check_box,
    click_row,
    get_selected_names,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
    wait_for_views,
)
from support.scenes import (
    add_volume,
    create_linear_transform,
    get_segmentation_nodes,
    get_world_matrix,
    load_scene,
    paint_cube,
    save_scene,
    set_parent_transform,
)
from support.studies import sample_rigid_transform, translate_volume

LONG_PREFIX = "a_long_name_" * 8


@pytest.fixture(scope="class")
def run(host, phantom):
    """The FLAIR is displaced by head motion, and the T1ce lies under a transform of the user's."""
    volumes, rng = dict(phantom[0]), np.random.default_rng(1)
    centre = volumes["flair"].grid.centre_lps
    parent = sample_rigid_transform(rng, centre, 40, 10)
    volumes["t1ce"] = volumes["t1ce"].apply_transform(np.linalg.inv(parent))
    volumes["flair"] = translate_volume(volumes["flair"], (6, -5, 4))
    nodes = {key: add_volume(volume, LONG_PREFIX + key) for key, volume in volumes.items()}
    set_parent_transform(nodes["t1ce"], create_linear_transform(parent))
    flair_matrix = get_world_matrix(nodes["flair"])
    panel = open_panel(host)
    block_seconds = run_segmentation(host, panel)
    (node,) = get_segmentation_nodes()
    return SimpleNamespace(
        panel=panel,
        ui=panel.ui,
        node=node,
        nodes=nodes,
        flair_matrix=flair_matrix,
        block_seconds=block_seconds,
    )


def get_backgrounds(host):
    views = host.layout_manager.list_visible_views()
    return [view.GetBackgroundLayer().GetVolumeNode() for view in views]


def get_misalignment_mm(volume_node, volume):
    """Return how far the corners of a node are from where `volume` has them."""
    corners = np.array([[0, 0, 0, 1], [*volume.array.shape[::-1], 1]]).T
    expected = RAS_TO_LPS @ volume.index_to_lps[:, [2, 1, 0, 3]]
    return np.linalg.norm((get_world_matrix(volume_node) - expected) @ corners, axis=0).max()


@pytest.fixture
def side_by_side(host, run):
    click_button(run.ui.sideBySideButton)
    wait_for_views(host, run.panel)
    yield host.layout_manager.list_visible_views()
    if run.ui.sideBySideButton.checked:
        click_button(run.ui.sideBySideButton)
        wait_for_views(host, run.panel)


class TestReview:
    def test_panel_does_not_block(self, run):
        assert run.block_seconds < 0.2

    def test_moved_sequence_is_shown_aligned(self, host, run, phantom):
        select_item(run.ui.sequenceComboBox, "FLAIR")
        wait_for_views(host, run.panel)
        (background,) = set(get_backgrounds(host))
        assert get_misalignment_mm(run.nodes["flair"], phantom[0]["flair"]) > 8
        assert get_misalignment_mm(background, phantom[0]["flair"]) < 2

    def test_users_volume_is_unchanged(self, run):
        flair = run.nodes["flair"]
        assert flair.GetParentTransformNode() is None
        np.testing.assert_array_equal(get_world_matrix(flair), run.flair_matrix)

    def test_aligned_copy_has_its_own_equal_voxels(self, run):
        copy = run.panel.logic.get_aligned_volumes(run.node)["flair"]
        arrays = [slicer.util.arrayFromVolume(node) for node in (copy, run.nodes["flair"])]
        np.testing.assert_array_equal(*arrays, strict=True)
        assert not np.shares_memory(*arrays)

    def test_unmoved_sequence_is_not_copied(self, run):
        assert run.panel.logic.get_aligned_volumes(run.node)["t2"] is run.nodes["t2"]

    def test_aligned_copy_is_no_candidate_for_a_selector(self, run):
        select_item(run.panel.inputs.selectors["flair"], "None")
        select_item(run.ui.modelComboBox, "Glioma")
        assert get_selected_names(run.panel)["flair"] == LONG_PREFIX + "flair"

    def test_side_by_side_shows_each_aligned_sequence(self, host, run, side_by_side):
        labels = [view.GetSliceNode().GetLayoutLabel() for view in side_by_side]
        assert labels == ["T1", "T1ce", "T2", "FLAIR"]
        assert get_backgrounds(host) == [*run.panel.logic.get_aligned_volumes(run.node).values()]

    def test_scrolling_one_view_scrolls_all(self, side_by_side):
        first, expected = side_by_side[0], side_by_side[0].GetSliceOffset() + 9
        first.StartSliceOffsetInteraction()
        first.SetSliceOffset(expected)
        first.EndSliceOffsetInteraction()
        assert [view.GetSliceOffset() for view in side_by_side] == pytest.approx([expected] * 4)

    def test_segment_editor_keeps_the_sequences(self, host, run, side_by_side):
        expected = get_backgrounds(host)
        click_button(run.ui.editButton)
        wait_for_views(host, run.panel)
        host.set_editor_source(run.nodes["t1ce"])
        assert get_backgrounds(host) == expected

    def test_outline_toggle_leaves_the_bare_scans(self, run, side_by_side):
        display = run.node.GetDisplayNode()
        click_check_box(run.ui.outlineCheckBox)
        assert not display.GetVisibility2DOutline() and not display.GetVisibility2DFill()
        click_check_box(run.ui.outlineCheckBox)
        assert display.GetVisibility2DOutline()

    def test_leaving_side_by_side_restores_the_layout(self, host, run, side_by_side):
        click_button(run.ui.sideBySideButton)
        wait_for_views(host, run.panel)
        layout_node = host.layout_manager.layout_logic.GetLayoutNode()
        assert layout_node.GetViewArrangement() == FOUR_UP_LAYOUT

    def test_new_scan_ends_side_by_side(self, host, run, side_by_side, phantom):
        backgrounds = get_backgrounds(host)
        node = add_volume(phantom[0]["t2"], "other")
        host.application_logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
        host.application_logic.PropagateVolumeSelection()
        assert get_backgrounds(host) == backgrounds
        host.wait_until(lambda: not run.ui.sideBySideButton.checked)
        slicer.mrmlScene.RemoveNode(node)

    @pytest.mark.parametrize("name", ["Lesion 1", "Enhancing lesion 1"])
    def test_row_click_draws_diameters_in_the_axial_slice(self, host, run, name):
        view = host.layout_manager.list_visible_views()[0]
        view.SetSliceOffset(-500)
        click_row(host, run.panel, name)
        lines = run.panel.results.review.lines.nodes
        row = next(row for row in run.panel.logic.measure(run.node) if row.name == name)
        expected = row.longest_axial_mm, row.perpendicular_mm
        assert [line.GetLineLengthWorld() for line in lines] == pytest.approx(expected)
        to_slice = np.linalg.inv(
            slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetSliceToRAS())
        )
        for line in lines:
            for point in slicer.util.arrayFromMarkupsControlPoints(line):
                assert abs((to_slice @ [*point, 1])[2]) < 0.01

    def test_headlines_lead_with_the_whole_tumour(self, run):
        rows = {row.name: row for row in run.panel.logic.measure(run.node)}
        text = run.ui.headlineLabel.text
        assert 0 < text.index("Whole tumour") < text.index("Enhancing tumour")
        assert f"{rows['Whole tumour'].volume_ml:.1f}&nbsp;mL" in text

    def test_no_row_is_repeated(self, host, run):
        assert run.ui.table.rowCount == 6
        assert list(read_table(host, run.panel))[2:] == [
            "Enhancing tumour",
            "Tumour core",
            "Lesion 1",
            "Enhancing lesion 1",
        ]

    def test_swatch_has_the_segment_color(self, run):
        image = run.ui.table.raw.item(1, 0).icon().pixmap(12).toImage()
        assert image.pixelColor(5, 5).getRgb()[:3] == (140, 224, 228)

    def test_panel_fits_its_width(self, host, run):
        host.process_events()
        table = run.ui.table.raw
        assert run.panel.parent.raw.minimumSizeHint().width() <= PANEL_WIDTH
        assert table.horizontalHeader().length() <= table.viewport().width()
        for button in run.panel.parent.raw.findChildren(QtWidgets.QAbstractButton):
            assert not button.isVisible() or button.width() >= button.minimumSizeHint().width()

    def test_form_reserves_the_height_of_wrapped_text(self, host, run):
        form = run.ui.resultButton.raw.parentWidget()
        host.wait_until(lambda: form.minimumHeight() == form.heightForWidth(form.width()) > 0)

    def test_edit_removes_the_diameters(self, host, run):
        click_row(host, run.panel, "Lesion 1")
        paint_cube(run.node, "MPUNet_1", run.nodes["t1ce"])
        read_table(host, run.panel)
        wait_for_views(host, run.panel)
        assert not slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")

    def test_saved_scene_keeps_alignment_but_no_diameters(self, host, run, phantom, tmp_path):
        click_row(host, run.panel, "Lesion 1")
        save_scene(tmp_path / "scene.mrb")
        load_scene(tmp_path / "scene.mrb")
        read_table(host, run.panel)
        select_item(run.ui.sequenceComboBox, "FLAIR")
        wait_for_views(host, run.panel)
        assert get_misalignment_mm(get_backgrounds(host)[0], phantom[0]["flair"]) < 2
        assert not slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")

    def test_closing_the_scene_ends_side_by_side(self, host, run, side_by_side):
        slicer.mrmlScene.Clear(0)
        host.process_events()
        layout_node = host.layout_manager.layout_logic.GetLayoutNode()
        assert layout_node.GetViewArrangement() == FOUR_UP_LAYOUT
