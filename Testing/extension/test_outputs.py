"""Reports and exports of an edited result, from the panel and from the console."""

import json
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import slicer

from mpunet import InputError
from mpunet.io.readers import read_volume
from support.panels import (
    click_and_wait,
    click_check_box,
    open_panel,
    read_table,
    run_segmentation,
    select_item,
)
from support.scenes import (
    add_dicom_volume,
    add_volume,
    create_linear_transform,
    export_labels,
    get_segmentation_nodes,
    load_volumes,
    paint_cube,
    set_parent_transform,
)
from support.studies import compute_region_dice, sample_rigid_transform


@pytest.fixture(scope="class")
def case(host, phantom, tmp_path_factory):
    """An edited result, whose T1ce is from the DICOM database, under a transform of the user's."""
    directory, volumes = tmp_path_factory.mktemp("dicom"), phantom[0]
    nodes = {"flair": add_volume(volumes["flair"], "Roe flair")}
    nodes["t1ce"] = add_dicom_volume(host, volumes["t1ce"], directory, "Roe T1 +C")
    parent = sample_rigid_transform(np.random.default_rng(0), np.zeros(3), 30, 5)
    set_parent_transform(nodes["t1ce"], create_linear_transform(parent))
    nodes["flair"].SetAndObserveTransformNodeID(nodes["t1ce"].GetTransformNodeID())
    panel = open_panel(host)
    run_segmentation(host, panel)
    (node,) = get_segmentation_nodes()
    paint_cube(node, "MPUNet_1", nodes["t1ce"], 45)
    read_table(host, panel)
    return SimpleNamespace(panel=panel, ui=panel.ui, logic=panel.logic, node=node, nodes=nodes)


def save_with_button(host, case, button, path):
    host.file_dialog_path = path
    assert click_and_wait(host, case.panel, button) < 0.2
    return case.ui.outputLabel.text


class TestEditedDicomCase:
    def test_report_has_the_edit_and_no_name(self, host, case, tmp_path):
        status = save_with_button(host, case, case.ui.reportButton, tmp_path / "report.json")
        assert status.startswith("Saved report.json"), status
        text = (tmp_path / "report.json").read_text()
        assert json.loads(text)["label_origin"] == "edited" and "Roe" not in text
        assert json.loads(text)["volumes_ml"]["Necrotic and non-enhancing core"] == 3.375

    def test_report_names_the_patient_on_request(self, host, case, tmp_path):
        click_check_box(case.ui.patientCheckBox)
        save_with_button(host, case, case.ui.reportButton, tmp_path / "report.json")
        assert "Roe, Jane" in (tmp_path / "report.json").read_text()

    def test_report_without_suffix_is_pdf(self, host, case, tmp_path):
        save_with_button(host, case, case.ui.reportButton, tmp_path / "report")
        assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")

    def test_rtstruct_refers_to_the_series(self, host, case, tmp_path):
        case.ui.marginSpinBox.value = 5
        save_with_button(host, case, case.ui.exportButton, tmp_path / "plan.dcm")
        dataset = pydicom.dcmread(tmp_path / "plan.rtstruct.dcm")
        contour = dataset.ROIContourSequence[0].ContourSequence[0]
        assert contour.ContourImageSequence[0].ReferencedSOPInstanceUID in host.dicom_files
        assert dataset.StructureSetROISequence[0].ROIGenerationAlgorithm == "SEMIAUTOMATIC"
        assert any("5 mm" in roi.ROIName for roi in dataset.StructureSetROISequence)

    def test_label_map_overlays_the_scans_file(self, host, case, tmp_path):
        select_item(case.ui.formatComboBox, "NRRD label map")
        save_with_button(host, case, case.ui.exportButton, tmp_path / "labels.nrrd")
        expected = export_labels(case.node, case.nodes["t1ce"])
        assert min(compute_region_dice(expected, read_volume(tmp_path / "labels.nrrd"))[:1]) == 1

    def test_console_keeps_a_foreign_file(self, case, tmp_path):
        path = tmp_path / "report.pdf"
        path.write_text("Signed report")
        with pytest.raises(InputError, match="not recorded as our output"):
            case.logic.save_report(case.node, path)
        assert path.read_text() == "Signed report"

    def test_scan_is_never_replaced(self, host, case):
        path = next(iter(host.dicom_files.values()))
        alias = path.with_name("alias.dcm")
        alias.hardlink_to(path)
        with pytest.raises(InputError, match="is one of the inputs"):
            case.logic.export(case.node, alias, overwrite=True)

    def test_outputs_leave_no_scan_on_disk(self, case):
        assert not list(case.logic.worker.directory.glob("*.npy"))

    def test_dicom_export_of_another_scan_offers_a_new_series(
        self, host, case, phantom_files, tmp_path
    ):
        slicer.mrmlScene.Clear(0)
        load_volumes(phantom_files)
        host.process_events()
        run_segmentation(host, case.panel)
        select_item(case.ui.formatComboBox, "DICOM SEG")
        status = save_with_button(host, case, case.ui.exportButton, tmp_path / "seg.dcm")
        assert "must refer to a DICOM series" in status and not list(tmp_path.iterdir())
        click_and_wait(host, case.panel, case.ui.withImagesButton)
        assert pydicom.dcmread(tmp_path / "seg.dcm").Modality == "SEG"
