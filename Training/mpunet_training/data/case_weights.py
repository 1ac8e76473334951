"""The probability with which each training case is sampled."""

import math
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from mpunet.models.config import ModelConfig
from mpunet.utils.errors import InputError
from mpunet_training.config.recipe import SamplingSettings
from mpunet_training.data.cache import PreparedCase


def compute_case_probabilities(
    cases: list[PreparedCase], config: ModelConfig, settings: SamplingSettings
) -> NDArray[np.float64]:
    """Weight cases by name and by the volume of the last target region, without reading arrays.

    Args:
        cases: The training cases.
        config: Supplies the spacing and the regions.
        settings: The recipe's settings. All weights that apply to a case are multiplied.

    Returns:
        One probability for each case; they sum to 1.

    Raises:
        InputError: Every case has the weight 0.
    """
    voxel_ml = math.prod(config.preprocessing.spacing_mm) / 1000
    (label_value,) = config.task.targets[-1].values  # the innermost region has one label
    weights = np.ones(len(cases))
    for index, case in enumerate(cases):
        for pattern, weight in settings.case_weights.items():
            if fnmatchcase(case.source.name, pattern):
                weights[index] *= weight
        volume_ml = case.label_voxel_counts.get(str(label_value), 0) * voxel_ml
        if 0 < volume_ml < settings.small_region_ml:
            weights[index] *= settings.small_region_weight
    if not weights.any():
        raise InputError(
            f"case_weights={settings.case_weights} is 0 for every training case: "
            "raise a weight, or narrow a pattern."
        )
    return np.asarray(weights / weights.sum())


def list_unmatched_patterns(cases: list[PreparedCase], settings: SamplingSettings) -> list[str]:
    """Return the patterns of `settings.case_weights` that match none of `cases`."""
    return [
        pattern
        for pattern in settings.case_weights
        if not any(fnmatchcase(case.source.name, pattern) for case in cases)
    ]
