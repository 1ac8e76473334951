"""Fitting and cross-validating the input stages' classifiers."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from mpunet.anatomy.classifier import Classifier

_FOLD_COUNT = 5
_HIDDEN_SIZE = 64
_MIN_STANDARD_DEVIATION = 0.01
_SAME_PATIENT = {
    "BraTS-SSA-00121-000": "BraTS-SSA-00115-000",
    "BraTS-SSA-00081-000": "BraTS-SSA-00076-000",
    "Prostate3T-03-0001": "ProstateX-0082",
    "Prostate3T-01-0001": "Task05-prostate_00",
}


def fit_classifier(
    features: NDArray[np.float32], labels: Sequence[str], l2_penalty: float, epoch_count: int
) -> Classifier:
    """Fit a perceptron with one hidden layer, from a fixed seed.

    Args:
        features: (sample, feature).
        labels: Each sample's class; at least three classes must occur.
        l2_penalty: The weight of the squared weights in each batch's loss.
        epoch_count: The number of passes over the samples.

    Returns:
        The classifier, which takes unstandardised features.
    """
    mean, deviation = standardization = _compute_standardization(features)
    network = MLPClassifier(
        (_HIDDEN_SIZE,),
        alpha=l2_penalty,
        batch_size=min(128, len(features)),
        max_iter=epoch_count,
        n_iter_no_change=epoch_count,
        learning_rate_init=5e-4,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / deviation, labels)
    layers = zip(network.coefs_, network.intercepts_, strict=True)
    return Classifier(
        tuple(network.classes_.tolist()),
        standardization,
        tuple(np.vstack(layer).astype(np.float32) for layer in layers),
    )


def fit_linear_classifier(
    features: NDArray[np.float32], labels: Sequence[str], l2_penalty: float
) -> Classifier:
    """Fit a logistic regression to two classes; the arguments are those of `fit_classifier`."""
    mean, deviation = standardization = _compute_standardization(features)
    model = LogisticRegression(alpha=l2_penalty, max_iter=1000)
    model.fit((features - mean) / deviation, labels)
    log_odds = np.append(model.coef_, model.intercept_)
    layer = np.outer(log_odds, [-0.5, 0.5]).astype(np.float32)
    return Classifier(tuple(model.classes_.tolist()), standardization, (layer,))


def split_by_patient(patients: Sequence[str]) -> Iterator[NDArray[np.bool_]]:
    """Yield each fold's mask of held-out samples, given each sample's patient."""
    folds = np.unique(patients, return_inverse=True)[1] % _FOLD_COUNT
    for fold in np.unique(folds):
        yield folds == fold


def get_patient(case_name: str) -> str:
    """Return one name for all cases of a patient of the bundled models' data."""
    return _SAME_PATIENT.get(case_name, case_name)


def _compute_standardization(features: NDArray[np.float32]) -> NDArray[np.float32]:
    deviation = features.std(axis=0) + _MIN_STANDARD_DEVIATION
    return np.array([features.mean(axis=0), deviation], np.float32)
