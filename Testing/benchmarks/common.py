"""The options, inputs and timers that the benchmarks share."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# The module's directory also contains the Slicer layer, which is not installed with the engine.
sys.path.insert(0, str(Path(__file__).parents[2] / "MPUNetSegmentation"))

# Relative to MPUNET_DATA.
RAW_HEAD = "heads/TCGA-FG-6692"
DICOM_STUDY = "dicom/ProstateX-0000"


class ProcessMeasurement(NamedTuple):
    seconds: float
    peak_gb: float
    stdout: str


def index_benchmarks(*functions):
    """Return `measure_NAME` functions by the NAME that `--only` takes."""
    return {function.__name__.removeprefix("measure_"): function for function in functions}


def parse_options(description, choices, **defaults):
    """Parse CASES, `--only` from `choices`, and an option for each of `defaults`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", type=Path, help="contains brain/train, brain/test, prostate/test")
    parser.add_argument("--only", nargs="+", choices=list(choices), default=list(choices))
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", default=default, help="default: %(default)s")
    options = parser.parse_args()
    data_directory = os.environ.get("MPUNET_DATA")
    options.data_directory = Path(data_directory) if data_directory else None
    return options


def list_test_cases(options, model_name):
    return sorted((options.cases / model_name / "test").iterdir())


def find_scan_files(case_directory):
    """Return a case's files by sequence key, without the ground truth."""
    files = {
        path.name.removesuffix(".nii.gz").split("_")[-1]: path
        for path in sorted(case_directory.glob("*.nii.gz"))
    }
    return {key: path for key, path in files.items() if key != "seg"}


def find_label_file(case_directory):
    return next(case_directory.glob("*_seg.nii.gz"))


def time_process(module, *arguments):
    """Run `python -m module arguments`, and return its ProcessMeasurement."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    monitor = [sys.executable, "-S", "-P", Path(__file__).with_name("monitor.py"), *command]
    stdout = subprocess.run(monitor, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, kilobytes = map(float, stdout.split()[-2:])
    return ProcessMeasurement(seconds, kilobytes / 1e6, stdout)


def time_segment_command(model_name, study, output_path, *options):
    """Run `mpunet segment`, replacing `output_path`, and return its ProcessMeasurement."""
    arguments = model_name, study, "--overwrite", "-o", output_path, *options
    return time_process("mpunet", "segment", *arguments)


def time_call(function):
    """Return the seconds that `function()` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def print_durations(title, seconds, suffix=""):
    median, maximum = statistics.median(seconds), max(seconds)
    print(f"{title}: median {median:.2f} s, at most {maximum:.2f} s {suffix}", flush=True)
