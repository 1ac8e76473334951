"""Time and memory of finding the cases in a flat, shuffled DICOM export.

Usage: python -m benchmarks.discovery [FILE_COUNT ...]

A study has 200 files in 8 series. Each header has 200 elements, as a scanner's does; the images are
tiny, as they are never read. The files were just written, so they come from the page cache.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pydicom

from mpunet.imaging.volume import Volume
from mpunet.io.cohort import discover_cases
from mpunet.models.registry import find_model
from support.dicom_files import create_item, create_slices

_DESCRIPTIONS = ("localizer", "T1", "T2", "T2", "FLAIR", "DWI", "SWI", "T1 +C")
_SLICE_COUNT = 25
_STUDY_FILE_COUNT = len(_DESCRIPTIONS) * _SLICE_COUNT
_PLACEHOLDER = b"7777777"  # replaced by each study's number


def encode_study():
    """Return the content of each file of one study."""
    matrix = np.diag([1.0, 1, 5, 1])[:, [2, 1, 0, 3]]
    volume = Volume(np.zeros((_SLICE_COUNT, 8, 8), np.int16), matrix)
    study_uid, contents = f"1.2.{_PLACEHOLDER.decode()}", []
    for number, description in enumerate(_DESCRIPTIONS, 1):
        identifiers = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": f"{study_uid}.{number}"}
        identifiers |= {"PatientID": _PLACEHOLDER.decode(), "SeriesNumber": number}
        for dataset in create_slices(volume, description, **identifiers):
            dataset.SOPInstanceUID = f"{study_uid}.{number}.{dataset.InstanceNumber}"
            dataset.AcquisitionTime = f"10{number:02}{dataset.InstanceNumber:02}.5"
            dataset.ReferencedImageSequence = [create_item(ReferencedSOPInstanceUID="1.2")] * 3
            dataset["ReferencedImageSequence"].is_undefined_length = True
            block = dataset.private_block(0x19, "VENDOR", create=True)
            for element in range(200 - len(dataset)):
                block.add_new(element, "DS", "1.5")
            buffer = io.BytesIO()
            pydicom.dcmwrite(buffer, dataset, False)
            contents.append(buffer.getvalue())
    return contents


def write_export(directory, contents, study_count):
    names = iter(np.random.default_rng(0).permutation(study_count * len(contents)))
    for index in range(study_count):
        for content in contents:
            path = directory / f"IM{next(names):07}"
            path.write_bytes(content.replace(_PLACEHOLDER, b"%d" % (1_000_000 + index)))


def measure_discovery(directory):
    """Return the number of complete cases, wall and CPU seconds, and the peak memory's growth."""
    config = find_model("brain").config
    start_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start_wall, start_cpu = time.perf_counter(), time.process_time()
    cases = discover_cases(directory, config).cases
    return (
        sum(len(case.choices) == len(config.task.sequences) for case in cases),
        time.perf_counter() - start_wall,
        time.process_time() - start_cpu,
        (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start_kb) / 1000,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_counts", type=int, nargs="*", default=[10_000, 30_000, 100_000])
    file_counts, contents = parser.parse_args().file_counts, encode_study()
    print("| Files | Cases | Wall time | CPU time | Memory |\n| --- | --- | --- | --- | --- |")
    for file_count in file_counts:
        with tempfile.TemporaryDirectory() as name:
            write_export(Path(name), contents, file_count // _STUDY_FILE_COUNT)
            # A new process has empty caches, and its own peak memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
                cases, wall_s, cpu_s, memory_mb = pool.submit(
                    measure_discovery, Path(name)
                ).result()
        print(f"| {file_count:,} | {cases} | {wall_s:.1f} s | {cpu_s:.1f} s | {memory_mb:.0f} MB |")


if __name__ == "__main__":
    main()
