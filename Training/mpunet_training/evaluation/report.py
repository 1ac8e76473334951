"""The evaluation report: one self-contained HTML file."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mpunet.models.config import ModelConfig
from mpunet.reporting.html import (
    render_element,
    render_embedded_image,
    render_legend,
    render_table,
    write_page,
)
from mpunet_training.evaluation.calibration import ReliabilityHistogram, build_ranking_table
from mpunet_training.evaluation.comparison import build_comparison_table
from mpunet_training.evaluation.scores import Score, group_by_region
from mpunet_training.evaluation.summary import (
    LESION_HEADERS,
    build_summary_table,
    format_lesion_counts,
)
from mpunet_training.metrics import EMPTY_HD95_MM

_METHOD_TEXT = (
    "Scores are per whole case, on the reference sequence's grid. A region that is empty in both "
    "the ground truth and the prediction scores Dice 1 and HD95 0; one that is empty in just one "
    f"scores Dice 0 and HD95 {EMPTY_HD95_MM} mm, as in BraTS. Volume error is predicted minus "
    "true. Intervals are 95% bootstrap intervals of the mean over cases."
)
_LESION_METHOD_TEXT = (
    "Lesion-wise scores follow the brats-evaluation package: 26-connected components are matched "
    "one to one, and Dice and HD95 are means over the matched pairs. Missed and false lesions are "
    "counted, but do not lower these means. A case without a match scores Dice 0 and HD95 "
    f"{EMPTY_HD95_MM} mm; one without any lesion is left out. The scores are not comparable with "
    "those of the BraTS 2023 ranking."
)


@dataclass(frozen=True, order=True)
class CaseOverlay:
    mean_dice: float
    case_name: str
    png: bytes


@dataclass(frozen=True)
class Evaluation:
    """One model's results on a set of cases.

    Attributes:
        config: The model's config.
        scores: One for each case and region.
        reliability: The voxel counts of all cases.
        overlays: The cases to show, worst first.
    """

    config: ModelConfig
    scores: list[Score]
    reliability: ReliabilityHistogram
    overlays: list[CaseOverlay]


def write_report(
    evaluation: Evaluation, baseline: Evaluation | None, warnings: Sequence[str], path: Path
) -> None:
    """Write the report atomically.

    Args:
        evaluation: The model's results.
        baseline: Another model's, on the same cases.
        warnings: Shown above the scores.
        path: The HTML file.

    Raises:
        InputError: `path` cannot be written.
    """
    config, scores, reliability = evaluation.config, evaluation.scores, evaluation.reliability
    temperature = config.postprocessing.temperature
    calibration_error = reliability.expected_calibration_error
    elements = [
        *(f"<p>{render_element('strong', warning)}</p>" for warning in warnings),
        render_table(build_summary_table(scores)),
        *(_render_comparison(scores, baseline) if baseline else []),
        render_element("p", _METHOD_TEXT),
        render_element("p", _LESION_METHOD_TEXT),
        render_embedded_image(
            _render_plots(scores), "Dice by region, and predicted against true volume"
        ),
        render_element("h2", "Uncertainty"),
        render_element(
            "p",
            f"In labelled voxels, the calibration error is {calibration_error:.3f}. "
            f"The model's temperature is {temperature:g}; on these cases the error would be "
            f"lowest near {temperature * reliability.fit_temperature_factor():.1f}.",
        ),
        render_table(reliability.build_table()),
        render_element("p", "Each region's certainty against its Dice:"),
        render_table(build_ranking_table(scores, config.postprocessing.unsure_below)),
        render_element("h2", "The worst and the best cases"),
        render_element("p", "The ground truth is above, the prediction below."),
        render_legend((label.name, label.color) for label in config.task.labels),
    ]
    for overlay in evaluation.overlays:
        caption = f"{overlay.case_name}: mean Dice {overlay.mean_dice:.3f}"
        elements += [render_element("h3", caption), render_embedded_image(overlay.png, caption)]
    elements += [render_element("h2", "Every case"), render_table(_build_case_table(scores))]
    write_page(path, f"{config.title}: {len({score.case for score in scores})} cases", elements)


def _render_comparison(scores: Sequence[Score], baseline: Evaluation) -> list[str]:
    return [
        render_element("p", f"Against the baseline, '{baseline.config.title}', case by case:"),
        render_table(build_comparison_table(scores, baseline.scores)),
    ]


def _build_case_table(scores: Sequence[Score]) -> list[list[str]]:
    header = ["Case", "Region", "Dice", "HD95, mm", "True, mL", "Predicted, mL", *LESION_HEADERS]
    return [header] + [
        [
            score.case,
            score.region,
            f"{score.dice:.3f}",
            *(f"{value:.1f}" for value in (score.hd95_mm, score.true_ml, score.predicted_ml)),
            "" if score.lesion_dice is None else f"{score.lesion_dice:.3f}",
            "" if score.lesion_hd95_mm is None else f"{score.lesion_hd95_mm:.1f}",
            format_lesion_counts([score]),
        ]
        for score in scores
    ]


@matplotlib.rc_context({"text.parse_math": False})  # a region's name may contain dollar signs
def _render_plots(scores: Sequence[Score]) -> bytes:
    figure = Figure((10, 4), layout="constrained")
    dice_axes, volume_axes = figure.subplots(1, 2)
    groups = group_by_region(scores)
    for index, (region, group) in enumerate(groups.items()):
        jitter = np.linspace(-0.2, 0.2, len(group))
        dice_axes.scatter(index + jitter, [score.dice for score in group], 16)
        volumes_ml = np.array([(score.true_ml, score.predicted_ml) for score in group])
        volume_axes.scatter(*volumes_ml.T, 16, label=region)
    dice_axes.set_xticks(range(len(groups)), list(groups))
    dice_axes.set(ylabel="Dice", ylim=(-0.03, 1.03))
    volume_axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    volume_axes.set(xlabel="True volume, mL", ylabel="Predicted volume, mL")
    volume_axes.legend()
    png = io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()
