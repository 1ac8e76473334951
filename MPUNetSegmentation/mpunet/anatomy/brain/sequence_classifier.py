"""Checking that T1, T1ce, T2 and FLAIR are what they are given as."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpunet.anatomy.brain.acquisition_evidence import compute_log_likelihoods
from mpunet.anatomy.brain.extraction import BrainMask
from mpunet.anatomy.brain.sequence_features import SequenceFeatureExtractor
from mpunet.anatomy.brain.vessel_features import VesselFeatureExtractor
from mpunet.anatomy.classifier import LogProbabilities, load_classifier
from mpunet.imaging.study import Acquisition
from mpunet.imaging.volume import Volume
from mpunet.models.registry import AUXILIARY_DIRECTORY
from mpunet.utils.errors import CheckFailure
from mpunet.utils.parallel import map_in_threads

CLASSIFIER_FILE = AUXILIARY_DIRECTORY / "sequence_classifier.npz"
ENHANCEMENT_CLASSIFIER_FILE = AUXILIARY_DIRECTORY / "enhancement_classifier.npz"
T1_KEYS = ("t1", "t1ce")
SEQUENCE_TITLES = {"t1": "T1", "t1ce": "T1ce", "t2": "T2", "flair": "FLAIR"}
NO_BRAIN_CLASS = "other"

# Public glioma data has proton density scans as T2, so the two are one class.
_CLASS_DESCRIPTIONS = SEQUENCE_TITLES | {"t2": "T2 or proton density"}

# Natural logarithms of the odds against the user's assignment, above which a check fails.
_UNCERTAINTY_LOG_ODDS = -5.0
_SWAP_LOG_ODDS = 1.0
_NO_BRAIN_LOG_ODDS = 4.5  # a brain with a uniform cyst of 300 mL reaches 2
_MISMATCH_LOG_ODDS = 3.0
_MISMATCH_LOG_ODDS_BY_PAIR = {
    ("t1ce", "t1"): 0.0,  # low, because it gives a plausible mask without enhancement
    ("t1", "t1ce"): 6.0,  # high, because an enhanced T1 beside a true T1ce costs little
    ("t2", "flair"): 5.0,  # high, because proton density lies between the two
    ("flair", "t2"): 2.0,
}
# A T1ce that differs from the study's own T1 by this much is enhanced, however faintly.
_CORRECT_ORDER_LOG_ODDS = 2.0
# One that does not differ from it must be clearly enhanced.
_PAIRED_T1CE_LOG_ODDS = -2.5


def classify_sequences(
    coarse_volumes: Mapping[str, Volume],
    volumes: Mapping[str, Volume],
    reference: str,
    brain: BrainMask,
    acquisitions: Mapping[str, Acquisition | None],
) -> dict[str, LogProbabilities]:
    """Run the bundled classifiers, and add the evidence of the headers.

    Args:
        coarse_volumes: Registered scans at 2 mm and without coil gain, by provided key. Keys
            outside SEQUENCE_TITLES are skipped.
        volumes: The same scans at their own resolution.
        reference: The key of the scan that the others are aligned with.
        brain: Its brain.
        acquisitions: By provided key.

    Returns:
        For each provided key, the unnormalised log-probability of each class.
    """
    extractor = SequenceFeatureExtractor(brain, coarse_volumes[reference].grid)
    scores = _classify_volumes(
        CLASSIFIER_FILE, extractor.extract_features, coarse_volumes, SEQUENCE_TITLES
    )
    if is_enhancement_uncertain(scores):
        vessel_extractor = VesselFeatureExtractor(brain, volumes[reference].grid)
        vessel_scores = _classify_volumes(
            ENHANCEMENT_CLASSIFIER_FILE, vessel_extractor.extract_features, volumes, T1_KEYS
        )
        scores = apply_vessel_scores(scores, vessel_scores)
    for key, score in scores.items():
        terms = compute_log_likelihoods(key, acquisitions[key])
        # A test object is scanned with the same parameters as a head.
        terms[NO_BRAIN_CLASS] = terms.get(key, 0.0)
        scores[key] = {name: value + terms.get(name, 0.0) for name, value in score.items()}
    return scores


def is_enhancement_uncertain(scores: Mapping[str, LogProbabilities]) -> bool:
    """Return whether the T1ce in `scores` needs the slower classifier of enhancement."""
    return (
        "t1ce" in scores and scores["t1ce"]["t1"] - scores["t1ce"]["t1ce"] > _UNCERTAINTY_LOG_ODDS
    )


def apply_vessel_scores(
    scores: Mapping[str, LogProbabilities], vessel_scores: Mapping[str, LogProbabilities]
) -> dict[str, LogProbabilities]:
    """Return `scores` with the probability of T1_KEYS divided anew, as in `vessel_scores`."""
    refined = dict(scores)
    for key, shares in vessel_scores.items():
        total = float(np.logaddexp(*(scores[key][name] for name in T1_KEYS)))
        refined[key] = scores[key] | {name: total + share for name, share in shares.items()}
    return refined


def check_brain_tissue(
    scores: Mapping[str, LogProbabilities], sources: Mapping[str, str]
) -> list[CheckFailure]:
    """Return a "no_brain" failure for each scan in `scores` whose texture is not a brain's."""
    return [
        CheckFailure(
            "no_brain",
            f"{sources[key]} shows no brain, but a test object or another body part",
            "provide an MRI scan of the head",
            (key,),
        )
        for key, score in scores.items()
        if score[NO_BRAIN_CLASS] - max(score[name] for name in SEQUENCE_TITLES) > _NO_BRAIN_LOG_ODDS
    ]


def check_sequence_types(
    scores: Mapping[str, LogProbabilities], sources: Mapping[str, str]
) -> list[CheckFailure]:
    """Compare the classifier's output with the user's assignment.

    Args:
        scores: From `classify_sequences`.
        sources: Each provided sequence's name in messages.

    Returns:
        One "sequences_swapped" failure, which no drop resolves, or else a "sequence_mismatch"
        failure for each scan of another type.
    """
    titles, remedy = SEQUENCE_TITLES, "check which sequence is which"
    predicted = {key: max(titles, key=score.__getitem__) for key, score in scores.items()}
    # Ordering two scans of one head is far more reliable than classifying one scan.
    swaps = [
        (_compute_swap_log_odds(scores, a, b), a, b)
        for a, b in itertools.combinations(scores, 2)
        if _is_swap_plausible({a, b}, {predicted[a], predicted[b]})
    ]
    if swaps and max(swaps)[0] > _SWAP_LOG_ODDS:
        log_odds, a, b = max(swaps)
        cause = f"{sources[a]} ({titles[a]}) and {sources[b]} ({titles[b]}) look swapped"
        return [CheckFailure("sequences_swapped", cause, remedy, values={"log_odds": log_odds})]
    failures = []
    for key, score in scores.items():
        name = max((name for name in titles if name != key), key=score.__getitem__)
        log_odds = score[name] - score[key]
        threshold = _MISMATCH_LOG_ODDS_BY_PAIR.get((key, name), _MISMATCH_LOG_ODDS)
        if (key, name) == ("t1ce", "t1") and name in scores:
            threshold = _PAIRED_T1CE_LOG_ODDS
        if log_odds > threshold and not _is_in_correct_order(scores, key, name):
            description = _CLASS_DESCRIPTIONS[name]
            cause = f"{sources[key]} is given as {titles[key]} but looks like {description}"
            values = {"predicted_key": name, "log_odds": log_odds}
            failures.append(CheckFailure("sequence_mismatch", cause, remedy, (key,), values))
    return failures


def _classify_volumes(
    path: Path,
    extract_features: Callable[[Volume], NDArray[np.float32]],
    volumes: Mapping[str, Volume],
    keys: Iterable[str],
) -> dict[str, LogProbabilities]:
    predict = load_classifier(path).predict_log_probabilities
    provided_keys = [key for key in keys if key in volumes]
    return map_in_threads(lambda key: predict(extract_features(volumes[key])), provided_keys)


def _is_swap_plausible(provided: set[str], predicted: set[str]) -> bool:
    """Exclude pairs whose odds come from one wrong scan alone, such as a second T2 as FLAIR."""
    if provided == {"t1", "t1ce"}:
        return predicted <= provided
    provided, predicted = (
        {key.removesuffix("ce") for key in keys} for keys in (provided, predicted)
    )
    return provided == predicted


def _is_in_correct_order(scores: Mapping[str, LogProbabilities], key: str, name: str) -> bool:
    """Return whether the study's T1 and T1ce differ enough to outweigh the odds against `key`."""
    if {key, name} != {"t1", "t1ce"} or name not in scores:
        return False
    log_odds = scores[key][name] - scores[key][key]
    return -_compute_swap_log_odds(scores, key, name) > max(_CORRECT_ORDER_LOG_ODDS, log_odds / 2)


def _compute_swap_log_odds(scores: Mapping[str, LogProbabilities], a: str, b: str) -> float:
    return scores[a][b] + scores[b][a] - scores[a][a] - scores[b][b]
