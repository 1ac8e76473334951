"""Batch, correct, fine-tune."""

import shutil

import numpy as np
import pytest

from mpunet.cli.main import main as run_mpunet
from mpunet.models.registry import find_model
from mpunet_training.data.cache import open_prepared_dataset
from support import toy_data

CASE_SIZE = 22  # the toy model has seen none of these scans


def correct_labels(output_directory, index):
    labels = toy_data.generate_case(index, CASE_SIZE)[1]
    toy_data.write_volume(labels, output_directory / f"case{index}.nii.gz")


@pytest.fixture(scope="module")
def batch_directory(toy_run, tmp_path_factory):
    """Contains scans/ and output/, in which three of four results are corrected."""
    directory = tmp_path_factory.mktemp("batch")
    for index in range(4):
        for key, volume in toy_data.generate_case(index, CASE_SIZE)[0].items():
            toy_data.write_volume(volume, directory / f"scans/case{index}/{key}.nii.gz")
    command = ["batch", toy_run / "model", directory / "scans", "-o", directory / "output"]
    assert run_mpunet(list(map(str, command))) == 0
    for index in range(3):
        correct_labels(directory / "output", index)
    return directory


@pytest.fixture
def run_prepare(toy_run, batch_directory, tmp_path, run_cli):
    """Prepares a copy of the batch's directories, and returns the prepared data."""
    shutil.copytree(batch_directory, tmp_path, dirs_exist_ok=True)

    def run(*options):
        options += "--labels", tmp_path / "output", "--from", toy_run / "model"
        assert run_cli("prepare", tmp_path / "scans", *options, "-o", tmp_path / "prepared") == 0
        return open_prepared_dataset(tmp_path / "prepared")

    return run


def test_finetune_gives_a_model_and_a_comparison(
    toy_run, batch_directory, tmp_path, run_cli, capsys
):
    data = [batch_directory / "scans", "--labels", batch_directory / "output"]
    assert run_cli("finetune", toy_run / "model", *data, "--steps", 2, "-o", tmp_path) == 0
    stdout, stderr = capsys.readouterr()
    assert "Baseline Dice" in stdout and "are a batch's corrected results" in stderr
    assert find_model(tmp_path / "model").config.provenance["runs"][0]["training_cases"] == 2


def test_only_corrected_results_are_used(run_prepare, capsys):
    dataset = run_prepare()
    assert len(dataset.manifest.cases) == 3
    assert "nobody has corrected them: 1 case(s) (case3)" in capsys.readouterr().err
    for index, case in enumerate(dataset.manifest.cases):
        expected = toy_data.generate_case(index, CASE_SIZE)[1].array
        np.testing.assert_array_equal(dataset.load_array(case, "labels"), expected)


def test_unedited_results_are_used_on_request(run_prepare, capsys):
    assert len(run_prepare("--include-unedited").manifest.cases) == 4
    assert "Model-labelled" in capsys.readouterr().err


def test_correction_without_scans_is_reported(run_prepare, tmp_path, capsys):
    shutil.rmtree(tmp_path / "scans/case1")
    assert len(run_prepare().manifest.cases) == 2
    assert "1 case(s) (case1)" in capsys.readouterr().err


def test_train_notices_a_later_correction(run_prepare, tmp_path, run_cli, capsys):
    directory = run_prepare().directory
    correct_labels(tmp_path / "output", 3)
    assert run_cli("train", directory, "-o", tmp_path / "run") == 2
    assert "case3.nii.gz was changed" in capsys.readouterr().err


def test_output_directory_is_no_data_set(batch_directory, tmp_path, run_cli, capsys):
    assert run_cli("prepare", batch_directory / "output", "-o", tmp_path) == 2
    assert "provide the batch's scans, and --labels" in capsys.readouterr().err
