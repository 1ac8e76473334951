"""How well a model's uncertainty predicts its errors: for voxels, and for whole regions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from mpunet.imaging.resampling import resample_labels
from mpunet.result import Result
from mpunet.transforms.uncertainty import MAX_UNCERTAINTY
from mpunet_training.evaluation.scores import Score, group_by_region

_BIN_COUNT = 5
_MIN_RANKED_CASES = 3
_ERROR_PROBABILITIES = np.linspace(0, 0.5, MAX_UNCERTAINTY + 1)  # by uncertainty value
_MIN_ERROR_PROBABILITY = 0.001  # stands for all that round to an uncertainty of 0
_TEMPERATURE_FACTORS = np.geomspace(0.25, 4, 81)


class ReliabilityHistogram:
    """Counts misclassified voxels by their uncertainty.

    Only voxels that the ground truth or the result labels are counted: the background would
    dominate, and is nearly all correct.
    """

    def __init__(self) -> None:
        self.voxel_counts, self.error_counts = np.zeros((2, MAX_UNCERTAINTY + 1))

    def add_case(self, ground_truth: NDArray[np.uint8], result: Result) -> None:
        """Count the voxels of `result` against `ground_truth`, which is on the same grid."""
        foreground = (ground_truth != 0) | (result.array != 0)
        uncertainty = resample_labels(result.cropped_uncertainty, result.labels.grid)[foreground]
        errors = ground_truth[foreground] != result.array[foreground]
        self.voxel_counts += np.bincount(uncertainty, minlength=MAX_UNCERTAINTY + 1)
        self.error_counts += np.bincount(uncertainty, errors, MAX_UNCERTAINTY + 1)

    @property
    def expected_calibration_error(self) -> float:
        return self._compute_calibration_error(_ERROR_PROBABILITIES)

    def fit_temperature_factor(self) -> float:
        """Estimate the factor on the model's temperature that minimises the calibration error."""
        logits = special.logit(np.maximum(_ERROR_PROBABILITIES, _MIN_ERROR_PROBABILITY))
        errors = [
            self._compute_calibration_error(special.expit(logits / factor))
            for factor in _TEMPERATURE_FACTORS
        ]
        return float(_TEMPERATURE_FACTORS[np.argmin(errors)])

    def build_table(self) -> list[list[str]]:
        """Return a header row, then one row for each bin that is not empty."""
        bin_width = MAX_UNCERTAINTY // _BIN_COUNT
        return [["Uncertainty", "Fraction of voxels", "Expected error rate", "Error rate"]] + [
            [
                f"{index * bin_width} to {(index + 1) * bin_width}",
                f"{count / self.voxel_counts.sum():.0%}",
                f"{expected_errors / count:.0%}",
                f"{errors / count:.0%}",
            ]
            for index, (count, expected_errors, errors) in enumerate(
                self._sum_by_bin(_ERROR_PROBABILITIES).T
            )
            if count
        ]

    def _compute_calibration_error(self, error_probabilities: NDArray[np.float64]) -> float:
        counts, expected_errors, errors = self._sum_by_bin(error_probabilities)
        return float(np.abs(errors - expected_errors).sum() / max(counts.sum(), 1))

    def _sum_by_bin(self, error_probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return three rows: each bin's voxels, expected errors and errors."""
        uncertainty = np.rint(2 * MAX_UNCERTAINTY * error_probabilities).astype(int)
        bins = np.minimum(uncertainty * _BIN_COUNT // MAX_UNCERTAINTY, _BIN_COUNT - 1)
        rows = self.voxel_counts, self.voxel_counts * error_probabilities, self.error_counts
        return np.array([np.bincount(bins, row, _BIN_COUNT) for row in rows])


def build_ranking_table(scores: Sequence[Score], unsure_below: float) -> list[list[str]]:
    """Compare each region's certainty with its Dice.

    Args:
        scores: The scores of all cases.
        unsure_below: The certainty below which a result is flagged.

    Returns:
        A header row, then one row for each region.
    """
    rows = [["Region", "Rank correlation", "Flagged", "Dice if flagged", "Dice otherwise"]]
    for region, group in group_by_region(scores).items():
        certainty, dice = np.array([(score.certainty, score.dice) for score in group]).T
        flagged = certainty < unsure_below
        can_rank = len(group) >= _MIN_RANKED_CASES and np.ptp(certainty) and np.ptp(dice)
        rows.append(
            [
                region,
                f"{stats.spearmanr(certainty, dice).statistic:.2f}" if can_rank else "",
                f"{flagged.sum()} of {len(group)}",
                *(f"{dice[mask].mean():.3f}" if mask.any() else "" for mask in (flagged, ~flagged)),
            ]
        )
    return rows
