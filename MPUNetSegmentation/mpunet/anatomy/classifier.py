"""A small multilayer perceptron in NumPy, with which the input stages recognise a scan."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpunet.utils.atomic_file import write_atomically

# By class name, a natural logarithm.
LogProbabilities = dict[str, float]


@dataclass(frozen=True, eq=False)
class Classifier:
    """Standardised features, then linear layers with a ReLU between each two.

    Attributes:
        classes: The name of each output.
        standardization: The features' means and standard deviations, (2, feature).
        layers: Each is (input + 1, output), with the bias in the last row.
    """

    classes: tuple[str, ...]
    standardization: NDArray[np.float32]
    layers: tuple[NDArray[np.float32], ...]

    def predict_log_probabilities(self, features: NDArray[np.float32]) -> LogProbabilities:
        """Classify the feature vector of one scan."""
        values = (features - self.standardization[0]) / self.standardization[1]
        for index, layer in enumerate(self.layers):
            values = (np.maximum(values, 0) if index else values) @ layer[:-1] + layer[-1]
        # SciPy's log_softmax inspects torch, and fails while another thread is importing it.
        values = values - np.logaddexp.reduce(values)
        return dict(zip(self.classes, values.tolist(), strict=True))


@functools.cache
def load_classifier(path: Path) -> Classifier:
    """Read the .npz file at `path`, which `save_classifier` wrote."""
    with np.load(path, allow_pickle=False) as arrays:
        layer_count = sum(name.startswith("layer_") for name in arrays.files)
        layers = tuple(arrays[f"layer_{index}"].astype(np.float32) for index in range(layer_count))
        return Classifier(tuple(arrays["classes"].tolist()), arrays["standardization"], layers)


def save_classifier(classifier: Classifier, path: Path) -> None:
    """Write `classifier` atomically to the .npz file `path`, with its layers in float16."""
    layers = {f"layer_{i}": layer.astype(np.float16) for i, layer in enumerate(classifier.layers)}
    with write_atomically(path) as temporary_path:
        np.savez(
            temporary_path,
            classes=np.array(classifier.classes),
            standardization=classifier.standardization,
            allow_pickle=False,
            **layers,
        )
