import numpy as np

from mpunet.anatomy.brain.sequence_classifier import CLASSIFIER_FILE, ENHANCEMENT_CLASSIFIER_FILE
from mpunet.anatomy.classifier import load_classifier, save_classifier
from mpunet_training.auxiliary.sequence_classifier import (
    SCAN_CLASSES,
    CaseFeatures,
    SequenceClassifiers,
    count_outcomes,
    cross_validate_classifier,
    extract_study_features,
    fit_sequence_classifiers,
)
from support.studies import create_study


def generate_cases(case_count):
    """Return unstandardised features, of which one block is raised for each class."""
    signal = np.repeat(np.eye(5)[[0, 1, 2, 3, 2, 4]], 120, axis=1)
    noise = np.random.default_rng(0).normal(size=(case_count, 3, *signal.shape))
    features = np.float32(50 + 10 * signal + noise)
    return [CaseFeatures(str(i), array, array[:2, :2]) for i, array in enumerate(features)]


def test_saved_classifier_takes_unstandardised_features(tmp_path):
    held_out, *cases = generate_cases(11)
    save_classifier(fit_sequence_classifiers(cases).sequence, tmp_path / "classifier.npz")
    classifier = load_classifier(tmp_path / "classifier.npz")
    predictions = map(classifier.predict_log_probabilities, held_out.features[0])
    assert [max(scores, key=scores.get) for scores in predictions] == list(SCAN_CLASSES.values())


def test_cross_validation_checks_two_versions_of_every_case():
    outcomes = cross_validate_classifier(generate_cases(10))
    assert outcomes["correct"] == {"passed": 20}
    assert outcomes["t2 and flair swapped"] == {"refused": 20}
    assert outcomes["pd as flair"] == {"loses flair": 20}


def test_bundled_classifier_takes_the_extracted_features(phantom):
    case = extract_study_features("demo", create_study(phantom[0]), seed=0)
    classifiers = map(load_classifier, (CLASSIFIER_FILE, ENHANCEMENT_CLASSIFIER_FILE))
    outcomes = count_outcomes(SequenceClassifiers(*classifiers), [case])
    assert outcomes["correct"] == {"passed": 2}
    assert outcomes["t1 as t1ce"] == {"loses t1ce": 2}
