"""Runs the scenarios in the desktop Slicer that SLICER_EXECUTABLE names."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from package import SLICER_VERSIONS, build_archive

SCENARIOS_DIRECTORY = Path(__file__).with_name("scenarios")
TIMEOUT_SECONDS = 3600  # a fresh Slicer downloads PyTorch


@dataclass(frozen=True)
class DesktopRun:
    directory: Path

    def read_events(self, key):
        path = self.directory / "events.jsonl"
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        return [event for event in map(json.loads, lines) if key in event]

    def list_processes(self):
        """Return the processes that Slicer started, by a variable that they inherit."""
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("MPUNET_DESKTOP_DIRECTORY")
            == str(self.directory)
        ]


@pytest.fixture(scope="session")
def slicer_executable():
    if not os.environ.get("SLICER_EXECUTABLE"):
        pytest.skip("SLICER_EXECUTABLE names no desktop Slicer")
    return os.environ["SLICER_EXECUTABLE"]


@pytest.fixture(scope="session")
def slicer_environment(slicer_executable):
    """The environment without this checkout's path, and with a virtual screen if there is none."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    if sys.platform != "linux" or "DISPLAY" in environment:
        yield environment
        return
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield environment | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


@pytest.fixture(scope="session")
def desktop_run(slicer_executable, slicer_environment, tmp_path_factory, request):
    run = DesktopRun(tmp_path_factory.mktemp("desktop", numbered=False))
    for version in SLICER_VERSIONS:
        build_archive(run.directory, version)
    _copy_scans(run.directory, request)
    environment = slicer_environment | {"MPUNET_DESKTOP_DIRECTORY": str(run.directory)}
    options = ["--no-splash", "--disable-settings", "--keep-temporary-settings"]
    command = [slicer_executable, *options, "--ignore-slicerrc", "--python-script"]
    with (run.directory / "slicer.log").open("wb") as log:
        for arguments in (["reset_settings.py", "--no-main-window"], ["main.py"]):
            arguments[0] = SCENARIOS_DIRECTORY / arguments[0]
            subprocess.run(
                command + arguments, env=environment, stdout=log, stderr=log, timeout=600
            )
    _wait_for_restarted_application(run)
    yield run
    for process in run.list_processes():
        process.kill()


def _copy_scans(directory, request):
    """Provide real scans if MPUNET_DATA has them, else the phantom alone."""
    has_data = bool(os.environ.get("MPUNET_DATA"))
    files = request.getfixturevalue("glioma_files" if has_data else "phantom_files")
    (directory / "patients/001").mkdir(parents=True)
    for key in ("t1", "t1ce", "t2", "flair"):
        shutil.copy(files[key], directory / f"patients/001/{key}.nii.gz")
    if has_data:
        data_directory = request.getfixturevalue("data_directory")
        shutil.copytree(data_directory / "dicom/ProstateX-0000", directory / "prostate")
        ignored = shutil.ignore_patterns("*mask*")
        shutil.copytree(data_directory / "heads/TCGA-FG-6692", directory / "head", ignore=ignored)


def _wait_for_restarted_application(run):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while run.list_processes() and time.monotonic() < deadline:
        started = run.read_events("pid")
        if len(started) > 1 and not psutil.pid_exists(started[-1]["pid"]):
            break
        time.sleep(1)
