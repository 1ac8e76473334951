"""The report's time, and whether its side is right: `python -m benchmarks.report CASES`."""

import dataclasses
import time

import numpy as np

from benchmarks.common import (
    find_label_file,
    find_scan_files,
    index_benchmarks,
    list_test_cases,
    parse_options,
    print_durations,
)
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import compute_centroid
from mpunet.anatomy.report_registry import get_report_profile
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.models.registry import find_model
from mpunet.reporting.case_report import build_report
from support.studies import create_study, map_voxels, permute_axes

_MIRROR = np.diag([-1.0, 1, 1, 1])
_OPPOSITE_SIDES = {"left": "right", "right": "left", "bilateral": "bilateral"}


def load_case(model_name, directory, convert=lambda volume: volume):
    """Return a case with its reference labels and its brain mask, as a segmentation leaves it."""
    model = find_model(model_name)
    volumes = {key: convert(read_volume(path)) for key, path in find_scan_files(directory).items()}
    labels = read_volume(find_label_file(directory))
    labels = map_voxels(labels, lambda array: np.minimum(array, 3).astype(np.uint8))  # BraTS has 4
    case = LabelledCase(
        model=model,
        study=create_study(volumes),
        reference=model.config.task.reference,
        labels=convert(labels),
        segments=model.config.task.labels,
        origin="unknown",
    )
    brain_mask = get_report_profile(model.config.report).get_brain_mask(case)
    return dataclasses.replace(case, brain_mask=brain_mask)


def time_report(case):
    """Return the wall and the CPU seconds of a report with its PDF and JSON."""
    start_times = np.array([time.perf_counter(), time.process_time()])
    report = build_report(case)
    report.to_pdf()
    report.to_json()
    return (time.perf_counter(), time.process_time()) - start_times


def upsample_volume(volume, factor):
    grid = volume.grid.get_covering_grid(volume.grid.spacing_mm / factor ** (1 / 3))
    resample = resample_labels if volume.array.dtype == np.uint8 else resample_volume
    return Volume(resample(volume, grid).astype(volume.array.dtype), grid.index_to_lps)


def measure_time(options):
    for model_name in ("brain", "prostate"):
        directories = list_test_cases(options, model_name)
        wall, cpu = np.transpose([time_report(load_case(model_name, d)) for d in directories])
        print_durations(f"{model_name} report, wall", wall)
        print_durations(f"{model_name} report, CPU", cpu)


def measure_large(options):
    factor = float(options.voxels)
    for model_name in ("brain", "prostate"):
        directory = list_test_cases(options, model_name)[0]
        case = load_case(model_name, directory, lambda volume: upsample_volume(volume, factor))
        wall, cpu = time_report(case)
        print(f"{model_name} report, {factor:g} times the voxels: {wall:.2f} s, CPU {cpu:.2f} s")


def measure_side(options):
    """Compare with the plane through the centroid of the stripped, upright scans."""
    rng = np.random.default_rng(0)
    conversions = (
        lambda volume: volume,
        lambda volume: permute_axes(volume, rng),
        lambda volume: permute_axes(volume.apply_transform(_MIRROR), rng),
    )
    for directory in list_test_cases(options, "brain"):
        cases = [load_case("brain", directory, convert) for convert in conversions]
        original, permuted, mirrored = (build_report(case).to_dict() for case in cases)
        labels, scan = cases[0].labels, cases[0].reference_scan.volume
        midline = compute_centroid(map_voxels(scan, lambda array: array != 0))[0]
        expected = np.mean(labels.grid.to_lps(np.argwhere(labels.array))[:, 0] > midline)
        sides = {original["side"], permuted["side"], _OPPOSITE_SIDES[mirrored["side"]]}
        change = max(
            abs(document["lobes"][name] - fraction)
            for document in (permuted, mirrored)
            for name, fraction in original["lobes"].items()
        )
        print(
            f"{directory.name}: {'/'.join(sides)}; {original['left_fraction']:.0%} left, against "
            f"{expected:.0%} by the centroid; lobes change by at most {change:.3f}",
            flush=True,
        )


def main():
    benchmarks = index_benchmarks(measure_time, measure_large, measure_side)
    options = parse_options(__doc__, benchmarks, voxels="10")
    for name in options.only:
        benchmarks[name](options)


if __name__ == "__main__":
    main()
