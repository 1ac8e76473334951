"""Scoring a model beside its baseline, for `evaluate` and `finetune`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mpunet.analysis.labelled_case import LabelOrigin
from mpunet.models.registry import BUNDLED_DIRECTORY, Model, find_model
from mpunet.pipeline import Segmenter
from mpunet.utils.errors import InputError
from mpunet_training.cli.console import print_warnings
from mpunet_training.data.cases import LabelledCase
from mpunet_training.evaluation.comparison import build_comparison_table, find_baseline
from mpunet_training.evaluation.evaluate import REPORT_FILE, score_cases, write_evaluation
from mpunet_training.evaluation.summary import (
    build_summary_table,
    format_markdown_table,
    list_score_warnings,
)
from mpunet_training.training.provenance import ORIGIN_KEY, SCAN_DIGESTS_KEY


def choose_baseline(
    model: Model, baseline_name: str | None, initial_model: str | None
) -> tuple[Model | None, list[str]]:
    """Choose the model to compare with.

    Args:
        model: The model to score.
        baseline_name: The value of --baseline; None selects the one `model` was fine-tuned from.
        initial_model: The prepared data's --from, where that one may be found.

    Returns:
        The baseline, if any; and a warning if a fine-tuned model has none.

    Raises:
        InputError: `baseline_name` is no model, or one with other labels or regions.
    """
    config = model.config
    if baseline_name:
        baseline: Model | None = find_model(baseline_name)
    elif ORIGIN_KEY in config.provenance and not _is_bundled(model):  # its stages do not ship
        baseline = find_baseline(config, filter(None, [initial_model]))
    else:
        return None, []
    if baseline is None:
        return None, [
            f"The model that this one started from, '{config.provenance[ORIGIN_KEY]['title']}', "
            "was not found: provide --baseline to compare them."
        ]
    regions = [
        {(r.name, *sorted(r.values)) for r in m.config.task.targets} for m in (model, baseline)
    ]
    if regions[0] == regions[1]:
        return baseline, []
    message = f"The baseline '{baseline.config.title}' has other labels, so it cannot be compared"
    if baseline_name:
        raise InputError(f"{message}: provide another --baseline.")
    return None, [f"{message}."]


def report_scores(
    model: Model,
    baseline: Model | None,
    cases: Sequence[LabelledCase],
    output_directory: Path,
    device: str,
    warnings: Sequence[str] = (),
) -> None:
    """Score a model and its baseline, write the report, and print its tables and warnings.

    Args:
        model: The model to score.
        baseline: From `choose_baseline`.
        cases: From `select_cases`.
        output_directory: Receives the scores and the report.
        device: The value of --device.
        warnings: For the report, besides those that scoring gives.

    Raises:
        InputError: A case is invalid, or `output_directory` cannot be written.
    """
    evaluation, baseline_evaluation = score_cases(Segmenter(model.directory, device), cases), None
    warnings = [*warnings, *_check_recorded_scans(model), *list_score_warnings(evaluation.scores)]
    warnings += _list_origin_warnings(cases)
    tables = [build_summary_table(evaluation.scores)]
    if baseline:
        baseline_evaluation = score_cases(Segmenter(baseline.directory, device), cases)
        warnings += list_score_warnings(baseline_evaluation.scores, "baseline")
        tables.append(build_comparison_table(evaluation.scores, baseline_evaluation.scores))
    write_evaluation(evaluation, baseline_evaluation, warnings, output_directory)
    print(*map(format_markdown_table, tables), sep="\n\n", flush=True)
    print_warnings(warnings)
    print(f"Report: {output_directory / REPORT_FILE}")


def _list_origin_warnings(cases: Sequence[LabelledCase]) -> list[str]:
    counts = Counter(case.origin for case in cases)
    descriptions: dict[LabelOrigin, str] = {
        "automatic": "are a batch's unedited results: Dice measures agreement with its model",
        "edited": "are a batch's corrected results, which favours its model where they were "
        "left unchanged",
    }
    return [
        f"The labels of {counts[origin]} of the {len(cases)} cases {description}."
        for origin, description in descriptions.items()
        if counts[origin]
    ]


def _is_bundled(model: Model) -> bool:
    return model.directory.is_relative_to(BUNDLED_DIRECTORY.resolve())


def _check_recorded_scans(model: Model) -> list[str]:
    if _is_bundled(model) or model.config.provenance.get(SCAN_DIGESTS_KEY, {}).get("training"):
        return []
    return [
        "The model does not record its cases. The scores are optimistic if these cases trained it "
        "or chose its checkpoint, as its validation fold does by default."
    ]
