import dataclasses

import numpy as np
import pytest

from mpunet.imaging.volume import Grid
from mpunet_training.evaluation.lesion_metrics import compute_lesion_scores

SHAPE = (40, 48, 56)

# Balls as (slice, row, column, radius) in voxels: those of the target, then of the prediction.
SCENARIOS = {
    "shifted": ([(20, 20, 20, 9)], [(21, 23, 20, 8)]),
    "two_lesions": ([(12, 12, 12, 8), (30, 36, 44, 3)], [(12, 12, 14, 8), (30, 34, 44, 4)]),
    "missed_lesion": ([(12, 12, 12, 8), (30, 36, 44, 3)], [(12, 12, 14, 8)]),
    "false_lesion": ([(12, 12, 12, 8)], [(12, 12, 14, 8), (30, 36, 44, 0)]),
    "split": ([(20, 24, 28, 14)], [(20, 24, 20, 6), (20, 24, 35, 5)]),
    "merged": ([(20, 24, 20, 6), (20, 24, 35, 5)], [(20, 24, 28, 14)]),
    "corner_contact": ([(9, 9, 9, 0), (10, 10, 10, 0)], [(9, 9, 9, 1)]),
    "at_the_border": ([(0, 2, 53, 9)], [(2, 0, 55, 11)]),
    # Matching the best pair first would leave the two other components unmatched.
    "chain": ([(20, 24, 9, 7), (20, 24, 26, 8)], [(20, 24, 18, 8), (20, 24, 33, 5)]),
}

# From brats-evaluation 0.0.10 (panoptica 2.1.7) with its "gli" config, which needs older numpy
# and pandas than this project: sq_dsc, sq_hd95 at each of SPACINGS_MM, then tp, fn and fp.
SPACINGS_MM = [(1.0, 1.0, 1.0), (3.0, 0.8, 0.5)]
PACKAGE_SCORES = {
    "shifted": (0.695367, (3.741657, 3.944617), (1, 0, 0)),
    "two_lesions": (0.665434, (2.414214, 1.788865), (2, 0, 0)),
    "missed_lesion": (0.815078, (2.0, 1.0), (1, 1, 0)),
    "false_lesion": (0.815078, (2.0, 1.0), (1, 0, 1)),
    "split": (0.148738, (15.264338, 21.392522), (1, 0, 1)),
    "merged": (0.148738, (15.264338, 21.392522), (1, 1, 0)),
    "corner_contact": (0.222222, (1.269239, 2.280189), (1, 0, 0)),
    "at_the_border": (0.840065, (3.0, 6.203417), (1, 0, 0)),
    "chain": (0.199718, (9.192026, 6.119929), (2, 0, 0)),
}


def draw_balls(balls):
    indices, mask = np.moveaxis(np.indices(SHAPE), 0, -1), np.zeros(SHAPE, bool)
    for *centre, radius in balls:
        mask |= np.square(indices - centre).sum(axis=-1) <= radius**2
    return mask


def score_balls(target_balls, predicted_balls, spacing_mm=SPACINGS_MM[0]):
    masks = draw_balls(target_balls), draw_balls(predicted_balls)
    return dataclasses.astuple(
        compute_lesion_scores(*masks, Grid(SHAPE, np.diag([*spacing_mm, 1])))
    )


@pytest.mark.parametrize("spacing_index", range(len(SPACINGS_MM)))
@pytest.mark.parametrize("name", SCENARIOS)
def test_scores_match_the_brats_package(name, spacing_index):
    dice, distances_mm, counts = PACKAGE_SCORES[name]
    scores = score_balls(*SCENARIOS[name], SPACINGS_MM[spacing_index])
    assert scores == pytest.approx((dice, distances_mm[spacing_index], *counts), abs=1e-6)


@pytest.mark.parametrize(
    ("target_balls", "predicted_balls"),
    [([(9, 9, 9, 3)], []), ([], [(9, 9, 9, 3)]), ([(9, 9, 9, 3)], [(30, 30, 30, 3)])],
)
def test_case_without_a_match_gets_the_worst_scores(target_balls, predicted_balls):
    expected = 0, 373.13, 0, len(target_balls), len(predicted_balls)
    assert score_balls(target_balls, predicted_balls) == expected


def test_scores_are_undefined_without_any_lesion():
    assert score_balls([], []) == (None, None, 0, 0, 0)
