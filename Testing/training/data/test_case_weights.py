import dataclasses

import numpy as np
import pytest

from mpunet import InputError
from mpunet_training.config.recipe import SamplingSettings
from mpunet_training.data.case_weights import compute_case_probabilities
from support import toy_data


def compute_weights(dataset, cases=None, **keys):
    """Return the probabilities relative to the last case's."""
    cases, config = cases or list(dataset.manifest.cases), dataset.manifest.description
    probabilities = compute_case_probabilities(cases, config, SamplingSettings(**keys))
    assert probabilities.sum() == pytest.approx(1)
    return probabilities / probabilities[-1]


def test_cases_have_equal_weights_by_default(toy_dataset):
    assert compute_weights(toy_dataset) == pytest.approx([1] * 6)


def test_weights_of_all_matching_patterns_are_multiplied(toy_dataset):
    case_weights = {"case[01]": 2, "*1": 3, "case2": 0, "CASE3": 5}
    weights = compute_weights(toy_dataset, case_weights=case_weights)
    assert weights == pytest.approx([2, 6, 0, 1, 1, 1])


def test_only_a_present_small_region_is_weighted(toy_dataset):
    counts = [{"1": 9, "2": 124}, {"1": 9, "2": 126}, {"1": 9}, {}]  # 1 mL is 125 voxels
    cases = [
        dataclasses.replace(toy_dataset.manifest.cases[0], label_voxel_counts=count)
        for count in counts
    ]
    weights = compute_weights(toy_dataset, cases, small_region_ml=1, small_region_weight=4)
    assert weights == pytest.approx([4, 1, 1, 1])


def test_manifest_stores_the_label_voxel_counts(toy_dataset):
    labels = toy_data.generate_case(0)[1].array
    expected = {str(value): np.sum(labels == value) for value in (1, 2)}
    assert toy_dataset.manifest.cases[0].label_voxel_counts == expected


def test_weights_that_are_all_zero_are_rejected(toy_dataset):
    with pytest.raises(InputError, match="0 for every training case"):
        compute_weights(toy_dataset, case_weights={"*": 0})


def test_unmatched_pattern_causes_a_warning(toy_run, tmp_path, run_cli, capsys):
    sampling = '[sampling]\ncase_weights = { "case*" = 2, "Case*" = 3 }'
    recipe = toy_data.write_recipe(tmp_path, steps=1, schedule=sampling)
    assert run_cli("train", toy_run / "prepared", "--recipe", recipe, "-o", tmp_path / "run") == 0
    assert "no training case matches case_weights ['Case*']" in capsys.readouterr().err
