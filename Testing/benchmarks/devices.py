"""Times real cases on a CUDA GPU and on the same machine's CPU, and compares their labels."""

import functools
import statistics
import tempfile
from pathlib import Path

import torch

from benchmarks.common import (
    list_test_cases,
    parse_options,
    print_durations,
    time_call,
    time_segment_command,
)
from benchmarks.volumes import read_volumes
from mpunet import Segmenter
from mpunet.utils.process import tune_allocator
from support.studies import compute_region_dice, create_study

DEVICE_NAMES = ("cuda", "cpu")
PROCESS_REPEAT_COUNT = 3


def time_segmentation(segmenter, studies):
    """Print the warm time of each study, whose shape is new to the process; return the labels."""
    results = []

    def segment_study(study):
        results.append(segmenter.segment_scans(study))

    _, *seconds = (time_call(functools.partial(segment_study, study)) for study in studies)
    print_durations(f"{results[-1].device}, arrays to labels", seconds)
    return [result.labels for result in results]


def compare_devices(model_name, cases):
    studies = [create_study(read_volumes(case)) for case in cases]
    segmenters = [Segmenter(model_name, device) for device in DEVICE_NAMES]
    labels = [time_segmentation(segmenter, studies) for segmenter in segmenters]
    for region in segmenters[0].model.config.task.targets:
        dice = [
            compute_region_dice(*pair, [region.values])[0] for pair in zip(*labels, strict=True)
        ]
        print(f"{region.name}, Dice: median {statistics.median(dice):.4f}, least {min(dice):.4f}")
    print(f"Peak GPU memory: {torch.cuda.max_memory_reserved() / 1e9:.2f} GB")


def time_command_line(model_name, cases, output_path):
    for device in DEVICE_NAMES:
        runs = [time_segment_command(model_name, c, output_path, "--device", device) for c in cases]
        print_durations(f"Command line, {device}", [run.seconds for run in runs])


if __name__ == "__main__":
    tune_allocator()
    options = parse_options(__doc__, ["prostate", "brain"])
    with tempfile.TemporaryDirectory() as directory:
        for name in options.only:
            cases = list_test_cases(options, name)
            print(f"{name}, {len(cases)} cases")
            compare_devices(name, cases)
            time_command_line(name, cases[:PROCESS_REPEAT_COUNT], Path(directory, "labels.nii.gz"))
