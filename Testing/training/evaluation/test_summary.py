import numpy as np
import pytest

from mpunet_training.evaluation.summary import build_summary_table, format_mean_with_interval


def test_interval_matches_the_normal_approximation():
    values = np.random.default_rng(1).normal(5, 2, 400)
    mean, low, _, high = format_mean_with_interval(values, 3).replace("(", "").rstrip(")").split()
    expected = values.mean() + np.array([0, -1.96, 1.96]) * values.std() / 20
    assert [float(mean), float(low), float(high)] == pytest.approx(expected, abs=0.02)


def test_interval_of_constant_values_has_no_width():
    assert format_mean_with_interval([0.5, 0.5], 1) == "0.5 (0.5 to 0.5)"


def test_single_value_has_no_interval():
    assert format_mean_with_interval([0.5], 1) == "0.5"


def test_lesion_means_omit_cases_without_lesions(create_score):
    scores = [
        create_score(lesion_dice=0.8, lesion_hd95_mm=2, matched_lesions=2, false_lesions=1),
        create_score(lesion_dice=None, lesion_hd95_mm=None),
        create_score(region="Absent", lesion_dice=None, lesion_hd95_mm=None),
    ]
    assert [row[-3:] for row in build_summary_table(scores)[1:]] == [
        ["0.800", "2.0", "2 / 0 / 1"],
        ["", "", "0 / 0 / 0"],
    ]
