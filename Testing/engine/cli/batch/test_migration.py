"""Output directories that releases 0.3.1 and 0.4.0 wrote for the cases of `legacy_batch`."""

import shutil

import pytest

from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from support.batches import STORED_DIRECTORY, WHOLE_COLUMN, correct_labels, write_case
from support.studies import write_dicom_series

NAMED_CASE = "ErikaTestperson_2024"
IDENTIFYING_WORDS = ("erika", "testperson", "roe_jane", "5f484996")


@pytest.fixture(params=["0.3.1", "0.4.0"])
def legacy_batch(request, batch):
    shutil.copytree(STORED_DIRECTORY / request.param, batch.output)
    (batch.root / "case").mkdir(parents=True)
    volume = read_volume(shutil.copy(STORED_DIRECTORY / "t2.nii.gz", batch.root / "case/t2.nii.gz"))
    attributes = {"PatientName": "Testperson^Erika", "PatientID": "1"}
    write_dicom_series(volume, batch.root / NAMED_CASE, "T2", "1.2.1", **attributes)
    write_dicom_series(volume, batch.root / "ROE_JANE", "T2", "1.2.2")
    return batch


def test_unedited_cases_run_again_and_their_labels_are_kept(legacy_batch, count_segmentations):
    labels = sorted(legacy_batch.read_files("*.nii.gz").values())
    assert count_segmentations(legacy_batch) == 3
    assert len(legacy_batch.read_rows()) == 3
    assert sorted(legacy_batch.read_files("superseded/*/*/*.nii.gz").values()) == labels
    assert count_segmentations(legacy_batch) == 0


def test_patient_names_leave_the_directory(legacy_batch):
    legacy_batch.run()
    assert legacy_batch.find_identifying_files(*IDENTIFYING_WORDS) == ["identifying-key.csv"]


@pytest.mark.parametrize("name", ["case", NAMED_CASE, "study-5f484996"])
def test_edited_labels_are_kept_and_measured(legacy_batch, count_segmentations, name):
    correct_labels(legacy_batch.output / f"{name}.nii.gz")
    corrected = (legacy_batch.output / f"{name}.nii.gz").read_bytes()
    assert count_segmentations(legacy_batch) == 2
    (row,) = (row for row in legacy_batch.read_rows().values() if row["edited"] == "yes")
    assert row[WHOLE_COLUMN] == "0.1"
    assert (legacy_batch.output / f"{row['case']}.nii.gz").read_bytes() == corrected


def test_case_whose_scans_are_gone_keeps_its_row_labels_and_image(legacy_batch):
    files = legacy_batch.read_files("case.*")
    shutil.rmtree(legacy_batch.root / "case")
    assert legacy_batch.run() == 0
    assert legacy_batch.read_rows()["case"][WHOLE_COLUMN] == "0.484"
    assert legacy_batch.read_files("case.*") == files
    assert "data:image/png" in (legacy_batch.output / "review.html").read_text("utf-8")


def test_study_on_another_grid_does_not_replace_its_namesake(legacy_batch):
    files, path = legacy_batch.read_files("case.*"), legacy_batch.root / "case/t2.nii.gz"
    volume = read_volume(path)
    write_nifti(Volume(volume.array[1:], volume.index_to_lps), path)
    assert legacy_batch.run() == 0
    assert {"case", "case-2"} <= legacy_batch.read_rows().keys()
    assert legacy_batch.read_files("case.*") == files


def test_model_with_other_labels_is_refused(legacy_batch):
    files, legacy_batch.model = legacy_batch.read_files("[!.]*"), "prostate"
    assert legacy_batch.run() == 2
    assert legacy_batch.read_files("[!.]*") == files


def test_annotated_table_is_kept(legacy_batch):
    path = legacy_batch.output / "volumes.csv"
    path.write_bytes(path.read_bytes().replace(b"case,ok,", b"case,checked,"))
    legacy_batch.run()
    assert b"checked" in legacy_batch.read_files()["superseded/volumes/1/volumes.csv"]


def test_dry_run_changes_no_result(legacy_batch, count_segmentations):
    write_case(legacy_batch.root / "new", 0)
    files = legacy_batch.read_files()
    assert legacy_batch.run("--dry-run") == 0
    assert files.items() <= legacy_batch.read_files().items()
    assert count_segmentations(legacy_batch) == 4
    assert legacy_batch.read_rows().keys() == legacy_batch.read_rows("manifest.csv").keys()
