"""Fit the classifier that recognises an upright T2 scan of the prostate.

It also prints the classes that the engine's check assigns under cross-validation.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mpunet.anatomy.classifier import Classifier, save_classifier
from mpunet.anatomy.prostate.pelvis_features import extract_pelvis_features, sample_patch
from mpunet.anatomy.prostate.validation import EXPECTED_CLASS, NO_GLAND_CLASS, choose_pelvis_class
from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.utils.process import run_command
from mpunet_training.auxiliary.fitting import fit_classifier, get_patient, split_by_patient
from mpunet_training.auxiliary.simulation import generate_test_object
from mpunet_training.data.layouts import read_layout
from mpunet_training.data.scan_files import read_scans

Patch = NDArray[np.float32]

_L2_PENALTY = 0.05
_EPOCH_COUNT = 8
_AUGMENTED_COPY_COUNT = 10
_JITTER_LPS_MM = (4, 4, 3)
_CROP_PROBABILITY = 0.25
_CROP_HALF_EXTENT_MM = ((6, 32, 32), (40, 60, 60))
_OFF_CENTRE_MM = (35, 65)


class Sample(NamedTuple):
    patient: str
    label: str
    is_augmented: bool
    features: NDArray[np.float32]


def generate_samples(
    patient: str, volumes: Mapping[str, Volume], labels: Volume, rng: np.random.Generator
) -> list[Sample]:
    """Sample one case as it is, reoriented and off the gland.

    Args:
        patient: Keeps one patient's samples in one fold.
        volumes: "t2" and perhaps "adc", in canonical orientation on orthogonal grids.
        labels: The gland.
        rng: For the augmentation.

    Returns:
        One unaugmented and several augmented samples of each class.
    """
    centre = labels.grid.to_lps(np.argwhere(labels.array).mean(axis=0))
    return [
        Sample(patient, label, index > 0, extract_pelvis_features(patch))
        for index in range(1 + _AUGMENTED_COPY_COUNT)
        for label, patch in _generate_patches(volumes, centre, rng, augment=index > 0)
    ]


def fit_pelvis_classifier(samples: Sequence[Sample]) -> Classifier:
    """Fit the classifier to all `samples`."""
    features = np.array([sample.features for sample in samples], np.float32)
    return fit_classifier(features, [s.label for s in samples], _L2_PENALTY, _EPOCH_COUNT)


def cross_validate_classifier(samples: Sequence[Sample]) -> dict[str, Counter[str]]:
    """Count, by true class, the classes assigned to the held-out unaugmented `samples`."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for held_out in split_by_patient([sample.patient for sample in samples]):
        classifier = fit_pelvis_classifier(list(itertools.compress(samples, ~held_out)))
        for sample in itertools.compress(samples, held_out):
            if not sample.is_augmented:
                scores = classifier.predict_log_probabilities(sample.features)
                counts[sample.label][choose_pelvis_class(scores)] += 1
    return counts


def _generate_patches(
    volumes: Mapping[str, Volume],
    centre: NDArray[np.float64],
    rng: np.random.Generator,
    augment: bool,
) -> Iterator[tuple[str, Patch]]:
    def sample(key: str, position: NDArray[np.float64] = centre) -> Patch:
        if augment:
            return _sample_augmented_patch(volumes[key], position, rng)
        return sample_patch(volumes[key], position)

    yield EXPECTED_CLASS, sample("t2")
    yield "flipped_rows", sample("t2")[:: rng.choice([1, 1, -1]), ::-1]
    yield "flipped_slices", sample("t2")[::-1]
    yield "rotated", sample("t2").transpose(0, 2, 1)[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    if "adc" in volumes:
        yield "adc", sample("adc")
    angle = rng.uniform(0, 2 * np.pi)
    direction = np.array([np.cos(angle), np.sin(angle), 0.3 * rng.normal()])
    yield NO_GLAND_CLASS, sample("t2", centre + rng.uniform(*_OFF_CENTRE_MM) * direction)
    if augment:
        patch = sample("t2")
        yield EXPECTED_CLASS, patch
        if rng.random() < 0.3:
            yield NO_GLAND_CLASS, generate_test_object(patch.shape, rng)


def _sample_augmented_patch(
    volume: Volume, centre: NDArray[np.float64], rng: np.random.Generator
) -> Patch:
    """Crop, scale, shift and mirror left to right at random."""
    if rng.random() < _CROP_PROBABILITY:
        grid = volume.grid
        before, after = rng.uniform(*_CROP_HALF_EXTENT_MM, (2, 3)) / grid.spacing_mm
        starts = np.maximum(grid.to_index(centre) - before, 0).astype(int)
        stops = np.minimum(grid.to_index(centre) + after + 1, grid.shape).astype(int)
        if (stops - starts).min() > 1:
            volume = volume.crop_to_box(tuple(map(slice, starts, stops)))
    scaling = np.diag([*[rng.uniform(0.85, 1.15)] * 3, 1])
    scaling[:3, 3] = centre - scaling[:3, :3] @ centre
    patch = sample_patch(volume.apply_transform(scaling), centre + rng.normal(0, _JITTER_LPS_MM))
    return patch[..., :: rng.choice([1, -1])]


def _write_classifier(directories: Sequence[Path], output_path: Path) -> None:
    rng, samples = np.random.default_rng(0), []
    cases = [case for directory in directories for case in read_layout(directory).cases]
    for case in tqdm(cases, disable=None):
        volumes = {}
        for key, scan in read_scans(case).items():
            grid = scan.volume.to_canonical().grid
            grid = grid.get_covering_grid((grid.spacing_mm[0], 2, 2))
            volumes[key] = Volume(resample_volume(scan.volume, grid), grid.index_to_lps)
        samples += generate_samples(
            get_patient(case.name), volumes, read_volume(Path(case.labels)), rng
        )
    for label, counts in cross_validate_classifier(samples).items():
        print(f"{label}: {dict(counts)}")
    save_classifier(fit_pelvis_classifier(samples), output_path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pelvises", type=Path, nargs="+", help="data sets of labelled prostates")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz file to write")
    options = parser.parse_args()
    sys.exit(run_command(lambda: _write_classifier(options.pelvises, options.output)))
