"""Write tumour-free glioma cases, each joined from the unlabelled hemispheres of two cases.

Two cases, because a hemisphere beside its own mirror image would teach that symmetry means health.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError
from mpunet.utils.process import run_command
from mpunet_training.data.cases import SourceCase, add_case_context
from mpunet_training.data.layouts import read_layout
from mpunet_training.data.scan_files import read_scans

# BraTS's 1 mm atlas grid, on which the midline is at the centre of the columns.
ATLAS_SHAPE = (155, 240, 240)

_MIDLINE_MARGIN_VOXELS = 4  # the least distance of a label from the midline
_BLEND_WIDTH_VOXELS = 6
# The stored int16 intensities; 0 is reserved for the background.
_OUTPUT_MEDIAN = 3000
_OUTPUT_INTERQUARTILE_RANGE = 200
_OUTPUT_RANGE = (1, 30000)


class _Hemisphere(NamedTuple):
    case: SourceCase
    is_left: bool  # the patient's left, which has the higher column indices


def write_tumor_free_cases(root: Path, output_directory: Path, max_count: int | None) -> int:
    """Pair hemispheres at random, with a fixed seed, using each at most once.

    Args:
        root: A data set. Cases off BraTS's grid, or with labels on both sides or none, are skipped.
        output_directory: Receives the case directories TumourFree-000 and so on.
        max_count: The most cases to write; None for as many as there are pairs.

    Returns:
        The number of cases written.

    Raises:
        InputError: `max_count` is not positive, fewer than two cases are usable, or a file cannot
            be read or written.
    """
    if max_count is not None and max_count < 1:
        raise InputError(f"--count must be at least 1, got {max_count}.")
    cases = tqdm(read_layout(root).cases, "Reading labels", leave=False, disable=None)
    hemispheres = list(filter(None, map(_find_unlabelled_hemisphere, cases)))
    if len(hemispheres) < 2:
        raise InputError(
            f"{root} needs two cases on BraTS's grid {ATLAS_SHAPE} with labels in only one "
            f"hemisphere, got {len(hemispheres)}: provide a larger BraTS data set."
        )
    order = np.random.default_rng(0).permutation(len(hemispheres))
    pairs = list(zip(order[::2], order[1::2], strict=False))[:max_count]
    for index, pair in enumerate(tqdm(pairs, "Writing", leave=False, disable=None)):
        first, second = (hemispheres[position] for position in pair)
        _write_case(first, second, output_directory / f"TumourFree-{index:03}")
    return len(pairs)


def join_hemispheres(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.int16]:
    """Blend the lower columns of one scan with the mirrored lower columns of another.

    Args:
        first: A skull-stripped scan, as (slice, row, column), at any intensity scale.
        second: Another of the same shape and sequence.

    Returns:
        The joined scan, with both halves at one median and interquartile range.
    """
    column_count = first.shape[2]
    ramp = (np.arange(column_count) - (column_count - 1) / 2) / _BLEND_WIDTH_VOXELS + 0.5
    ramp = np.clip(ramp, 0, 1).astype(np.float32)
    first_weight, second_weight = (1 - ramp) * (first != 0), ramp * (second != 0)[..., ::-1]
    total_weight = first_weight + second_weight
    joined = (
        first_weight * _normalize_hemisphere(first)
        + second_weight * _normalize_hemisphere(second)[..., ::-1]
    ) / np.maximum(total_weight, 1e-6)
    stored = np.clip(joined * _OUTPUT_INTERQUARTILE_RANGE + _OUTPUT_MEDIAN, *_OUTPUT_RANGE)
    return np.asarray(stored * (total_weight > 0.5)).astype(np.int16)


def _normalize_hemisphere(scan: NDArray[np.float32]) -> NDArray[np.float64]:
    """Scale by the quartiles of the lower columns alone, as the others contain the tumour."""
    sample = scan[::2, ::2, : scan.shape[2] // 2 - _MIDLINE_MARGIN_VOXELS]
    q1, median, q3 = np.percentile(sample[sample != 0], [25, 50, 75])
    return np.asarray((scan - median) / (q3 - q1))


def _find_unlabelled_hemisphere(case: SourceCase) -> _Hemisphere | None:
    with add_case_context(case):
        labels = read_volume(Path(case.labels)).to_canonical().array
    columns = np.flatnonzero(labels.any(axis=(0, 1)))
    if labels.shape != ATLAS_SHAPE or not len(columns):
        return None
    midline = ATLAS_SHAPE[2] // 2
    if columns[0] >= midline + _MIDLINE_MARGIN_VOXELS:
        return _Hemisphere(case, is_left=False)
    if columns[-1] < midline - _MIDLINE_MARGIN_VOXELS:
        return _Hemisphere(case, is_left=True)
    return None


def _read_hemisphere(hemisphere: _Hemisphere) -> dict[str, Volume]:
    """Return the scans by sequence key, mirrored if need be to put it in the lower columns."""
    volumes = {}
    with add_case_context(hemisphere.case):
        for key, scan in read_scans(hemisphere.case).items():
            volume = scan.volume.to_canonical()
            if volume.array.shape != ATLAS_SHAPE:
                raise InputError(
                    f"{key} has the shape {volume.array.shape}, but its labels {ATLAS_SHAPE}: "
                    "resample it to their grid."
                )
            array = volume.array[..., :: -1 if hemisphere.is_left else 1]
            volumes[key] = Volume(array.astype(np.float32), volume.index_to_lps)
    return volumes


def _write_case(first: _Hemisphere, second: _Hemisphere, directory: Path) -> None:
    if first.case.scans.keys() != second.case.scans.keys():
        raise InputError(
            f"Case {first.case.name} has {', '.join(first.case.scans)}, but {second.case.name} "
            f"has {', '.join(second.case.scans)}: provide the same sequences for every case."
        )
    first_volumes, second_volumes = _read_hemisphere(first), _read_hemisphere(second)
    arrays = {
        key: join_hemispheres(volume.array, second_volumes[key].array)
        for key, volume in first_volumes.items()
    }
    index_to_lps = next(iter(second_volumes.values())).index_to_lps
    for key, array in (arrays | {"seg": np.zeros(ATLAS_SHAPE, np.uint8)}).items():
        with write_atomically(directory / f"{directory.name}_{key}.nii.gz") as temporary_path:
            write_nifti(Volume(array, index_to_lps), temporary_path)


def _run_from_command_line() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data set of skull-stripped BraTS cases")
    parser.add_argument("-o", "--output", type=Path, required=True, help="directory for the cases")
    parser.add_argument("--count", type=int, help="the most cases to write (default: all pairs)")
    options = parser.parse_args()
    count = write_tumor_free_cases(options.data, options.output, options.count)
    print(f"Cases: {count}, in {options.output}")


if __name__ == "__main__":
    sys.exit(run_command(_run_from_command_line))
