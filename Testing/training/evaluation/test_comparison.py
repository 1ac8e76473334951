"""Scores beside the baseline's, and warnings about cases that shaped the model."""

import json
import shutil

import pytest

from mpunet.models.registry import find_model
from mpunet_training.cli.scoring import choose_baseline
from mpunet_training.evaluation.comparison import build_comparison_table
from support import toy_data


@pytest.fixture(scope="module")
def fine_tuned(toy_run, tmp_path_factory, run_cli):
    """The output of finetune, on three cases that the toy model has not seen."""
    directory = tmp_path_factory.mktemp("finetune")
    toy_data.write_plain_dataset(directory / "cases", count=3, size=22)
    command = ["finetune", toy_run / "model", directory / "cases", "--steps", 2, "-o", directory]
    assert run_cli(*command) == 0
    return directory


@pytest.fixture
def run_evaluate(run_cli, tmp_path, capsys, read_csv_rows):
    """Returns the standard error, the report, and the values of the column used_for."""

    def run(*arguments):
        capsys.readouterr()
        assert run_cli("evaluate", *arguments, "-o", tmp_path) == 0
        uses = {row["used_for"] for row in read_csv_rows(tmp_path / "scores.csv")}
        return capsys.readouterr().err, (tmp_path / "report.html").read_text("utf-8"), uses

    return run


def test_comparison_pairs_the_cases_by_name(create_score):
    scores = [create_score(case=name, dice=dice) for name, dice in [("a", 0.9), ("b", 0.6)]]
    baseline = [create_score(case=name, dice=dice) for name, dice in [("b", 0.5), ("a", 0.8)]]
    _, row = build_comparison_table(scores, baseline)
    assert row[:5] == ["R", "0.650", "0.750", "0.100 (0.100 to 0.100)", "2 / 0"]


def test_finetune_scores_both_models_on_unseen_cases(fine_tuned, read_csv_rows):
    rows, baseline_rows = (
        read_csv_rows(fine_tuned / f"report/{name}.csv") for name in ("scores", "baseline_scores")
    )
    assert [row["case"] for row in rows] == [row["case"] for row in baseline_rows]
    assert {row["used_for"] for row in rows + baseline_rows} == {""}
    assert "Baseline Dice" in (fine_tuned / "report/report.html").read_text("utf-8")


def test_baseline_scores_are_the_initial_models(toy_run, fine_tuned, run_evaluate, tmp_path):
    run_evaluate(fine_tuned / "model", fine_tuned / "prepared", "--fold", 1)
    baseline_scores = (tmp_path / "baseline_scores.csv").read_bytes()
    run_evaluate(toy_run / "model", fine_tuned / "prepared", "--fold", 1)
    assert baseline_scores == (tmp_path / "scores.csv").read_bytes()
    assert not (tmp_path / "baseline_scores.csv").exists()


def test_missing_baseline_is_reported(fine_tuned, run_evaluate):
    stderr, _, _ = run_evaluate(fine_tuned / "model", fine_tuned / "cases")
    assert "was not found: provide --baseline" in stderr


def test_bundled_model_has_no_baseline():
    assert choose_baseline(find_model("brain"), None, None) == (None, [])


def test_baseline_with_other_labels_is_rejected(toy_run, run_cli, tmp_path, capsys):
    arguments = [toy_run / "model", toy_run / "cases", "--baseline", "prostate", "-o", tmp_path]
    assert run_cli("evaluate", *arguments) == 2
    assert "has other labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fold", "expected_use", "expected_text"),
    [(0, "selection", "so their scores are optimistic"), (1, "training", "were used to train")],
)
def test_cases_that_shaped_the_model_are_reported(
    toy_run, run_evaluate, fold, expected_use, expected_text
):
    stderr, page, uses = run_evaluate(toy_run / "model", toy_run / "prepared", "--fold", fold)
    assert uses == {expected_use} and expected_text in stderr and expected_text in page


def test_initial_models_cases_are_recognised_in_another_layout(fine_tuned, run_evaluate, tmp_path):
    toy_data.write_decathlon_dataset(tmp_path / "decathlon", count=2)
    assert "" not in run_evaluate(fine_tuned / "model", tmp_path / "decathlon")[2]


def test_model_that_records_no_cases_is_reported(toy_run, run_evaluate, tmp_path):
    path = shutil.copytree(toy_run / "model", tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"provenance": {}}))
    assert "does not record its cases" in run_evaluate(path, toy_run / "prepared", "--fold", 0)[0]
