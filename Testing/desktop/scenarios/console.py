"""The manual's examples, in the namespace of Slicer's Python console."""

import contextlib
import re
import sys
from pathlib import Path

import slicer

from scenarios.application import add_data, close_scene
from scenarios.panel import wait_for_run
from scenarios.runner import DIRECTORY

_MANUAL = Path(__file__).parents[3] / "docs/scripting.md"


async def run_console_examples():
    case_directory = DIRECTORY / "patients/001"
    await add_data(case_directory)
    console_section = _MANUAL.read_text("utf-8").partition("## In Python, outside Slicer")[0]
    with contextlib.chdir(DIRECTORY):
        for example in re.findall(r"```python\n(.*?)```", console_section, re.DOTALL):
            exec(example, vars(sys.modules["__main__"]))
            await wait_for_run()
    assert "Oedema" in (case_directory / "volumes.csv").read_text("utf-8")
    saved_node = slicer.util.loadSegmentation(str(case_directory / "tumour.seg.nrrd"))
    assert saved_node.GetSegmentation().GetNumberOfSegments() == 3
    await close_scene()
