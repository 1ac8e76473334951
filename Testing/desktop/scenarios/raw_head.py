"""A head as it was scanned, from loading to the report and RTSTRUCT."""

import slicer

from scenarios.application import add_data
from scenarios.panel import (
    click_table_row,
    edit_result,
    get_panel,
    run_segmentation,
    wait_for_run,
    wait_for_views,
    write_output,
)
from scenarios.runner import DIRECTORY, wait_until
from scenarios.user_input import click, select_item


def _list_slice_widgets():
    return [slicer.app.layoutManager().sliceWidget(f"MPUNet{index}") for index in range(4)]


def _list_shown_volumes():
    widgets = _list_slice_widgets()
    assert all(widget.visible for widget in widgets)
    return [widget.mrmlSliceCompositeNode().GetBackgroundVolumeID() for widget in widgets]


async def segment_raw_head():
    await add_data(DIRECTORY / "head")
    await wait_until(lambda: get_panel().ui.segmentButton.enabled)
    await run_segmentation()
    await select_item(get_panel().ui.sequenceComboBox, "FLAIR")
    await wait_for_views()
    assert not any(node.GetParentTransformNode() for node in get_panel().inputs.volumes.values())


async def review_raw_head():
    await click(get_panel().ui.sideBySideButton)
    await wait_for_views()
    await click_table_row("Lesion 1")
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
    assert len(set(_list_shown_volumes())) == 4
    offsets = [widget.sliceLogic().GetSliceOffset() for widget in _list_slice_widgets()]
    assert max(offsets) - min(offsets) < 0.01, offsets


async def report_raw_head():
    ui, expected_volumes = get_panel().ui, _list_shown_volumes()
    await edit_result("MPUNet1")
    assert _list_shown_volumes() == expected_volumes
    assert "Saved" in await write_output(ui.reportButton, "head.pdf")
    assert "DICOM series" in await write_output(ui.exportButton, "head.rtstruct.dcm")
    await click(ui.withImagesButton)
    await wait_for_run()
    assert "Saved" in ui.outputLabel.text
    await wait_until(lambda: ui.table.geometry.bottom() < ui.sideBySideButton.y, timeout=3)
