"""Comparing a fine-tuned model with the one that it started from."""

from collections.abc import Iterable, Sequence

import numpy as np

from mpunet.models.config import ModelConfig
from mpunet.models.registry import Model, find_model, list_bundled_models
from mpunet.utils.errors import InputError
from mpunet_training.evaluation.scores import Score, group_by_region
from mpunet_training.evaluation.summary import format_mean_with_interval
from mpunet_training.training.provenance import ORIGIN_KEY, list_weight_digests


def find_baseline(config: ModelConfig, names: Iterable[str] = ()) -> Model | None:
    """Find the model that `config` was fine-tuned from, by the digests of its weights.

    Args:
        config: The config of the model to score.
        names: Paths of models to try before the bundled ones. They may no longer exist.

    Returns:
        The model, or None if there is none with those weights.
    """
    expected_digests = config.provenance.get(ORIGIN_KEY, {}).get("weights")
    for name in [*names, *list_bundled_models()]:
        try:
            model = find_model(name)
        except InputError:
            continue
        if list_weight_digests(model.config) == expected_digests:
            return model
    return None


def build_comparison_table(
    scores: Sequence[Score], baseline_scores: Sequence[Score]
) -> list[list[str]]:
    """Compare two models case by case.

    Args:
        scores: The model's scores.
        baseline_scores: The baseline's, for the same cases and regions.

    Returns:
        A header row, then one row for each region.
    """
    baseline_by_key = {(score.case, score.region): score for score in baseline_scores}
    header = ["Region", "Baseline Dice", "Model Dice", "Difference (95% CI)"]
    table = [[*header, "Cases better / worse", "Baseline median HD95, mm", "Model median HD95, mm"]]
    for region, group in group_by_region(scores).items():
        groups = [baseline_by_key[score.case, region] for score in group], group
        differences = [new.dice - old.dice for old, new in zip(*groups, strict=True)]
        table.append(
            [
                region,
                *(f"{np.mean([score.dice for score in items]):.3f}" for items in groups),
                format_mean_with_interval(differences, 3),
                f"{sum(x > 0 for x in differences)} / {sum(x < 0 for x in differences)}",
                *(f"{np.median([score.hd95_mm for score in items]):.1f}" for items in groups),
            ]
        )
    return table
