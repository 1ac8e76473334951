"""The paper's two experiments: cross-validation, and the ablation of the two paths.

Both are series of ordinary runs, so repeating a command resumes it.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpunet.models.config import Variant
from mpunet.pipeline import Segmenter
from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.serialization import read_record, write_record
from mpunet_training.config.recipe import Recipe
from mpunet_training.data.cache import PreparedDataset
from mpunet_training.evaluation.evaluate import evaluate_model
from mpunet_training.evaluation.scores import Score, write_scores
from mpunet_training.evaluation.summary import (
    build_summary_table,
    format_markdown_table,
    list_score_warnings,
)
from mpunet_training.experiments.ablation_table import format_ablation_table
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.export import export_model
from mpunet_training.training.run_settings import plan_run
from mpunet_training.training.trainer import Trainer

_VARIANT_TITLES: dict[Variant, str] = {
    "preservation-only": "P only, double width",
    "fusion-only": "F only, double width",
    "no-concat": "P and F, no concat",
    "mpunet": "MPU-Net",
}


@dataclass(frozen=True)
class _CachedScores:
    """Scores kept for a resumed experiment, with the weights' digests and the cases' keys."""

    weights: tuple[str, ...]
    cases: tuple[str, ...]
    scores: tuple[Score, ...]


@dataclass(frozen=True)
class Experiment:
    """One run for each fold. Every process trains; the main process also exports and scores.

    Attributes:
        dataset: The prepared data.
        recipe: The recipe of every run.
        folds: The folds to validate on.
        output_directory: Receives the runs and results.md.
        distributed: The device and the process group.
        initial_model: The name or path of a model to fine-tune.
    """

    dataset: PreparedDataset
    recipe: Recipe
    folds: Sequence[int]
    output_directory: Path
    distributed: DistributedContext
    initial_model: str | None = None

    def run_cross_validation(self) -> None:
        """Train and score each fold, then score their ensemble on the test cases, if any."""
        self._train_folds()
        if not self.distributed.is_main_process:
            return
        text = _format_results("Validation", self._score_folds())
        ensemble = self.output_directory / "ensemble"
        export_model(list(map(self._get_run_directory, self.folds)), ensemble, "last", replace=True)
        if self.dataset.get_fold_cases(None):
            scores = self._score_model(ensemble, None, self.output_directory / "test")
            text += "\n" + _format_results("Test, with the folds as an ensemble", scores)
        self._write_results(text)

    def run_ablation(self) -> None:
        """Cross-validate each variant of the network, and compare them."""
        variants = {title: self._select_variant(name) for name, title in _VARIANT_TITLES.items()}
        for experiment in variants.values():
            experiment._train_folds()
        if self.distributed.is_main_process:
            scores = {title: experiment._score_folds() for title, experiment in variants.items()}
            warnings = [w for title in scores for w in list_score_warnings(scores[title], title)]
            self._write_results("\n\n".join([format_ablation_table(scores), *warnings]))

    def _select_variant(self, variant: Variant) -> Self:
        network = dataclasses.replace(self.recipe.network, variant=variant)
        recipe = dataclasses.replace(self.recipe, network=network)
        directory = self.output_directory / variant
        return dataclasses.replace(self, recipe=recipe, output_directory=directory)

    def _get_run_directory(self, fold: int) -> Path:
        return self.output_directory / f"fold-{fold}"

    def _train_folds(self) -> None:
        # Planned first, so that an invalid fold fails before any training.
        runs = {
            self._get_run_directory(fold): plan_run(
                self.dataset, self.recipe, fold, self.initial_model
            )
            for fold in self.folds
        }
        for run_directory, settings in runs.items():
            if self.distributed.is_main_process:
                print(run_directory, flush=True)
            Trainer(self.dataset, settings, run_directory, self.distributed).train_network()

    def _score_folds(self) -> list[Score]:
        scores = []
        for fold in self.folds:
            run_directory = self._get_run_directory(fold)
            # The last checkpoint, as the best one was selected on these same cases.
            export_model([run_directory], run_directory / "model", "last", replace=True)
            scores += self._score_model(run_directory / "model", fold, run_directory / "validation")
        write_scores(scores, self.output_directory / "validation.csv")
        return scores

    def _score_model(self, model: Path, fold: int | None, report_directory: Path) -> list[Score]:
        segmenter = Segmenter(model, self.distributed.device.type)
        cases = self.dataset.get_fold_cases(fold)
        digests = tuple(file.sha256 for file in segmenter.model.config.weights)
        keys, cache_path = tuple(case.key for case in cases), report_directory / "scored.json"
        cached = read_record(_CachedScores, cache_path) if cache_path.is_file() else None
        if cached and (cached.weights, cached.cases) == (digests, keys):
            return list(cached.scores)
        scores = evaluate_model(segmenter, [case.source for case in cases], report_directory)
        write_record(_CachedScores(digests, keys, tuple(scores)), cache_path)
        return scores

    def _write_results(self, text: str) -> None:
        print(text)
        with write_atomically(self.output_directory / "results.md") as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")


def _format_results(title: str, scores: Sequence[Score]) -> str:
    table = format_markdown_table(build_summary_table(scores))
    return "\n\n".join([title, table, *list_score_warnings(scores)]) + "\n"
