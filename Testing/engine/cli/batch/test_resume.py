"""Running a batch again: what runs, and that nothing earlier is lost."""

import json
import shutil

import pytest

from mpunet.cli.batch import case_runner
from mpunet.io.nifti import write_nifti
from support.batches import WHOLE_COLUMN, correct_labels, generate_volume, write_case


def edit_model(batch, edit):
    document = json.loads((batch.model / "model.json").read_bytes())
    (batch.model / "model.json").write_text(json.dumps(edit(document)))


def test_unchanged_cases_are_not_segmented_again(finished_batch, count_segmentations):
    files = finished_batch.read_files("[!.]*")
    assert count_segmentations(finished_batch) == 0
    assert finished_batch.read_files("[!.]*") == files


def test_reformatted_model_json_does_not_invalidate_labels(finished_batch, count_segmentations):
    edit_model(finished_batch, lambda document: dict(reversed(document.items())))
    assert count_segmentations(finished_batch) == 0


def test_changed_postprocessing_invalidates_labels(finished_batch, count_segmentations):
    edit_model(finished_batch, lambda document: document | {"postprocessing": {}})
    assert count_segmentations(finished_batch) == 2


@pytest.mark.parametrize("option", ["--any-examination", "--override-checks"])
def test_changed_option_invalidates_labels(finished_batch, count_segmentations, option):
    assert count_segmentations(finished_batch, option) == 2


@pytest.mark.parametrize("version_name", ["PIPELINE_VERSION", "__version__"])
def test_engine_upgrade_runs_only_the_unedited_case(
    finished_batch, count_segmentations, monkeypatch, version_name
):
    correct_labels(finished_batch.output / "a.nii.gz")
    corrected = finished_batch.read_files("a.nii.gz")
    monkeypatch.setattr(case_runner, version_name, "99")
    assert count_segmentations(finished_batch) == 1
    assert finished_batch.read_files("a.nii.gz") == corrected


@pytest.mark.parametrize("content", [None, b""], ids=["deleted", "empty"])
def test_missing_labels_are_written_again(finished_batch, content):
    labels, path = finished_batch.read_files("*.nii.gz"), finished_batch.output / "a.nii.gz"
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    assert finished_batch.run() == 0
    assert finished_batch.read_files("*.nii.gz") == labels


def test_repaired_case_runs_alone(finished_batch, count_segmentations):
    (finished_batch.root / "c").mkdir()
    assert finished_batch.run() == 1
    write_case(finished_batch.root / "c", 2)
    assert count_segmentations(finished_batch) == 1


def test_labels_of_changed_scans_are_superseded_not_lost(finished_batch):
    earlier = (finished_batch.output / "a.nii.gz").read_bytes()
    write_case(finished_batch.root / "a", 7)
    assert finished_batch.run() == 0
    labels = finished_batch.read_files("a.nii.gz")
    assert labels["superseded/a/1/a.nii.gz"] == earlier != labels["a.nii.gz"]


def test_failed_run_keeps_the_earlier_labels_and_says_so(finished_batch):
    labels, row = finished_batch.read_files("*.nii.gz"), finished_batch.read_rows()["a"]
    (finished_batch.root / "a/t2.nii.gz").write_text("broken")
    assert finished_batch.run() == 1
    failed_row = finished_batch.read_rows()["a"]
    assert finished_batch.read_files("*.nii.gz") == labels
    assert (failed_row["status"], failed_row[WHOLE_COLUMN]) == ("failed", row[WHOLE_COLUMN])
    assert "earlier run" in failed_row["message"]


def test_failure_is_cleared_when_the_scan_is_restored(finished_batch):
    rows = finished_batch.read_rows()
    (finished_batch.root / "a/t2.nii.gz").write_text("broken")
    finished_batch.run()
    write_case(finished_batch.root / "a", 0)
    assert finished_batch.run() == 0
    assert finished_batch.read_rows() == rows


@pytest.mark.parametrize("moved_path", ["a", "a/t2.nii.gz"])
def test_case_whose_scans_were_moved_away_keeps_its_result(finished_batch, tmp_path, moved_path):
    labels, rows = finished_batch.read_files("*.nii.gz"), finished_batch.read_rows()
    shutil.move(finished_batch.root / moved_path, tmp_path / "archive")
    assert finished_batch.run() == 0
    assert (finished_batch.read_files("*.nii.gz"), finished_batch.read_rows()) == (labels, rows)


@pytest.mark.parametrize("keeps_key", [True, False])
def test_copied_root_is_recognised(finished_batch, count_segmentations, tmp_path, keeps_key):
    rows = finished_batch.read_rows()
    copy = shutil.copytree(finished_batch.root, tmp_path / "copy", copy_function=shutil.copy)
    finished_batch.root = copy
    if not keeps_key:
        (finished_batch.output / "identifying-key.csv").unlink()
    assert count_segmentations(finished_batch) == 0
    assert finished_batch.read_rows() == rows


def test_another_root_with_the_same_case_names_adds_rows(finished_batch, tmp_path):
    labels, rows = finished_batch.read_files("*.nii.gz"), finished_batch.read_rows()
    finished_batch.root = tmp_path / "other"
    write_case(finished_batch.root / "a", 7)
    for _ in range(2):
        assert finished_batch.run() == 0
        new_rows = finished_batch.read_rows()
        assert new_rows.pop("a-2")["patient"] != rows["a"]["patient"]
        assert new_rows == rows
    assert labels.items() <= finished_batch.read_files("*.nii.gz").items()


def test_another_root_that_shares_only_the_reference_scan_adds_a_row(batch, tmp_path):
    for seed in (1, 2):
        batch.root = tmp_path / f"root{seed}"
        write_case(batch.root / "a", 0)
        write_nifti(generate_volume(seed), batch.root / "a/adc.nii.gz")
        assert batch.run() == 0
    assert list(batch.read_rows()) == ["a", "a-2"]


@pytest.mark.parametrize("model", ["prostate", "retitled"])
def test_another_model_is_refused_and_changes_nothing(finished_batch, model, capsys):
    files = finished_batch.read_files()
    if model == "prostate":
        finished_batch.model = model
    else:
        edit_model(finished_batch, lambda document: document | {"title": "Fine-tuned"})
    assert finished_batch.run() == 2
    assert "another model" in capsys.readouterr().err
    assert finished_batch.read_files() == files


def test_overwrite_supersedes_another_models_results(finished_batch):
    labels = finished_batch.read_files("a.nii.gz")["a.nii.gz"]
    edit_model(finished_batch, lambda document: document | {"title": "Fine-tuned"})
    assert finished_batch.run("--overwrite") == 0
    assert finished_batch.read_rows()["a"]["model"] == "Fine-tuned"
    assert finished_batch.read_files("a.nii.gz")["superseded/a/1/a.nii.gz"] == labels


def test_foreign_label_file_is_kept(batch):
    write_case(batch.root / "a", 0)
    batch.output.mkdir()
    (batch.output / "a.nii.gz").write_text("somebody's")
    assert batch.run() == 1
    assert "not this batch's" in batch.read_rows()["a"]["message"]
    assert (batch.output / "a.nii.gz").read_text() == "somebody's"


def test_edited_table_is_kept_in_superseded(finished_batch):
    (finished_batch.output / "volumes.csv").write_text("case,my notes\na,checked\n")
    assert finished_batch.run() == 0
    assert b"checked" in finished_batch.read_files()["superseded/volumes/1/volumes.csv"]
    assert list(finished_batch.read_rows()) == ["a", "b"]


def test_failed_case_that_was_removed_loses_its_row(finished_batch):
    (finished_batch.root / "c").mkdir()
    finished_batch.run()
    (finished_batch.root / "c").rmdir()
    assert finished_batch.run() == 0
    assert list(finished_batch.read_rows()) == ["a", "b"]


def test_record_of_a_later_release_is_refused(finished_batch, capsys):
    (finished_batch.output / "review/a.json").write_text('{"format_version": 99}')
    assert finished_batch.run() == 2
    assert "update SlicerMPUNet" in capsys.readouterr().err
