"""Times every interface. MPUNET_DATA adds raw scans; --voxels 10 upsamples all inputs."""

import dataclasses
import shutil
import tempfile
from pathlib import Path

import numpy as np
import slicer

from benchmarks.common import (
    DICOM_STUDY,
    RAW_HEAD,
    find_scan_files,
    index_benchmarks,
    list_test_cases,
    parse_options,
    print_durations,
    time_call,
    time_process,
    time_segment_command,
)
from benchmarks.upsampling import upsample_inputs
from mpunet import Segmenter
from mpunet.io.readers import read_volume
from mpunet.models.registry import CONFIG_FILE, find_model
from mpunet.utils.process import tune_allocator
from mpunet.utils.serialization import write_record
from support.host.application import start_host
from support.panels import open_panel, run_segmentation, select_item
from support.scenes import load_volumes
from support.studies import create_study

MODEL_NAMES = ("brain", "prostate")
REPEAT_COUNT = 3


def measure_command_line(options, temporary_directory):
    jobs = {name: (name, list_test_cases(options, name), "labels.nii.gz") for name in MODEL_NAMES}
    if data := options.data_directory:
        jobs["raw head"] = "brain", [data / RAW_HEAD] * REPEAT_COUNT, "labels.nii.gz"
        jobs["DICOM to SEG"] = "prostate", [data / DICOM_STUDY] * REPEAT_COUNT, "labels.dcm"
    for title, (model_name, studies, file_name) in jobs.items():
        output_path = temporary_directory / file_name
        runs = [time_segment_command(model_name, study, output_path) for study in studies]
        peak_gb = max(run.peak_gb for run in runs)
        print_durations(
            f"Command line, {title}", [run.seconds for run in runs], f"{peak_gb:.1f} GB"
        )
    print_durations(
        "--help", [time_process("mpunet", "--help").seconds for _ in range(REPEAT_COUNT)]
    )


def measure_input_stage(options, temporary_directory):
    """Time prepared cases with and without brain extraction, registration and classification."""
    model, output = find_model("brain"), temporary_directory / "labels.nii.gz"
    generic_model = shutil.copytree(model.directory, temporary_directory / "generic")
    preprocessing = dataclasses.replace(model.config.preprocessing, anatomy=None)
    config = dataclasses.replace(model.config, preprocessing=preprocessing)
    write_record(config, generic_model / CONFIG_FILE)

    def time_both_models(case):
        return [
            time_segment_command(name, case, output).seconds for name in ("brain", generic_model)
        ]

    cases = list_test_cases(options, "brain")
    seconds = [list(map(time_both_models, cases)) for _ in range(REPEAT_COUNT)]
    with_stage, without_stage = np.median(seconds, 0).T
    overhead = np.median(with_stage / without_stage) - 1
    print_durations("With the brain's input stage", with_stage, f"(median overhead {overhead:.0%})")
    print_durations("Without", without_stage)


def print_time_per_case(title, run, cases_directory):
    case_count = len(list(cases_directory.iterdir()))
    print_durations(f"{title}, per case", [run.seconds / case_count], f"{run.peak_gb:.1f} GB")


def measure_batch(options, temporary_directory):
    for name in MODEL_NAMES:
        root = options.cases / name / "test"
        run = time_process("mpunet", "batch", name, root, "-o", temporary_directory / name)
        print_time_per_case(f"Batch, {name}", run, root)


def measure_prepare_and_evaluate(options, temporary_directory):
    root = options.cases / "brain/test"
    common_arguments = ["--description", "brain", "-o", temporary_directory / "output"]
    for arguments in (["prepare", root, "--recipe", "brain"], ["evaluate", "brain", root]):
        run = time_process("mpunet_training", *arguments, *common_arguments)
        print_time_per_case(arguments[0], run, root)


def measure_slicer_layer(options, temporary_directory):
    host = start_host()
    titles = "arrays to labels", "console", "click to table", "event loop blocked"
    for name in MODEL_NAMES:
        segmenter, panel = Segmenter(name), open_panel(host)
        select_item(panel.ui.modelComboBox, segmenter.model.config.title)
        rows = [
            time_interfaces(host, panel, segmenter, find_scan_files(case))
            for case in list_test_cases(options, name)[:3]
        ]
        for title, seconds in zip(titles, np.transpose(rows), strict=True):
            print_durations(f"Warm, {name}, {title}", seconds)
    host.reset()


def time_interfaces(host, panel, segmenter, files):
    """Return the seconds of the engine, the console, the panel and the panel's longest block."""
    nodes = load_volumes(files)
    study = create_study({key: read_volume(path) for key, path in files.items()})
    host.process_events()
    blocked_seconds = []
    interfaces = (
        lambda: segmenter.segment_scans(study),
        lambda: panel.logic.segment(segmenter.model.directory, **nodes),
        lambda: blocked_seconds.append(run_segmentation(host, panel)),
    )
    seconds = [np.median([time_call(call) for _ in range(REPEAT_COUNT)]) for call in interfaces]
    assert not panel.ui.errorLabel.visible
    for node in nodes.values():
        slicer.mrmlScene.RemoveNode(node)
    return *seconds, max(blocked_seconds)


if __name__ == "__main__":
    tune_allocator()
    benchmarks = index_benchmarks(
        measure_command_line,
        measure_input_stage,
        measure_batch,
        measure_prepare_and_evaluate,
        measure_slicer_layer,
    )
    options = parse_options(__doc__, benchmarks, voxels="1")
    with tempfile.TemporaryDirectory() as directory:
        if options.voxels != "1":
            upsample_inputs(options, Path(directory) / "inputs")
        for name in options.only:
            benchmarks[name](options, Path(directory))
