from types import SimpleNamespace

import numpy as np
import pytest

from mpunet.imaging.volume import Volume
from mpunet_training.evaluation.calibration import ReliabilityHistogram, build_ranking_table


def build_histogram(error_count):
    """Count 100 foreground voxels whose uncertainty stands for an error rate of 20%."""
    labels = np.zeros((2, 10, 10), np.uint8)
    labels[0] = 1
    ground_truth = labels.copy()
    ground_truth.flat[:error_count] = 2
    result = SimpleNamespace(
        array=labels,
        labels=Volume(labels, np.eye(4)),
        cropped_uncertainty=Volume(labels * 40, np.eye(4)),
    )
    histogram = ReliabilityHistogram()
    histogram.add_case(ground_truth, result)
    return histogram


@pytest.mark.parametrize(("error_count", "expected"), [(20, 0.0), (50, 0.3)])
def test_calibration_error_compares_expected_and_observed_errors(error_count, expected):
    assert build_histogram(error_count).expected_calibration_error == pytest.approx(expected)


@pytest.mark.parametrize("error_count", [20, 50])
def test_reliability_table_lists_the_occupied_bins(error_count):
    rows = build_histogram(error_count).build_table()[1:]
    assert rows == [["40 to 60", "100%", "20%", f"{error_count}%"]]


@pytest.mark.parametrize(("error_count", "expected"), [(6, 0.5), (20, 1.0), (33, 2.0)])
def test_temperature_factor_matches_the_observed_error_rate(error_count, expected):
    assert build_histogram(error_count).fit_temperature_factor() == pytest.approx(expected, 0.05)


def test_ranking_table_separates_flagged_results(create_score):
    pairs = [(0.2, 0.5), (0.8, 0.9), (0.9, 0.95)]
    scores = [create_score(dice=dice, certainty=certainty) for dice, certainty in pairs]
    assert build_ranking_table(scores, 0.8)[1] == ["R", "1.00", "1 of 3", "0.200", "0.850"]
