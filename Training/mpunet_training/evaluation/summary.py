"""Summary tables of scores, with confidence intervals."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import stats

from mpunet_training.evaluation.scores import Score, group_by_region
from mpunet_training.training.provenance import ScanUse

LESION_HEADERS = ("Lesion-wise Dice", "Lesion-wise HD95, mm", "Lesions matched / missed / false")

_RESAMPLE_COUNT = 2000


def format_mean_with_interval(values: Sequence[float], digits: int) -> str:
    """Format a mean with its 95% percentile bootstrap interval, which is seeded.

    Args:
        values: One for each case; at least one.
        digits: The number of decimals.

    Returns:
        "mean (low to high)"; a single value has no interval.
    """
    mean = f"{np.mean(values):.{digits}f}"
    if len(values) == 1:
        return mean
    low, high = stats.bootstrap(
        [values], np.mean, n_resamples=_RESAMPLE_COUNT, method="percentile", rng=0
    ).confidence_interval
    return f"{mean} ({low:.{digits}f} to {high:.{digits}f})"


def build_summary_table(scores: Sequence[Score]) -> list[list[str]]:
    """Return a header row, then one row for each region in `scores`."""
    header = ["Region", "Dice (95% CI)", "Median HD95, mm", "Mean HD95, mm", "Volume error, mL"]
    return [[*header, *LESION_HEADERS]] + [
        [
            region,
            format_mean_with_interval([score.dice for score in group], 3),
            f"{np.median([score.hd95_mm for score in group]):.1f}",
            format_mean_with_interval([score.hd95_mm for score in group], 1),
            format_mean_with_interval([score.volume_error_ml for score in group], 1),
            _format_defined_mean([score.lesion_dice for score in group], 3),
            _format_defined_mean([score.lesion_hd95_mm for score in group], 1),
            format_lesion_counts(group),
        ]
        for region, group in group_by_region(scores).items()
    ]


def list_score_warnings(scores: Sequence[Score], model_noun: str = "model") -> list[str]:
    """Return what makes `scores` optimistic or unusual; `model_noun` names what was scored."""
    case_scores = list({score.case: score for score in scores}.values())
    counts = Counter(score.used_for for score in case_scores)
    explanations: dict[ScanUse, str] = {
        "training": f"were used to train the {model_noun}, so their scores are no estimate for "
        "new cases: score other cases.",
        "selection": f"chose the {model_noun}'s checkpoint, so their scores are optimistic: score "
        "other cases, or export with --checkpoint last.",
    }
    return [
        *(
            f"{counts[use]} of the {len(case_scores)} cases {explanation}"
            for use, explanation in explanations.items()
            if counts[use]
        ),
        *(f"Case {score.case} ({model_noun}): {score.note}" for score in case_scores if score.note),
    ]


def format_lesion_counts(scores: Sequence[Score]) -> str:
    """Return the total numbers of lesions in `scores`, as "matched / missed / false"."""
    counts = [(s.matched_lesions, s.missed_lesions, s.false_lesions) for s in scores]
    return " / ".join(map(str, np.sum(counts, axis=0)))


def _format_defined_mean(values: Sequence[float | None], digits: int) -> str:
    defined = [value for value in values if value is not None]
    return format_mean_with_interval(defined, digits) if defined else ""


def format_markdown_table(table: Sequence[Sequence[str]]) -> str:
    """Return `table`, whose first row is its header, as Markdown with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
