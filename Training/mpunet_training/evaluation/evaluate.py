"""Scoring a model on labelled cases, through the same pipeline that users run."""

import dataclasses
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import Study
from mpunet.imaging.volume import Volume
from mpunet.models.config import ModelConfig, Region, Task
from mpunet.models.labels import get_region_mask
from mpunet.pipeline import Segmenter
from mpunet.reporting.overlay import render_overlay_png
from mpunet.result import Result
from mpunet.utils.errors import InputError, OverridableInputError
from mpunet_training.data.cache import is_prepared, open_prepared_dataset
from mpunet_training.data.cases import LabelledCase, add_case_context
from mpunet_training.data.dataset import check_excluded_names, check_same_labels, open_dataset
from mpunet_training.data.label_files import align_ground_truth, read_ground_truth
from mpunet_training.data.layouts.records import ALL_CASES, CaseSelection
from mpunet_training.data.scan_files import compute_scan_digest, read_scans
from mpunet_training.evaluation.calibration import ReliabilityHistogram
from mpunet_training.evaluation.lesion_metrics import compute_lesion_scores
from mpunet_training.evaluation.report import CaseOverlay, Evaluation, write_report
from mpunet_training.evaluation.scores import Score, write_scores
from mpunet_training.evaluation.summary import list_score_warnings
from mpunet_training.metrics import compute_dice, compute_hd95_mm
from mpunet_training.training.provenance import get_scan_use

REPORT_FILE = "report.html"

_BASELINE_SCORES_FILE = "baseline_scores.csv"
_OVERLAY_COUNT = 3  # of the worst cases, and again of the best


def select_cases(
    directory: Path,
    config: ModelConfig,
    config_name: str | None,
    fold: int | None,
    selection: CaseSelection = ALL_CASES,
) -> list[LabelledCase]:
    """List the cases to score.

    Args:
        directory: A data set, or the output of `prepare`.
        config: The config of the model to score.
        config_name: The value of --description, for a data set.
        fold: A fold of prepared data; None selects its test cases, or all of a data set.
        selection: Which cases of a data set to use, and where their labels are.

    Returns:
        At least one case.

    Raises:
        InputError: There are no such cases, or their labels are not the model's.
    """
    if is_prepared(directory):
        prepared = open_prepared_dataset(directory)
        task = prepared.manifest.description.task
        cases = [case.source for case in prepared.get_fold_cases(fold)]
        if not cases:
            subset = "test cases" if fold is None else f"fold {fold}"
            raise InputError(f"{directory} has no {subset}: provide --fold, or another data set.")
    elif fold is not None:
        raise InputError(
            f"{directory} has no folds for --fold {fold}: "
            "provide the directory that 'prepare' wrote."
        )
    else:
        dataset = open_dataset(directory, config_name, config, selection)
        check_excluded_names(selection.excluded_names, [dataset])
        for warning in dataset.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        task, cases = dataset.task, dataset.cases
    check_same_labels(directory, task, config.task, f"the model '{config.title}'")
    return cases


def evaluate_model(
    segmenter: Segmenter, cases: Sequence[LabelledCase], output_directory: Path
) -> list[Score]:
    """Score `cases` with `segmenter`, write to `output_directory`, and return the scores."""
    evaluation = score_cases(segmenter, cases)
    write_evaluation(evaluation, None, list_score_warnings(evaluation.scores), output_directory)
    return evaluation.scores


def score_cases(segmenter: Segmenter, cases: Sequence[LabelledCase]) -> Evaluation:
    """Segment and score cases.

    Args:
        segmenter: The model.
        cases: From `select_cases`.

    Returns:
        The scores, and what the report shows besides.

    Raises:
        InputError: A case is invalid.
    """
    config = segmenter.model.config
    scores: list[Score] = []
    overlays: list[CaseOverlay] = []
    reliability = ReliabilityHistogram()
    for case in tqdm(cases, "Scoring", leave=False, disable=None):
        with add_case_context(case):
            scans = read_scans(case)
            ground_truth = read_ground_truth(case, scans.get(config.task.reference))
            result, note = segment_case(segmenter, scans)
        ground_truth = align_ground_truth(ground_truth, scans, result.transforms, config.task)
        grid = result.labels.grid
        ground_truth = Volume(resample_labels(ground_truth, grid), grid.index_to_lps)
        digest = compute_scan_digest(scans.get(config.task.reference, result.reference_scan))
        case_scores = [
            dataclasses.replace(score, used_for=get_scan_use(config, digest), note=note)
            for score in _score_regions(case.name, config.task, ground_truth, result)
        ]
        scores += case_scores
        if result.segments == config.task.labels:
            reliability.add_case(ground_truth.array, result)
        png = render_overlay_png(
            result.reference_scan.volume,
            [ground_truth, result.cropped_labels],
            (*config.task.labels, *result.segments),
        )
        mean_dice = statistics.fmean(score.dice for score in case_scores)
        overlays = sorted([*overlays, CaseOverlay(mean_dice, case.name, png)])
        del overlays[_OVERLAY_COUNT:-_OVERLAY_COUNT]
    return Evaluation(config, scores, reliability, overlays)


def write_evaluation(
    evaluation: Evaluation,
    baseline: Evaluation | None,
    warnings: Sequence[str],
    output_directory: Path,
) -> None:
    """Write scores.csv, baseline_scores.csv and report.html.

    Args:
        evaluation: From `score_cases`.
        baseline: Another model's results on the same cases. None removes an earlier baseline's.
        warnings: Shown at the top of the report.
        output_directory: Receives the files.

    Raises:
        InputError: `output_directory` cannot be written.
    """
    write_scores(evaluation.scores, output_directory / "scores.csv")
    if baseline:
        write_scores(baseline.scores, output_directory / _BASELINE_SCORES_FILE)
    else:
        (output_directory / _BASELINE_SCORES_FILE).unlink(missing_ok=True)
    write_report(evaluation, baseline, warnings, output_directory / REPORT_FILE)


def segment_case(segmenter: Segmenter, scans: Study) -> tuple[Result, str]:
    """Return the result and a note. Leaving out a refused case would flatter the model."""
    try:
        result = segmenter.segment_scans(scans)
    except OverridableInputError:
        result = segmenter.segment_scans(scans, override_checks=True)
        codes = ", ".join(dict.fromkeys(check.code for check in result.overridden_checks))
        return result, f"refused by the input checks ({codes}), and scored with them overridden."
    dropped_keys = ", ".join(result.dropped_sequences)
    return (
        result,
        dropped_keys and f"scored without {dropped_keys}, which the input checks dropped.",
    )


def get_predicted_masks(result: Result, task: Task) -> dict[Region, NDArray[np.bool_]]:
    """Return the mask in `result` of each region of `task`; empty for one that it lacks."""
    masks = {region: get_region_mask(result.array, region.values) for region in task.targets}
    if result.segments != task.labels:  # undivided: the one segment is the outermost region
        masks[task.targets[0]] = result.array != 0
    return masks


def _score_regions(case_name: str, task: Task, ground_truth: Volume, result: Result) -> list[Score]:
    return [
        _score_region(case_name, region, ground_truth, mask, result.certainty.get(region.name, 0.0))
        for region, mask in get_predicted_masks(result, task).items()
    ]


def _score_region(
    case_name: str,
    region: Region,
    ground_truth: Volume,
    prediction: NDArray[np.bool_],
    certainty: float,
) -> Score:
    grid = ground_truth.grid
    target = get_region_mask(ground_truth.array, region.values)
    lesions = compute_lesion_scores(target, prediction, grid)
    return Score(
        case=case_name,
        region=region.name,
        dice=compute_dice(target, prediction),
        hd95_mm=compute_hd95_mm(target, prediction, grid),
        true_ml=int(np.count_nonzero(target)) * grid.voxel_ml,
        predicted_ml=int(np.count_nonzero(prediction)) * grid.voxel_ml,
        certainty=certainty,
        lesion_dice=lesions.dice,
        lesion_hd95_mm=lesions.hd95_mm,
        matched_lesions=lesions.matched_count,
        missed_lesions=lesions.missed_count,
        false_lesions=lesions.false_count,
    )
