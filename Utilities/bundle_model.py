"""Give a bundled model its settings and perhaps new weights, and record its test scores in it."""

import argparse
import dataclasses
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.volume import Volume
from mpunet.models.config import (
    FORMAT_VERSION,
    Label,
    LowConfidenceFilter,
    Postprocessing,
    Region,
    SequenceCombination,
)
from mpunet.models.labels import get_region_mask
from mpunet.models.registry import BUNDLED_DIRECTORY, CONFIG_FILE, find_model
from mpunet.pipeline import Segmenter
from mpunet.result import Result
from mpunet.utils.process import run_command
from mpunet.utils.serialization import parse_record, read_document, write_record
from mpunet_training.data.cases import LabelledCase
from mpunet_training.data.label_files import read_ground_truth
from mpunet_training.data.scan_files import read_scans
from mpunet_training.evaluation.evaluate import (
    evaluate_model,
    get_predicted_masks,
    segment_case,
    select_cases,
)
from mpunet_training.evaluation.scores import group_by_region
from mpunet_training.evaluation.summary import build_summary_table, format_markdown_table
from mpunet_training.metrics import compute_dice
from mpunet_training.training.export import export_model

_SETTINGS_FILE = Path(__file__).with_name("bundled_models.toml")


@dataclass(frozen=True)
class SubsetGroup:
    sequences: tuple[tuple[str, ...], ...]
    faint: LowConfidenceFilter | None = None  # as in `SequenceCombination`


@dataclass(frozen=True)
class BundleSettings:
    """What a bundled model has that its training run does not determine.

    Attributes:
        postprocessing: Replaces the run's; chosen on validation cases for the bundled weights.
        subsets: The incomplete sets of sequences to accept, in groups that share a filter.
        undivided: As in `ModelConfig`.
    """

    subsets: tuple[SubsetGroup, ...] = ()
    undivided: Label | None = None
    postprocessing: Postprocessing | None = None


def load_bundle_settings() -> dict[str, BundleSettings]:
    """Return the settings of each bundled model, by name."""
    tables = read_document(_SETTINGS_FILE).items()
    return {name: parse_record(BundleSettings, table, _SETTINGS_FILE) for name, table in tables}


def list_combinations(settings: BundleSettings) -> tuple[SequenceCombination, ...]:
    """Return the incomplete sets of sequences that `settings` accepts, without their scores."""
    return tuple(
        SequenceCombination(keys, {}, group.faint)
        for group in settings.subsets
        for keys in group.sequences
    )


def bundle_model(
    run_directory: Path | None,
    model_directory: Path,
    settings: BundleSettings,
    test_directory: Path,
    config_name: str | None,
    report_directory: Path,
) -> None:
    """Export a run's last checkpoint, with its Dice on complete and on incomplete studies.

    Args:
        run_directory: The finished run; None keeps the model's weights.
        model_directory: The model to replace.
        settings: The postprocessing, and the incomplete studies to accept.
        test_directory: The data set to score.
        config_name: The name or path of that data set's description.
        report_directory: Receives scores.csv and report.html.

    Raises:
        InputError: The run or a test case is invalid.
    """
    if run_directory:
        export_model([run_directory], model_directory, "last", replace=True)
    config = find_model(model_directory).config
    cases = select_cases(test_directory, config, config_name, None)
    # The engine segments only those combinations that model.json lists.
    unscored = list_combinations(settings)
    config = dataclasses.replace(
        config,
        format_version=FORMAT_VERSION,
        postprocessing=settings.postprocessing or config.postprocessing,
        combinations=unscored,
        undivided=settings.undivided,
    )
    write_record(config, model_directory / CONFIG_FILE)
    segmenter = Segmenter(model_directory)
    scores = evaluate_model(segmenter, cases, report_directory)
    print(format_markdown_table(build_summary_table(scores)))
    mean_dice = {
        region: _compute_rounded_mean([score.dice for score in group])
        for region, group in group_by_region(scores).items()
    }
    config = dataclasses.replace(
        config,
        combinations=_score_combinations(segmenter, cases) if unscored else (),
        scores={"test_cases": len(cases), "dice": mean_dice},
    )
    write_record(config, model_directory / CONFIG_FILE)


def _score_combinations(
    segmenter: Segmenter, cases: Sequence[LabelledCase]
) -> tuple[SequenceCombination, ...]:
    config = segmenter.model.config
    case_dice: list[list[dict[str, float]]] = [[] for _ in config.combinations]
    for case in cases:
        study, ground_truth = read_scans(case), read_ground_truth(case)
        for combination, rows in zip(config.combinations, case_dice, strict=True):
            scans = {key: study[key] for key in combination.sequences}
            result, _ = segment_case(segmenter, scans)
            regions = [r for r in config.task.targets if scans.keys() >= set(r.needs)]
            rows.append(_compute_region_dice(result, ground_truth, regions))
    return tuple(
        dataclasses.replace(
            combination,
            dice={name: _compute_rounded_mean([row[name] for row in rows]) for name in rows[0]},
        )
        for combination, rows in zip(config.combinations, case_dice, strict=True)
    )


def _compute_region_dice(
    result: Result, ground_truth: Volume, regions: Sequence[Region]
) -> dict[str, float]:
    masks = get_predicted_masks(result, result.model.config.task)
    expected = resample_labels(ground_truth, result.labels.grid)
    return {r.name: compute_dice(get_region_mask(expected, r.values), masks[r]) for r in regions}


def _compute_rounded_mean(values: list[float]) -> float:
    return round(statistics.fmean(values), 3)


def _run_from_command_line() -> None:
    settings_by_name = load_bundle_settings()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=list(settings_by_name))
    parser.add_argument("test_cases", type=Path)
    parser.add_argument("--run", type=Path, help="the run to export (default: keep the weights)")
    parser.add_argument("-o", "--output", type=Path, required=True, help="directory for the report")
    options = parser.parse_args()
    name = options.name
    bundle_model(
        options.run,
        BUNDLED_DIRECTORY / name,
        settings_by_name[name],
        options.test_cases,
        name,
        options.output,
    )


if __name__ == "__main__":
    sys.exit(run_command(_run_from_command_line))
