"""Commands refuse prepared data whose sources have changed."""

import os
import shutil

import pytest

from mpunet.version import PIPELINE_VERSION
from support import toy_data


@pytest.fixture
def run_train(dataset_root, tmp_path, run_cli):
    toy_data.write_plain_dataset(dataset_root, count=2)
    (dataset_root / "case1/seg.nii.gz").unlink()
    toy_data.write_volume(toy_data.generate_case(1)[1], dataset_root / "case1/seg.nii")
    recipe, prepared = toy_data.write_recipe(tmp_path, steps=1), tmp_path / "prepared"
    assert run_cli("prepare", dataset_root, "--recipe", recipe, "-o", prepared) == 0
    return lambda *options: run_cli("train", prepared, "-o", tmp_path / "run", *options)


def correct_labels(root):
    """The file keeps its size and its modification time."""
    path = root / "case1/seg.nii"
    stat = path.stat()
    toy_data.write_volume(toy_data.generate_case(9)[1], path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize(
    ("change_dataset", "expected"),
    [
        (correct_labels, "seg.nii was changed"),
        (lambda root: (root / "case0/Segmentation.seg.nrrd").touch(), "seg.nrrd was added"),
        (lambda root: (root / "case0/beta.nii.gz").write_bytes(b"new"), "beta.nii.gz was changed"),
        (lambda root: shutil.copytree(root / "case0", root / "case2"), "alpha.nii.gz was added"),
        (lambda root: shutil.rmtree(root / "case0"), "seg.nii.gz was removed"),
        (lambda root: (root / "dataset.toml").write_text(""), "dataset.toml was changed"),
        (lambda root: toy_data.write_recipe(root.parent, steps=2), "recipe.toml was changed"),
    ],
)
def test_train_refuses_a_changed_source(run_train, dataset_root, change_dataset, expected, capsys):
    change_dataset(dataset_root)
    assert run_train() == 2
    assert expected in capsys.readouterr().err


def test_train_refuses_the_arrays_of_another_engine(run_train, monkeypatch, capsys):
    monkeypatch.setattr("mpunet_training.data.cache.PIPELINE_VERSION", PIPELINE_VERSION + 1)
    assert run_train() == 2
    assert "preprocessing was changed" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["crossval"], ["ablate"], ["evaluate", "prostate"]])
def test_other_commands_refuse_too(run_train, dataset_root, tmp_path, run_cli, command, capsys):
    correct_labels(dataset_root)
    assert run_cli(*command, tmp_path / "prepared", "-o", tmp_path / "out") == 2
    assert "seg.nii was changed" in capsys.readouterr().err


def test_prepare_rebuilds_corrected_labels(run_train, dataset_root, prepare_toy_dataset):
    correct_labels(dataset_root)
    dataset = prepare_toy_dataset()
    labels = dataset.load_array(dataset.manifest.cases[1], "labels")
    assert (labels == toy_data.generate_case(9)[1].array).all() and not dataset.check_sources()


def test_unrelated_changes_are_accepted(run_train, dataset_root):
    (dataset_root / "case0/seg.nii.gz").touch()
    (dataset_root / "notes.txt").touch()
    assert run_train() == 0


def test_allow_stale_trains_on_the_prepared_arrays(run_train, dataset_root):
    correct_labels(dataset_root)
    assert run_train("--allow-stale") == 0


def test_train_without_the_data_set_says_that_it_cannot_check(run_train, dataset_root, capsys):
    shutil.rmtree(dataset_root)
    assert run_train() == 0
    assert "without checking for corrections" in capsys.readouterr().err
