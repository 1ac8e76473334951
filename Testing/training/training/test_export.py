import json
import shutil

import pytest

from mpunet import Segmenter
from mpunet.cli.main import main as run_mpunet
from mpunet.models.registry import find_model
from mpunet_training.training.checkpoints import load_checkpoint, save_checkpoint
from support import toy_data
from support.studies import compute_region_dice, create_study


@pytest.fixture
def export_with_recipe(toy_run, tmp_path, run_cli):
    """Exports a copy of the toy run whose stored recipe has further tables."""

    def export(**tables):
        path = shutil.copytree(toy_run / "run", tmp_path / "run") / "run.json"
        settings = json.loads(path.read_text())
        settings["recipe"] |= tables
        path.write_text(json.dumps(settings))
        assert run_cli("export", path.parent, "-o", tmp_path / "model") == 0
        return find_model(tmp_path / "model")

    return export


def test_exported_model_segments_a_new_case(toy_run):
    volumes, ground_truth = toy_data.generate_case(99)
    result = Segmenter(toy_run / "model").segment_scans(create_study(volumes))
    assert min(compute_region_dice(ground_truth, result.labels, [(1,), (2,)])) > 0.75


def test_exported_model_runs_from_the_command_line(toy_run, tmp_path, capsys):
    options = [f"--{key}={toy_run}/cases/case0/{key}.nii.gz" for key in toy_data.SEQUENCES]
    command = ["segment", *options, "-o", str(tmp_path / "a.nii"), str(toy_run / "model")]
    assert run_mpunet(command) == 0
    assert "Kernel <b>" in capsys.readouterr().out


def test_exported_model_names_no_case_or_path(toy_run):
    text = (toy_run / "model/model.json").read_text()
    assert "case0" not in text and str(toy_run) not in text


def test_existing_model_is_not_overwritten(toy_run, run_cli):
    assert run_cli("export", toy_run / "run", "-o", toy_run / "model") == 2


def test_run_with_a_removed_recipe_key_is_exported(export_with_recipe):
    assert export_with_recipe(late=None).config.provenance["recipe"]["schedule"]["steps"] == 120


def test_case_weight_patterns_are_not_exported(export_with_recipe):
    model = export_with_recipe(sampling={"case_weights": {"case3": 2}, "small_region_ml": 1})
    assert model.config.provenance["recipe"]["sampling"] == {"small_region_ml": 1}


def test_export_of_an_unfinished_run_says_so(toy_run, tmp_path, run_cli, capsys):
    checkpoint = load_checkpoint(shutil.copytree(toy_run / "run", tmp_path / "run"), "last")
    checkpoint["status"]["progress"] = 0.25
    save_checkpoint(tmp_path / "run", "last", checkpoint)
    assert run_cli("export", tmp_path / "run", "-o", tmp_path / "model") == 0
    assert "only 25% complete" in capsys.readouterr().err
