"""Time each export format, and reading labels back, at the usual size and with more voxels.

Run in `Testing`: python -m benchmarks.export CASES
"""

import functools
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.common import find_label_file, find_scan_files, list_test_cases, parse_options
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.label_readers import read_labels
from mpunet.io.readers import read_volume
from mpunet.models.registry import find_model
from mpunet.reporting.export import export_case
from support.dicom_files import create_slices
from support.exports import create_case, read_dicom_scan

# The output's name and its margin in millimetres.
EXPORTS = (
    ("a.rtstruct.dcm", 0),
    ("margin.rtstruct.dcm", 10),
    ("a.dcm", 0),
    ("a.stl", 0),
    ("a.seg.nrrd", 0),
)


def create_dicom_case(case_directory, model_name, voxel_factor, directory):
    """Return a case with its ground truth as labels, and its reference scan as a DICOM series."""
    reference = find_model(model_name).config.task.reference
    volume = read_volume(find_scan_files(case_directory)[reference]).to_canonical()
    grid = volume.grid.get_covering_grid(volume.grid.spacing_mm / voxel_factor ** (1 / 3))
    stored = read_volume(find_label_file(case_directory))
    stored = Volume(np.minimum(stored.array, 3).astype(np.uint8), stored.index_to_lps)
    slices = create_slices(Volume(resample_volume(volume, grid), grid.index_to_lps), reference)
    scan = read_dicom_scan(slices, directory / "scan")
    labels = Volume(resample_labels(stored, grid), scan.volume.index_to_lps)
    brain_mask = Volume(volume.array != 0, volume.index_to_lps) if model_name == "brain" else None
    return create_case(labels, scan, model_name, brain_mask=brain_mask)


def measure_call(title, function):
    """The first call, which also imports, gives the memory; the second gives the time."""
    tracemalloc.start()
    function()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    start_time = time.process_time()
    function()
    print(
        f"  {title:26} {time.process_time() - start_time:6.2f} s CPU {peak_mb:6.0f} MB", flush=True
    )


def main():
    options = parse_options(__doc__, ["brain", "prostate"], voxels=10)
    for model_name in options.only:
        for voxel_factor in (1, float(options.voxels)):
            with tempfile.TemporaryDirectory() as name:
                directory, source = Path(name), list_test_cases(options, model_name)[0]
                case = create_dicom_case(source, model_name, voxel_factor, directory)
                print(f"{model_name}: {case.labels.array.shape}, {case.labels.nonzero_ml:.0f} mL")
                for file_name, margin_mm in EXPORTS:
                    export = functools.partial(
                        export_case, case, directory / file_name, margin_mm=margin_mm
                    )
                    measure_call(f"write {file_name}", export)
                for file_name in ("a.dcm", "a.seg.nrrd"):
                    read = functools.partial(
                        read_labels, directory / file_name, case.model, case.study
                    )
                    measure_call(f"read {file_name}", read)


if __name__ == "__main__":
    main()
