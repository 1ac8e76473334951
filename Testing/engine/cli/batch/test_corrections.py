"""Labels that the user corrects in the output directory."""

import gzip
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from mpunet.cli.batch.case_outputs import find_case_outputs
from mpunet.io.cohort import discover_cases
from mpunet.io.readers import read_volume
from mpunet.models.registry import find_model
from mpunet.pipeline import Segmenter
from support.batches import WHOLE_COLUMN, correct_labels, write_case


@pytest.fixture
def corrected_batch(finished_batch):
    """The labels of "a" are 0.1 mL, and the batch has not run since."""
    correct_labels(finished_batch.output / "a.nii.gz")
    return finished_batch


def save_correction_as_nrrd(batch, tmp_path):
    correct_labels(shutil.copy(batch.output / "a.nii.gz", tmp_path / "corrected.nii.gz"))
    sitk.WriteImage(sitk.ReadImage(tmp_path / "corrected.nii.gz"), batch.output / "a.nrrd")


def test_correction_updates_its_row_alone(corrected_batch, count_segmentations):
    rows, labels = corrected_batch.read_rows(), corrected_batch.read_files("*.nii.gz")
    assert count_segmentations(corrected_batch) == 0
    new_rows = corrected_batch.read_rows()
    assert (new_rows["a"][WHOLE_COLUMN], new_rows["a"]["edited"]) == ("0.1", "yes")
    assert new_rows["a"]["Whole certainty"] == ""
    assert new_rows["b"] == rows["b"]
    assert corrected_batch.read_files("*.nii.gz") == labels


def test_second_correction_updates_the_row_again(corrected_batch):
    corrected_batch.run()
    correct_labels(corrected_batch.output / "a.nii.gz", 200)
    assert corrected_batch.run() == 0
    assert corrected_batch.read_rows()["a"][WHOLE_COLUMN] == "0.2"


def test_correction_updates_the_other_outputs(finished_batch):
    finished_batch.run("--format", "mha", "--report")
    earlier_files = finished_batch.read_files()
    correct_labels(finished_batch.output / "a.nii.gz")
    assert finished_batch.run() == 0
    assert np.count_nonzero(read_volume(finished_batch.output / "a.mha").array) == 100
    files = finished_batch.read_files()
    for name in ("a.report.json", "a.report.pdf", "review/a.webp"):
        assert files[name] != earlier_files[name]


def test_correction_saved_in_another_format_counts(finished_batch, tmp_path):
    save_correction_as_nrrd(finished_batch, tmp_path)
    assert finished_batch.run() == 0
    assert finished_batch.read_rows()["a"][WHOLE_COLUMN] == "0.1"
    assert np.count_nonzero(read_volume(finished_batch.output / "a.nii.gz").array) == 100


def test_deleting_the_correction_restores_the_automatic_result(finished_batch, tmp_path):
    rows = finished_batch.read_rows()
    save_correction_as_nrrd(finished_batch, tmp_path)
    finished_batch.run()
    (finished_batch.output / "a.nrrd").unlink()
    assert finished_batch.run() == 0
    assert finished_batch.read_rows() == rows


def test_file_saved_without_a_change_is_not_marked_edited(finished_batch):
    rows, path = finished_batch.read_rows(), finished_batch.output / "a.nii.gz"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()), mtime=1))
    assert finished_batch.run() == 0
    assert finished_batch.read_rows() == rows


def test_unreadable_correction_is_kept_and_fails_its_case(finished_batch):
    (finished_batch.output / "a.nii.gz").write_text("edited")
    assert finished_batch.run() == 1
    assert (finished_batch.output / "a.nii.gz").read_text() == "edited"


def test_correction_of_changed_scans_is_kept(corrected_batch):
    labels = corrected_batch.read_files("*.nii.gz")
    write_case(corrected_batch.root / "a", 7)
    assert corrected_batch.run() == 1
    assert "scans have changed" in corrected_batch.read_rows()["a"]["message"]
    assert corrected_batch.read_files("*.nii.gz") == labels


def test_correction_of_an_absent_case_is_flagged(corrected_batch):
    shutil.rmtree(corrected_batch.root / "a")
    corrected_batch.run()
    row = corrected_batch.read_rows()["a"]
    assert (row["status"], row["edited"]) == ("failed", "yes")


def test_correction_saved_while_its_case_runs_is_kept(finished_batch, monkeypatch):
    path, segment_scans = finished_batch.output / "a.nii.gz", Segmenter.segment_scans

    def correct_and_segment(*arguments, **options):
        correct_labels(path)
        return segment_scans(*arguments, **options)

    monkeypatch.setattr(Segmenter, "segment_scans", correct_and_segment)
    assert finished_batch.run("--any-examination") == 1
    assert np.count_nonzero(read_volume(path).array) == 100


def test_annotated_report_is_kept(finished_batch):
    finished_batch.run("--report")
    (finished_batch.output / "a.report.json").write_text(json.dumps("annotated"))
    assert finished_batch.run("--any-examination") == 0
    assert "annotated" in (finished_batch.output / "a.report.json").read_text()
    assert "a.report.json was edited" in finished_batch.read_rows()["a"]["message"]


def test_overwrite_supersedes_a_correction(corrected_batch):
    rows, corrected = corrected_batch.read_rows(), corrected_batch.read_files()["a.nii.gz"]
    assert corrected_batch.run("--overwrite") == 0
    assert corrected_batch.read_rows() == rows
    assert corrected_batch.read_files()["superseded/a/1/a.nii.gz"] == corrected


def test_case_outputs_tell_corrections_without_a_second_run(corrected_batch):
    root, output = corrected_batch.root, corrected_batch.output
    cases = discover_cases(root, find_model(corrected_batch.model).config).cases
    outputs = find_case_outputs(output, root, cases).values()
    assert [(o.label_path, o.edited, o.selections) for o in outputs] == [
        (output / "a.nii.gz", True, {"t2": "t2.nii.gz"}),
        (output / "b.nii.gz", False, {"t2": "t2.nii.gz"}),
    ]
