"""The longest block of the test host's event loop, in CPU time, for each action in the panel.

The host renders nothing, so desktop Slicer adds the time for that. Needs slicer-core.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import list_test_cases, parse_options
from benchmarks.volumes import read_volumes
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from support import panels, scenes
from support.host.application import start_host

# By size, the number of voxels that replace each one along (slice, row, column).
UPSAMPLING = {"usual": (1, 1, 1), "large": (2, 2, 2)}


def upsample_volume(volume, factors):
    array = volume.array
    for axis, factor in enumerate(factors):
        array = array.repeat(factor, axis)
    return Volume(array, volume.index_to_lps @ np.diag([*(1 / np.array(factors)), 1]))


def measure_blocks(host, volumes, directory):
    """Yield each action's name and its longest block in seconds."""
    panel = panels.open_panel(host)
    for key, volume in volumes.items():
        scenes.add_volume(volume, key)
    host.process_events()
    ui = panel.ui
    yield "segment", panels.run_segmentation(host, panel)
    panels.click_button(ui.sideBySideButton)
    yield "side by side", panels.wait_for_views(host, panel)
    start_time = time.process_time()
    panel.results.node.GetSegmentation().ClearSegment("MPUNet_1")
    yield "first edit", time.process_time() - start_time
    yield "measure", host.wait_until(lambda: ui.table.enabled)
    host.file_dialog_path = directory / "report.pdf"
    yield "report", panels.click_and_wait(host, panel, ui.reportButton)
    host.file_dialog_path = directory / "surfaces.stl"
    panels.select_item(ui.formatComboBox, "STL")
    yield "export", panels.click_and_wait(host, panel, ui.exportButton)
    assert ui.outputLabel.text.startswith("Saved"), ui.outputLabel.text


if __name__ == "__main__":
    options, host = parse_options(__doc__, UPSAMPLING), start_host()
    case = max(
        list_test_cases(options, "brain"),
        key=lambda case: read_volume(next(case.glob("*_seg.nii.gz"))).nonzero_ml,
    )
    scans = read_volumes(case)
    for size in options.only:
        volumes = {key: upsample_volume(scan, UPSAMPLING[size]) for key, scan in scans.items()}
        print(f"{size}: {case.name}, the largest tumour, on {volumes['t1ce'].array.shape} voxels")
        with tempfile.TemporaryDirectory() as directory:
            for action, seconds in measure_blocks(host, volumes, Path(directory)):
                print(f"  {action}: {seconds:.3f} s", flush=True)
        host.reset()
