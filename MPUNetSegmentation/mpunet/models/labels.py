"""Conversion between a network's outputs, labels, and the regions that they form."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mpunet.models.config import Task

MIN_PROBABILITY = 0.05  # lower values count as background


def get_region_mask(labels: NDArray[np.uint8], values: Sequence[int]) -> NDArray[np.bool_]:
    """Select a region of a label map.

    Args:
        labels: The label map.
        values: The region's label values; at least one.

    Returns:
        A mask of the same shape.
    """
    return np.asarray(np.logical_or.reduce([labels == value for value in values]))


def get_foreground_probability[Array: Any](probabilities: Array, task: Task) -> Array:
    """Get the probability of any label at all.

    Args:
        probabilities: An array or a tensor of (channel, slice, row, column).
        task: Tells sigmoid outputs from softmax outputs.

    Returns:
        One channel, which may be a view of `probabilities`.
    """
    return cast(Array, probabilities[0] if task.regions else 1 - probabilities[0])


def convert_to_labels(probabilities: NDArray[np.float32], task: Task) -> NDArray[np.uint8]:
    """Threshold regions, keeping them nested, or take the most probable label.

    Args:
        probabilities: (channel, slice, row, column).
        task: The labels and regions that the channels stand for.

    Returns:
        Label values, as (slice, row, column).
    """
    if not task.regions:
        values = np.array([0, *(label.value for label in task.labels)], np.uint8)
        return np.asarray(values[probabilities.argmax(axis=0)])
    labels = np.zeros(probabilities.shape[1:], np.uint8)
    mask = np.ones(labels.shape, bool)
    value_sets = [set(region.values) for region in task.regions] + [set()]
    for probability, (outer, inner) in zip(probabilities, pairwise(value_sets), strict=True):
        mask &= probability > 0.5
        labels[mask] = (outer - inner).pop()
    return labels
