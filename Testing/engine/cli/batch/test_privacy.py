"""No output but the key carries or reveals a DICOM patient's name."""

import pytest

from support.batches import generate_volume
from support.studies import write_dicom_series

KEY_FILE = "identifying-key.csv"
SPELLINGS = {
    "ErikaTestperson_2024": "Testperson^Erika",
    "Muestermann_Joerg": "Müstermann^Jörg",
    "Ivanov": "Иванов^Иван",
    "maidenname": "Anonymous",
}
WORDS = ("erika", "testperson", "stermann", "joerg", "jörg", "ivanov", "иванов", "maidenname")


def write_study(directory, index, description="T2", **attributes):
    attributes = {"SpecificCharacterSet": "ISO_IR 192", "PatientID": f"{index}"} | attributes
    write_dicom_series(generate_volume(index), directory, description, f"1.2.{index}", **attributes)


def assert_only_the_key_identifies(batch, capsys):
    assert batch.find_identifying_files(*WORDS) == [KEY_FILE]
    console_text = "".join(capsys.readouterr()).lower()
    assert not [word for word in WORDS if word in console_text]


@pytest.mark.parametrize("option", ["--report", "--dry-run"])
def test_directories_and_series_named_after_patients(batch, capsys, option):
    for index, (spelling, name) in enumerate(SPELLINGS.items()):
        for number in (1, 2):
            attributes = {"PatientName": name, "SeriesNumber": number}
            write_study(batch.root / spelling, index, f"T2 {spelling}", **attributes)
    assert batch.run(option) == 0
    assert len(batch.read_rows(KEY_FILE)) == len(SPELLINGS)
    assert_only_the_key_identifies(batch, capsys)


def test_messages_of_failed_cases(batch, capsys):
    write_study(batch.root / "case1/Joerg", 1, "T1 of Muestermann")
    write_study(batch.root / "case2/Erika T", 2, "T2 Testperson")
    damaged_path = next((batch.root / "case2/Erika T").iterdir())
    damaged_path.with_name("Ivanov 1.dcm").write_bytes(damaged_path.read_bytes()[:-50])
    damaged_path.unlink()
    (batch.root / "maidenname").mkdir()
    assert batch.run() == 1
    assert [row["status"] for row in batch.read_rows().values()] == ["failed"] * 3
    assert_only_the_key_identifies(batch, capsys)


def test_case_name_does_not_depend_on_the_patient(batch, tmp_path):
    keys = []
    for spelling, name in list(SPELLINGS.items())[:2]:
        batch.root, batch.output = tmp_path / f"{spelling} in", tmp_path / f"{spelling} out"
        write_study(batch.root / spelling, 0, PatientName=name, PatientID=spelling)
        batch.run("--dry-run")
        keys += [(row["case"], row["patient"]) for row in batch.read_rows(KEY_FILE).values()]
    assert keys[0] == keys[1]


def test_numbered_directory_keeps_its_name(batch):
    write_study(batch.root / "case_07", 0)
    assert batch.run() == 0
    assert list(batch.read_files("*.nii.gz")) == ["case_07.nii.gz"]


def test_key_leads_from_each_case_to_its_source(batch):
    write_study(batch.root / "Ivanov", 0)
    batch.run()
    (name,) = batch.read_rows()
    assert batch.read_rows(KEY_FILE)[name]["source"] == str(batch.root.resolve() / "Ivanov")


def test_visits_exported_separately_share_a_patient_key(batch, tmp_path):
    for index, date in enumerate(["20240301", "20240131"]):
        batch.root = tmp_path / date
        write_study(batch.root, index, PatientID="7", StudyDate=date)
        assert batch.run() == 0
    rows = batch.read_rows().values()
    assert len({row["patient"] for row in rows}) == 1
    assert sorted(row["days since first study"] for row in rows) == ["0", "30"]
    assert batch.find_identifying_files("2024-03-01", "20240301") == [KEY_FILE]
