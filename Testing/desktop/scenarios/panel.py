"""Operating the module's panel."""

import slicer

from scenarios.application import paint_stroke, select_module
from scenarios.runner import DIRECTORY, sleep, wait_until
from scenarios.user_input import choose_path, click, click_row

MODULE_TITLE = "MPU-Net Segmentation"
OUTPUT_DIRECTORY = DIRECTORY / "outputs"

_RUN_TIMEOUT_SECONDS = 180


def get_panel():
    return slicer.modules.MPUNetSegmentationWidget


def get_selected_names():
    return {key: node.GetName() for key, node in get_panel().inputs.volumes.items() if node}


async def wait_for_run():
    await sleep(0.2)
    await wait_until(lambda: not get_panel().logic.running, _RUN_TIMEOUT_SECONDS)


async def wait_for_views():
    await wait_until(lambda: not get_panel().results.review.updating_views)


async def read_table():
    """Return the volume column's text by row name, once it is up to date."""
    table = get_panel().ui.table
    await sleep(0.5)
    await wait_until(lambda: table.visible and table.enabled and table.rowCount)
    last_column = table.columnCount - 1
    return {
        table.item(row, 0).text().strip(): table.item(row, last_column).text()
        for row in range(table.rowCount)
    }


async def click_table_row(name):
    await click_row(get_panel().ui.table, list(await read_table()).index(name))
    await wait_for_views()


async def run_segmentation():
    """Press Segment, and return the result's node."""
    panel = get_panel()
    await click(panel.ui.segmentButton)
    await wait_for_run()
    assert not panel.ui.errorLabel.visible, panel.ui.errorLabel.text
    await read_table()
    await wait_for_views()
    return panel.results.node


async def edit_result(view_name):
    """Paint in the Segment Editor, return, and check that the panel shows the edit."""
    ui, initial_rows = get_panel().ui, await read_table()
    await click(ui.editButton)
    await wait_until(lambda: slicer.util.selectedModule() == "SegmentEditor")
    await wait_for_views()
    await paint_stroke(view_name)
    await select_module(MODULE_TITLE)
    assert await read_table() != initial_rows
    assert "Edited" in ui.originLabel.text


async def write_output(button, file_name):
    """Press a button that asks for a file name, and return the status message."""
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    await click(button)
    await choose_path(OUTPUT_DIRECTORY / file_name)
    await wait_for_run()
    return get_panel().ui.outputLabel.text
