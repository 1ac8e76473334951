"""The statistical comparison of network variants."""

import statistics
from collections.abc import Mapping, Sequence

from scipy import stats

from mpunet_training.evaluation.scores import Score, group_by_region
from mpunet_training.evaluation.summary import format_markdown_table, format_mean_with_interval


def format_ablation_table(scores_by_variant: Mapping[str, Sequence[Score]]) -> str:
    """Compare the variants' mean Dice.

    Args:
        scores_by_variant: Scores of the same cases, by title. The last variant is the baseline.

    Returns:
        Markdown: a table with paired t-tests against the baseline, then a one-way ANOVA.
    """
    means = {title: _compute_case_means(scores) for title, scores in scores_by_variant.items()}
    *_, baseline = scores_by_variant
    regions = group_by_region(scores_by_variant[baseline])
    rows = [["Variant", *regions, "Mean Dice % (95% CI)", f"p against {baseline}"]]
    for title, scores in scores_by_variant.items():
        region_means = [
            f"{100 * statistics.fmean(score.dice for score in group):.1f}"
            for group in group_by_region(scores).values()
        ]
        overall_mean = format_mean_with_interval([100 * mean for mean in means[title]], 1)
        p_value = ""
        if title != baseline:
            p_value = f"{stats.ttest_rel(means[title], means[baseline]).pvalue:.3g}"
        rows.append([title, *region_means, overall_mean, p_value])
    anova = stats.f_oneway(*means.values())
    return (
        f"{format_markdown_table(rows)}\n\n"
        f"One-way ANOVA of the mean Dice of {len(means[baseline])} cases: "
        f"F = {anova.statistic:.2f}, p = {anova.pvalue:.3g}. "
        "The t-tests are paired by case, two-sided and uncorrected.\n"
    )


def _compute_case_means(scores: Sequence[Score]) -> list[float]:
    dice_by_case: dict[str, list[float]] = {}
    for score in scores:
        dice_by_case.setdefault(score.case, []).append(score.dice)
    return [statistics.fmean(dice_by_case[name]) for name in sorted(dice_by_case)]
