"""A labelled case whose scans fail a content check."""

import dataclasses
import json
import shutil

import pytest

from mpunet.anatomy.profile import AnatomyProfile
from mpunet.io.nifti import write_nifti
from mpunet.utils.errors import CheckFailure
from mpunet_training.data.cache import open_prepared_dataset
from mpunet_training.data.cases import LabelledCase, LabelMapping, ScanFile
from mpunet_training.evaluation.evaluate import score_cases
from support import toy_data


@pytest.fixture
def failing_gamma(dataset_root, monkeypatch):
    """Two cases, and a check that fails for the sequence gamma."""
    toy_data.write_plain_dataset(dataset_root, count=2)
    prepare_study = AnatomyProfile.prepare_study
    failure = CheckFailure("mirrored", "GAMMA is mirrored", "export it again", ("gamma",))

    def check_study(self, study):
        aligned = prepare_study(self, study)
        return dataclasses.replace(aligned, failures=(failure,) * ("gamma" in aligned.volumes))

    monkeypatch.setattr(AnatomyProfile, "prepare_study", check_study)


def test_prepare_refuses_until_the_checks_are_overridden(
    failing_gamma, dataset_root, tmp_path, run_cli, capsys
):
    command = ["prepare", dataset_root, "-o", tmp_path / "out"]
    assert run_cli(*command) == 2
    assert "Case case1: GAMMA is mirrored" in capsys.readouterr().err
    assert run_cli(*command, "--override-checks") == 0
    assert "Case case1: GAMMA is mirrored. This check was overridden" in capsys.readouterr().err
    dataset = open_prepared_dataset(tmp_path / "out")
    assert dataset.load_array(dataset.manifest.cases[0], "channels")[2].any()
    assert run_cli(*command) == 2  # although the arrays are cached


@pytest.mark.parametrize(
    ("combinations", "expected_note"),
    [
        ([], "refused by the input checks (mirrored)"),
        ([{"sequences": ["alpha", "beta"], "dice": {}}], "scored without gamma"),
    ],
)
def test_evaluate_scores_the_case_and_says_how(
    toy_run, failing_gamma, dataset_root, tmp_path, run_cli, combinations, expected_note
):
    path = shutil.copytree(toy_run / "model", tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"combinations": combinations}))
    assert run_cli("evaluate", path, dataset_root, "-o", tmp_path) == 0
    assert (tmp_path / "scores.csv").read_text("utf-8").count(expected_note) == 4
    assert expected_note in (tmp_path / "report.html").read_text("utf-8")


def test_undivided_result_is_scored_as_the_outermost_region(
    brain_segmenter, phantom, phantom_files, tmp_path
):
    write_nifti(phantom[1], tmp_path / "seg.nii")
    scans = {key: ScanFile(str(path)) for key, path in phantom_files.items() if key != "t1ce"}
    mapping = LabelMapping({"1": 1, "2": 2, "3": 3}, {})
    case = LabelledCase("phantom", scans, str(tmp_path / "seg.nii"), mapping)
    whole, core, enhancing = score_cases(brain_segmenter, [case]).scores
    assert whole.dice > 0.7 and core.dice == enhancing.dice == 0


def test_crossval_results_say_which_cases_were_refused(
    failing_gamma, dataset_root, tmp_path, run_cli
):
    options = ["--recipe", toy_data.write_recipe(tmp_path, 1), "--folds", 0, "--override-checks"]
    assert run_cli("crossval", dataset_root, *options, "-o", tmp_path) == 0
    assert "refused by the input checks" in (tmp_path / "results.md").read_text("utf-8")
