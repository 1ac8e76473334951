"""Running a segmentation from the panel."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import slicer

from mpunet.imaging.resampling import interpolate_at_points
from mpunet.imaging.volume import RAS_TO_LPS
from mpunet.io.readers import read_volume
from support.host.views import VIEW_SIZE
from support.panels import (
    click_button,
    get_selected_names,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
)
from support.scenes import get_segmentation_nodes, load_volumes, render_slice_view
from support.studies import map_voxels


def segment_real_case(host, files, model_title):
    view = host.layout_manager.list_visible_views()[0]
    load_volumes(files)
    panel = open_panel(host)
    select_item(panel.ui.modelComboBox, model_title)
    run_segmentation(host, panel)
    return SimpleNamespace(panel=panel, view=view, ground_truth=read_volume(files["seg"]))


@pytest.fixture(scope="class")
def real_run(request, host):
    files = request.getfixturevalue(request.cls.files_fixture)
    return segment_real_case(host, files, request.cls.model_title)


class RealCaseTests:
    def test_all_sequences_are_selected(self, real_run):
        assert all(get_selected_names(real_run.panel).values())

    def test_device_is_shown(self, real_run):
        assert "Device: " in real_run.panel.ui.deviceLabel.text

    def test_overlay_matches_ground_truth(self, real_run, tmp_path):
        overlay = np.ptp(render_slice_view(tmp_path / "view.png"), axis=2)[::-1].ravel() > 12
        rows, columns = np.indices((VIEW_SIZE, VIEW_SIZE)).reshape(2, -1)
        xy_to_ras = slicer.util.arrayFromVTKMatrix(real_run.view.GetSliceNode().GetXYToRAS())
        points = (RAS_TO_LPS @ xy_to_ras @ [columns, rows, 0 * rows, 0 * rows + 1])[:3].T
        foreground = map_voxels(real_run.ground_truth, lambda array: np.float32(array != 0))
        expected = interpolate_at_points(foreground, points) > 0.5
        assert expected.sum() > 2000
        assert 2 * np.sum(overlay & expected) / (overlay.sum() + expected.sum()) > 0.8


class TestGlioma(RealCaseTests):
    files_fixture, model_title = "glioma_files", "Glioma"


class TestProstate(RealCaseTests):
    files_fixture, model_title = "prostate_files", "Prostate zones"

    def test_psa_gives_density(self, host, real_run):
        real_run.panel.ui.psaSpinBox.value = 6.0
        _, volume_ml = read_table(host, real_run.panel)["Whole gland"]
        (density,) = re.findall(r"([\d.]+)&nbsp;ng/mL", real_run.panel.ui.headlineLabel.text)
        assert float(density) == pytest.approx(6 / float(volume_ml), abs=0.002)

    def test_gland_diameters_are_plausible(self, host, real_run):
        size, _ = read_table(host, real_run.panel)["Whole gland"]
        assert [25 < int(diameter) < 70 for diameter in size.split()[::2]] == [True] * 3


@pytest.fixture
def running_panel(host, nodes):
    panel = open_panel(host)
    click_button(panel.ui.segmentButton)
    return panel


def test_run_disables_inputs(running_panel):
    assert not running_panel.ui.segmentButton.enabled and not running_panel.ui.modelComboBox.enabled


def test_cancel_restores_controls(running_panel):
    ui = running_panel.ui
    click_button(ui.cancelButton)
    assert ui.errorLabel.text == "Cancelled."
    assert not ui.progressBar.visible and ui.segmentButton.enabled


def test_closing_scene_stops_run(host, running_panel):
    host.wait_until(lambda: running_panel.ui.progressBar.format == "Starting")
    worker = running_panel.logic.worker
    slicer.mrmlScene.Clear(0)
    host.process_events()
    assert not worker.alive and not worker.directory.exists()
    assert not running_panel.ui.progressBar.visible


@pytest.fixture(scope="class")
def consecutive_runs(host, nodes):
    """A cancelled run, one without T2, and one with T2 as FLAIR; the second's warning."""
    panel = open_panel(host)
    click_button(panel.ui.segmentButton)
    click_button(panel.ui.cancelButton)
    select_item(panel.inputs.selectors["t2"], "None")
    run_segmentation(host, panel)
    warning = panel.ui.warningLabel.text if panel.ui.warningLabel.visible else ""
    select_item(panel.inputs.selectors["flair"], "t2")
    run_segmentation(host, panel)
    return SimpleNamespace(ui=panel.ui, warning=warning)


class TestConsecutiveRuns:
    def test_warning_is_shown(self, consecutive_runs):
        assert "lacks T2" in consecutive_runs.warning

    def test_input_error_is_shown(self, consecutive_runs):
        assert "looks like T2" in consecutive_runs.ui.errorLabel.text

    def test_input_error_restores_controls(self, consecutive_runs):
        assert consecutive_runs.ui.segmentButton.enabled

    def test_previous_result_is_kept_but_deselected(self, consecutive_runs):
        assert not consecutive_runs.ui.table.visible and len(get_segmentation_nodes()) == 1
