"""Fixtures for the training tests."""

import csv
import dataclasses

import pytest

from mpunet_training.cli.main import main
from mpunet_training.config.recipe import load_recipe
from mpunet_training.data.cache import open_prepared_dataset
from mpunet_training.data.prepare import prepare_dataset
from mpunet_training.evaluation.scores import Score
from support import toy_data


@pytest.fixture(scope="session")
def run_cli():
    """Runs `mpunet-train` in this process, and returns its exit status."""
    return lambda *arguments: main(list(map(str, arguments)))


@pytest.fixture
def dataset_root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def prepare_toy_dataset(dataset_root, tmp_path):
    """Prepares whatever the test has written to `dataset_root`."""
    recipe = load_recipe(str(toy_data.write_recipe(tmp_path)))
    return lambda **options: prepare_dataset(dataset_root, tmp_path / "prepared", recipe, **options)


@pytest.fixture(scope="session")
def toy_dataset(toy_run):
    return open_prepared_dataset(toy_run / "prepared")


@pytest.fixture(scope="session")
def create_score():
    """Builds a Score of the region "R", with zero for every number that is not provided."""
    defaults = {field.name: 0 for field in dataclasses.fields(Score)} | {"case": "", "region": "R"}
    return lambda **values: Score(**defaults | values)


@pytest.fixture(scope="session")
def read_csv_rows():
    def read_rows(path):
        with path.open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    return read_rows
