"""A prostate study, from Slicer's DICOM database to the report and the DICOM exports."""

import qt
import slicer

from scenarios.application import close_scene, select_module, wait_for_main_window
from scenarios.panel import (
    MODULE_TITLE,
    click_table_row,
    edit_result,
    get_panel,
    get_selected_names,
    read_table,
    run_segmentation,
    write_output,
)
from scenarios.runner import DIRECTORY, sleep, wait_until
from scenarios.user_input import choose_path, click, enter_text, select_item


async def load_dicom_study():
    await close_scene()
    window = slicer.util.mainWindow()
    action = window.findChild(qt.QAction, "LoadDICOMAction")
    await click(window.findChild(qt.QToolBar, "MainToolBar").widgetForAction(action))
    await wait_until(lambda: slicer.util.selectedModule() == "DICOM")
    widget = slicer.modules.DICOMWidget
    await click(widget.ui.importButton, qt.QPoint(20, 10))
    await choose_path(DIRECTORY / "prostate")
    patient_table = widget.browserWidget.dicomBrowser.dicomTableManager().patientsTable()
    await wait_until(lambda: patient_table.tableView().model().rowCount())
    await wait_for_main_window()
    view = patient_table.tableView()
    await click(view.viewport(), qt.QPoint(40, view.rowViewportPosition(0) + 5))
    await sleep(1)
    await click(widget.browserWidget.loadButton)
    await wait_until(lambda: len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 2)
    await wait_for_main_window()


async def segment_prostate():
    await select_module(MODULE_TITLE)
    await select_item(get_panel().ui.modelComboBox, "Prostate")
    assert get_selected_names().keys() == {"t2", "adc"}
    await run_segmentation()
    await enter_text(get_panel().ui.psaSpinBox, "6")
    assert 25 < float((await read_table())["Whole gland"]) < 70
    await click_table_row("Whole gland")


async def report_prostate():
    ui = get_panel().ui
    await edit_result("Red")
    assert "Saved" in await write_output(ui.reportButton, "prostate.pdf")
    await enter_text(ui.marginSpinBox, "5")
    for title, suffix in [
        ("RTSTRUCT", ".rtstruct.dcm"),
        ("DICOM SEG", ".dcm"),
        ("DICOM PDF", ".pdf.dcm"),
        ("STL", ".stl"),
    ]:
        await select_item(ui.formatComboBox, title)
        assert "Saved" in await write_output(ui.exportButton, f"prostate{suffix}")
