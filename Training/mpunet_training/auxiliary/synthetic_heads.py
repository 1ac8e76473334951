"""Write training cases for brain extraction: real, skull-stripped brains in generated heads.

Pelvic scans supply the texture of the face and neck, and serve as cases without a brain.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from mpunet.imaging.resampling import resample_isotropic, resample_volume
from mpunet.imaging.volume import Grid, Volume
from mpunet.io.nifti import write_nifti
from mpunet.utils.process import run_command
from mpunet_training.auxiliary.head_generator import SHAPE, SPACING_MM, Field, HeadGenerator
from mpunet_training.data.cases import SourceCase
from mpunet_training.data.layouts import read_layout
from mpunet_training.data.scan_files import read_scans

_HEADS_PER_SCAN = 2


def write_synthetic_heads(
    brain_directory: Path, pelvis_directory: Path, output_directory: Path
) -> None:
    """Write one directory, with scan.nii and seg.nii, for each generated case.

    Args:
        brain_directory: A data set of aligned, skull-stripped scans that include T1.
        pelvis_directory: A data set of pelvic scans.
        output_directory: The data set to write.

    Raises:
        InputError: A data set is invalid, or `output_directory` cannot be written.
    """
    textures = []
    for case in read_layout(pelvis_directory).cases:
        for key, scan in read_scans(case).items():
            volume = resample_isotropic(scan.volume.to_canonical(), SPACING_MM)
            image = volume.array
            textures.append(image / image.mean())
            directory = output_directory / f"pelvis-{case.name}-{key}"
            _write_case(directory, image, np.zeros_like(image), volume.grid)
    generator = HeadGenerator(textures)
    for case in tqdm(read_layout(brain_directory).cases, disable=None):
        _write_heads(case, generator, output_directory)


def _write_heads(case: SourceCase, generator: HeadGenerator, output_directory: Path) -> None:
    volumes = {key: scan.volume for key, scan in read_scans(case).items()}
    nonzero = np.any([volume.array != 0 for volume in volumes.values()], axis=0)
    brain_mask = Volume(nonzero, volumes["t1"].index_to_lps)
    grid = generator.get_grid_around(brain_mask)
    brain_fraction = resample_volume(brain_mask, grid)
    distance_mm = _compute_envelope_distance_mm(brain_fraction)
    body = generator.generate_body()
    _write_case(output_directory / f"body-{case.name}", body, np.zeros_like(body), grid)
    for key, volume in volumes.items():
        brain = resample_volume(volume, grid)
        brain /= np.median(brain[brain_fraction > 0.9])
        for index in range(_HEADS_PER_SCAN):
            head = generator.generate_head(brain, brain_fraction, distance_mm, key)
            # Clinical stacks seldom extend far below the brain.
            start, stop = generator.rng.integers((0, 70), (28, 81))
            box = slice(start, stop), slice(0, SHAPE[1]), slice(0, SHAPE[2])
            directory = output_directory / f"{case.name}-{key}-{index}"
            _write_case(directory, head[box], brain_fraction[box], grid.crop_to_box(box))


def _compute_envelope_distance_mm(brain_fraction: Field) -> Field:
    # The skull follows the brain's smoothed outline, not its sulci.
    envelope = (ndimage.gaussian_filter(brain_fraction, 1.5) > 0.45) | (brain_fraction > 0.5)
    outside, inside = (ndimage.distance_transform_edt(mask) for mask in (~envelope, envelope))
    return np.asarray(ndimage.gaussian_filter(outside - inside, 0.8), np.float32) * SPACING_MM


def _write_case(directory: Path, image: Field, brain_fraction: Field, grid: Grid) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    labels = (brain_fraction > 0.5).astype(np.uint8)
    write_nifti(Volume(image.astype(np.float32), grid.index_to_lps), directory / "scan.nii")
    write_nifti(Volume(labels, grid.index_to_lps), directory / "seg.nii")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brains", type=Path, help="a data set of skull-stripped brains")
    parser.add_argument("pelvises", type=Path, help="a data set of pelvic scans")
    parser.add_argument("-o", "--output", type=Path, required=True, help="directory for the cases")
    options = parser.parse_args()
    paths = options.brains, options.pelvises, options.output
    sys.exit(run_command(lambda: write_synthetic_heads(*paths)))
