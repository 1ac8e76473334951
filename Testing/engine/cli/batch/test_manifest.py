import csv

import numpy as np
import pytest

from mpunet import Segmenter
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from support.batches import generate_volume, read_table, write_case
from support.studies import write_dicom_series


@pytest.fixture
def rows(batch):
    """The manifest's rows for "007", which has an ADC, and for "case2", which has two T2 series."""
    write_case(batch.root / "007", 0)
    write_nifti(generate_volume(1), batch.root / "007/adc.nii.gz")
    for number in (2, 3):
        volume = generate_volume(number)
        write_dicom_series(volume, batch.root / "case2", "T2 of Jane", SeriesNumber=number)
    assert batch.run("--dry-run") == 0
    return read_table(batch.output / "manifest.csv")


def run_manifest(batch, rows, title="", **dialect):
    path = batch.root.parent / "edited.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(title)
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return batch.run("--manifest", path)


def test_dry_run_records_choices_without_segmenting(batch, rows):
    assert [(row["t2"], row["adc"]) for row in rows] == [
        ("t2.nii.gz", "adc.nii.gz"),
        ("3: T2 of *", ""),
    ]
    assert rows[1]["other series"] == "2: T2 of *"
    assert "2: T2 of *" in rows[1]["series choice"]
    assert not batch.read_files("*.nii.gz")


def test_unedited_manifest_changes_nothing(batch, rows, count_segmentations):
    assert count_segmentations(batch, "--manifest", batch.output / "manifest.csv") == 2
    assert count_segmentations(batch) == 0


@pytest.mark.parametrize("cell", ["2: T2 of *", " 2:  t2 OF * ", "2"])
def test_edited_cell_selects_the_series(batch, rows, cell, tmp_path):
    rows[1]["t2"] = cell
    batch.output = tmp_path / "another output"
    assert run_manifest(batch, rows) == 0
    write_nifti(generate_volume(2), tmp_path / "t2.nii.gz")
    expected = Segmenter(batch.model).segment(t2=tmp_path / "t2.nii.gz").array
    np.testing.assert_array_equal(read_volume(batch.output / "case2.nii.gz").array, expected)
    assert batch.read_rows()["case2"]["t2 series"] == "2: T2 of *"


@pytest.mark.parametrize("cell", ["", "None"])
def test_blank_cell_leaves_the_sequence_out(batch, rows, cell):
    rows[0]["adc"] = cell
    assert run_manifest(batch, rows) == 0
    assert batch.read_rows()["007"]["adc series"] == ""


def test_removed_row_is_not_run(batch, rows):
    assert run_manifest(batch, rows[1:]) == 0
    assert list(batch.read_rows()) == ["case2"]


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_manifest_saved_by_a_spreadsheet_is_read(batch, rows, delimiter):
    rows[0]["case"] = "7"
    rows = [{"Notes": "a, b"} | {f"{k.upper()} ": v for k, v in row.items()} for row in rows]
    assert run_manifest(batch, rows, "My cohort\n\n", delimiter=delimiter) == 0
    assert list(batch.read_rows()) == ["007", "case2"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"case": "case3"}, "line 3, has case='case3'"),
        ({"case": "007"}, "line 3, repeats the case 007"),
        ({"t2": "9"}, "line 3: t2='9' denotes no scan"),
    ],
)
def test_invalid_row_is_refused_before_any_case_runs(batch, rows, cells, message, capsys):
    assert run_manifest(batch, [rows[0], rows[1] | cells]) == 2
    error_text = capsys.readouterr().err
    assert message in error_text
    assert "Jane" not in error_text
    assert not batch.read_files("*.nii.gz")


def test_missing_sequence_column_is_refused(batch, rows, capsys):
    assert run_manifest(batch, [{"case": "007", "t2": "t2.nii.gz"}]) == 2
    assert "lacks the column 'adc'" in capsys.readouterr().err


def test_dry_run_does_not_replace_an_edited_manifest(batch, rows):
    (batch.output / "manifest.csv").write_text("edited")
    assert batch.run("--dry-run") == 2
    assert (batch.output / "manifest.csv").read_text() == "edited"


def test_decomposed_accents_match_their_case(batch):
    write_case(batch.root / "M\u00fcller", 0)
    assert run_manifest(batch, [{"case": "Mu\u0308ller", "t2": "t2.nii.gz", "adc": ""}]) == 0
