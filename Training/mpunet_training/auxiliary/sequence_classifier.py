"""Fit the classifiers that distinguish T1, T1ce, T2, FLAIR and objects that are no brain.

It also prints the outcomes of the engine's sequence check under cross-validation.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mpunet.anatomy.brain.extraction import BrainMask, extract_brain, trace_stripped_brain
from mpunet.anatomy.brain.preparation import COARSE_SPACING_MM
from mpunet.anatomy.brain.sequence_classifier import (
    CLASSIFIER_FILE,
    ENHANCEMENT_CLASSIFIER_FILE,
    NO_BRAIN_CLASS,
    SEQUENCE_TITLES,
    T1_KEYS,
    apply_vessel_scores,
    check_brain_tissue,
    check_sequence_types,
    is_enhancement_uncertain,
)
from mpunet.anatomy.brain.sequence_features import SequenceFeatureExtractor
from mpunet.anatomy.brain.vessel_features import VesselFeatureExtractor
from mpunet.anatomy.classifier import Classifier, LogProbabilities, save_classifier
from mpunet.imaging.bias_field import estimate_bias_field
from mpunet.imaging.phantom import generate_head_phantom
from mpunet.imaging.resampling import resample_isotropic, sample_mask_points
from mpunet.imaging.study import Scan, Study
from mpunet.imaging.volume import Volume
from mpunet.transforms.sanitization import sanitize_volume
from mpunet.utils.errors import InputError
from mpunet.utils.process import run_command
from mpunet_training.auxiliary import simulation
from mpunet_training.auxiliary.fitting import (
    fit_classifier,
    fit_linear_classifier,
    get_patient,
    split_by_patient,
)
from mpunet_training.data.layouts import read_layout
from mpunet_training.data.scan_files import read_scans

# The scans of each version of a case, with their classes.
SCAN_CLASSES = {key: key for key in SEQUENCE_TITLES} | {"pd": "t2", "object": NO_BRAIN_CLASS}

# Published scans that are not what their names say, by their choroid plexus, veins and tumour.
TRUE_CLASSES: dict[str, dict[str, str]] = {
    "BraTS-GLI-01710-000": {"t1": "t1ce"},
    "BraTS-GLI-01727-000": {"t1": "t1ce", "t1ce": "t1"},
}

_L2_PENALTY = 0.5
_ENHANCEMENT_L2_PENALTY = 100.0
_EPOCH_COUNT = 20
_THICK_CYST_PROBABILITY = 0.5
_PHANTOM_SEEDS = range(1, 7)
_PHANTOM_NAME = "phantom"


class CaseFeatures(NamedTuple):
    name: str
    features: NDArray[np.float32]  # (version, scan of SCAN_CLASSES, feature)
    vessel_features: NDArray[np.float32]  # (first two versions, scan of T1_KEYS, feature)


class BrainMasks(NamedTuple):
    """The masks that the engine would use. An outline is slightly larger than the network's."""

    as_scanned: BrainMask
    degraded: BrainMask


class SequenceClassifiers(NamedTuple):
    sequence: Classifier
    enhancement: Classifier


def extract_case_features(
    volumes: Mapping[str, Volume], masks: BrainMasks, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Compute the features of three versions of one case.

    They are: as scanned; with thick slices, coil gain and a tilt; and with a large cyst.

    Args:
        volumes: Four aligned, skull-stripped sequences at COARSE_SPACING_MM.
        masks: Their brain.
        rng: For the simulation.

    Returns:
        An array of (version, scan of SCAN_CLASSES, feature).
    """

    def degrade(scans: Mapping[str, Volume]) -> dict[str, Volume]:
        thick = {key: simulation.simulate_thick_slices(v, rng) for key, v in scans.items()}
        return {key: simulation.simulate_coil_gain(v, rng) for key, v in thick.items()}

    def extract_version(scans: Mapping[str, Volume], tilt: bool) -> list[NDArray[np.float32]]:
        grid, brain = volumes["t1ce"].grid, masks.degraded if tilt else masks.as_scanned
        points = sample_mask_points(brain.binary)
        ordered = [
            *(scans[key] for key in SEQUENCE_TITLES),
            simulation.synthesize_proton_density(scans["t2"], scans["flair"], rng),
            Volume(simulation.generate_test_object(grid.shape, rng), grid.index_to_lps),
        ]
        extractor = SequenceFeatureExtractor(
            brain, simulation.tilt_grid(grid, rng) if tilt else grid
        )
        return [
            extractor.extract_features(estimate_bias_field(v, points).correct_volume(v))
            for v in ordered
        ]

    with_cyst = simulation.insert_cyst(volumes, rng)
    if rng.random() < _THICK_CYST_PROBABILITY:
        with_cyst = degrade(with_cyst)
    versions = (volumes, False), (degrade(volumes), True), (with_cyst, True)
    return np.array([extract_version(scans, tilt) for scans, tilt in versions])


def extract_vessel_features(
    volumes: Mapping[str, Volume], masks: BrainMasks, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Compute `CaseFeatures.vessel_features` from sanitised `volumes` at their own resolution."""
    extractors = [VesselFeatureExtractor(brain, volumes["t1ce"].grid) for brain in masks]
    scans = [volumes[key] for key in T1_KEYS]
    thick = [simulation.simulate_thick_slices(volume, rng) for volume in scans]
    degraded = [simulation.simulate_coil_gain(volume, rng) for volume in thick]
    versions = zip(extractors, (scans, degraded), strict=True)
    return np.array([list(map(extractor.extract_features, v)) for extractor, v in versions])


def fit_sequence_classifiers(cases: Sequence[CaseFeatures]) -> SequenceClassifiers:
    """Fit the classifiers to every version of every scan of `cases`."""

    def list_samples(
        arrays: list[NDArray[np.float32]], scans: Collection[str]
    ) -> tuple[NDArray[np.float32], list[str]]:
        labels = [
            TRUE_CLASSES.get(case.name, {}).get(scan, SCAN_CLASSES[scan])
            for case, array in zip(cases, arrays, strict=True)
            for _ in array
            for scan in scans
        ]
        return np.concatenate(arrays).reshape(len(labels), -1), labels

    samples = list_samples([case.features for case in cases], SCAN_CLASSES)
    vessel_samples = list_samples([case.vessel_features for case in cases], T1_KEYS)
    return SequenceClassifiers(
        fit_classifier(*samples, _L2_PENALTY, _EPOCH_COUNT),
        fit_linear_classifier(*vessel_samples, _ENHANCEMENT_L2_PENALTY),
    )


def cross_validate_classifier(cases: Sequence[CaseFeatures]) -> dict[str, Counter[str]]:
    """Run the engine's sequence check on held-out cases, assigned correctly and incorrectly.

    Args:
        cases: Of at least two patients.

    Returns:
        As `count_outcomes`, over all folds.
    """
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for held_out in split_by_patient([get_patient(case.name) for case in cases]):
        classifiers = fit_sequence_classifiers(list(itertools.compress(cases, ~held_out)))
        fold = count_outcomes(classifiers, list(itertools.compress(cases, held_out)))
        for name, counts in fold.items():
            outcomes[name] += counts
    return outcomes


def count_outcomes(
    classifiers: SequenceClassifiers, cases: Sequence[CaseFeatures]
) -> dict[str, Counter[str]]:
    """Check each case, as scanned and with thick slices, under each assignment.

    Args:
        classifiers: Not fitted to `cases`.
        cases: Those in TRUE_CLASSES and the phantoms are skipped.

    Returns:
        By assignment, the number of studies that "passed", were "refused" or lose a sequence.
    """
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    for case in (case for case in cases if case.name not in (*TRUE_CLASSES, _PHANTOM_NAME)):
        versions = zip(
            _score_versions(classifiers.sequence, case.features[:2], SCAN_CLASSES),
            _score_versions(classifiers.enhancement, case.vessel_features, T1_KEYS),
            strict=True,
        )
        for (by_scan, vessels_by_scan), (name, assignment) in itertools.product(
            versions, _list_assignments().items()
        ):
            scores = {key: by_scan[scan] for key, scan in assignment.items()}
            if is_enhancement_uncertain(scores):
                # Other scans in these slots are told apart by their classes' total probability.
                vessel_scores = {
                    key: vessels_by_scan[scan]
                    for key, scan in assignment.items()
                    if key in T1_KEYS and scan in vessels_by_scan
                }
                scores = apply_vessel_scores(scores, vessel_scores)
            outcomes[name][_run_sequence_check(scores)] += 1
    return outcomes


def _score_versions(
    classifier: Classifier, features: NDArray[np.float32], scans: Collection[str]
) -> list[dict[str, LogProbabilities]]:
    """Return each of two versions' scores by scan, with the other's T1 as "second t1"."""
    first, second = (
        dict(zip(scans, map(classifier.predict_log_probabilities, version), strict=True))
        for version in features
    )
    return [first | {"second t1": second["t1"]}, second | {"second t1": first["t1"]}]


def _list_assignments() -> dict[str, dict[str, str]]:
    """Return, by name, mappings from the provided key to the scan of SCAN_CLASSES."""
    correct = {key: key for key in SEQUENCE_TITLES}
    without_t1 = {key: key for key in correct if key != "t1"}
    assignments = {"correct": correct, "correct, without t1": without_t1}
    for a, b in itertools.combinations(SEQUENCE_TITLES, 2):
        assignments[f"{a} and {b} swapped"] = correct | {a: b, b: a}
    return assignments | {
        "t1 as t1ce": without_t1 | {"t1ce": "t1"},
        "second t1 as t1ce": correct | {"t1ce": "second t1"},
        "pd as flair": correct | {"flair": "pd"},
        "object as t2": correct | {"t2": "object"},
    }


def _run_sequence_check(scores: Mapping[str, LogProbabilities]) -> str:
    failures = check_brain_tissue(scores, SEQUENCE_TITLES)
    failures += check_sequence_types(scores, SEQUENCE_TITLES)
    if not failures:
        return "passed"
    return f"loses {failures[0].sequences[0]}" if failures[0].sequences else "refused"


def extract_study_features(name: str, study: Study, seed: int) -> CaseFeatures:
    """Compute the features of a `study` as it was read, with a generator of `seed`."""
    volumes = {key: sanitize_volume(scan, masked=True)[0] for key, scan in study.items()}
    coarse = {key: resample_isotropic(v, COARSE_SPACING_MM) for key, v in volumes.items()}
    if (brain := extract_brain(coarse["t1ce"])) is None:
        raise InputError(f"Case {name} shows no brain: remove it.")
    masks = BrainMasks(trace_stripped_brain(volumes["t1ce"]) or brain, brain)
    rng = np.random.default_rng(seed)
    features = extract_case_features(coarse, masks, rng)
    return CaseFeatures(name, features, extract_vessel_features(volumes, masks, rng))


def generate_phantom_cases() -> list[CaseFeatures]:
    """Return synthetic heads like the demo's, which would otherwise count as test objects."""
    studies = (
        {key: Scan(key, v) for key, v in generate_head_phantom(seed, seed % 2 == 0)[0].items()}
        for seed in _PHANTOM_SEEDS
    )
    return [extract_study_features(_PHANTOM_NAME, study, i) for i, study in enumerate(studies)]


def _write_classifiers(directories: Sequence[Path], output_directory: Path) -> None:
    sources = [case for directory in directories for case in read_layout(directory).cases]
    cases = [
        extract_study_features(source.name, read_scans(source), index)
        for index, source in enumerate(tqdm(sources, disable=None))
    ]
    cases += generate_phantom_cases()
    for assignment, counts in cross_validate_classifier(cases).items():
        print(f"{assignment}: {dict(counts)}")
    paths = CLASSIFIER_FILE, ENHANCEMENT_CLASSIFIER_FILE
    for classifier, path in zip(fit_sequence_classifiers(cases), paths, strict=True):
        save_classifier(classifier, output_directory / path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brains", type=Path, nargs="+", help="data sets of skull-stripped brains")
    parser.add_argument("-o", "--output", type=Path, required=True, help="for the two .npz files")
    options = parser.parse_args()
    sys.exit(run_command(lambda: _write_classifiers(options.brains, options.output)))
