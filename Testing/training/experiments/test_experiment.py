import pytest

from mpunet.models.registry import find_model
from support import toy_data


@pytest.fixture(scope="module")
def crossval_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("crossval")


@pytest.fixture(scope="module")
def crossval_command(toy_run, crossval_directory, run_cli):
    """A command that has run to its end once."""
    recipe = toy_data.write_recipe(crossval_directory, data="test_share = 0.1")
    command = ["crossval", toy_run / "cases", "--recipe", recipe, "-o", crossval_directory]
    assert run_cli(*command) == 0
    return command


def test_crossval_scores_each_case_once(crossval_command, crossval_directory, read_csv_rows):
    case_names = [
        row["case"]
        for name in ("validation.csv", "test/scores.csv")
        for row in read_csv_rows(crossval_directory / name)
    ]
    assert sorted(case_names) == [f"case{index}" for index in range(6) for _ in range(2)]


def test_crossval_exports_an_ensemble(crossval_command, crossval_directory):
    assert len(find_model(crossval_directory / "ensemble").config.weights) == 2


def test_repeated_crossval_skips_finished_work(crossval_command, crossval_directory, run_cli):
    paths = [crossval_directory / "fold-0/last.pt", crossval_directory / "test/scores.csv"]
    modification_times = [path.stat().st_mtime_ns for path in paths]
    assert run_cli(*crossval_command) == 0
    assert [path.stat().st_mtime_ns for path in paths] == modification_times


def test_ablate_compares_four_variants(toy_run, tmp_path, run_cli):
    assert run_cli("ablate", toy_run / "prepared", "--steps", 2, "--folds", 0, "-o", tmp_path) == 0
    models = [find_model(path) for path in tmp_path.glob("*/fold-0/model")]
    assert len({model.config.architecture.variant for model in models}) == 4
    assert "ANOVA" in (tmp_path / "results.md").read_text()
