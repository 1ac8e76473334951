"""A prepared glioma study: segmenting, cancelling, editing and storing the scene."""

import numpy as np
import slicer

from scenarios.application import add_data, close_scene, save_scene
from scenarios.panel import (
    edit_result,
    get_panel,
    get_selected_names,
    read_table,
    run_segmentation,
    wait_for_run,
)
from scenarios.runner import DIRECTORY, sleep, wait_until
from scenarios.user_input import click

_EXPECTED_SELECTION = {key: key for key in ("t1", "t1ce", "t2", "flair")}


def _list_results():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


async def load_glioma():
    await add_data(DIRECTORY / "patients/001")
    await wait_until(lambda: get_panel().ui.segmentButton.enabled)
    assert get_selected_names() == _EXPECTED_SELECTION


async def cancel_run():
    ui = get_panel().ui
    await click(ui.segmentButton)
    await click(ui.cancelButton)
    await wait_until(lambda: ui.segmentButton.enabled, timeout=2)
    await sleep(3)
    assert not _list_results()


async def segment_glioma():
    node = await run_segmentation()
    assert node.GetSegmentation().GetNumberOfSegments() == 3
    assert float((await read_table())["Oedema"]) > 1


async def show_surfaces():
    await click(get_panel().ui.show3DButton)
    segmentation = get_panel().results.node.GetSegmentation()
    await wait_until(lambda: segmentation.ContainsRepresentation("Closed surface"))
    bounds = np.zeros(6)
    get_panel().results.node.GetRASBounds(bounds)
    focal_point = (
        slicer.app.layoutManager().threeDWidget(0).threeDView().cameraNode().GetFocalPoint()
    )
    assert np.all(bounds[::2] < focal_point) and np.all(focal_point < bounds[1::2])
    await read_table()
    assert "Edited" not in get_panel().ui.originLabel.text


async def edit_glioma():
    await edit_result("Red")


async def reopen_scene():
    expected_rows = await read_table()
    await save_scene(DIRECTORY / "scene.mrb")
    await close_scene()
    await add_data(DIRECTORY / "scene.mrb")
    assert await read_table() == expected_rows
    assert get_selected_names() == _EXPECTED_SELECTION
    assert "Edited" in get_panel().ui.originLabel.text


async def close_scene_during_run():
    get_panel().logic.shut_down()  # a cold start outlasts the dialog
    await click(get_panel().ui.segmentButton)
    await close_scene()
    await wait_for_run()
    await sleep(3)
    assert not _list_results()
