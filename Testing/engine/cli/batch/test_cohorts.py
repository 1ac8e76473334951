"""Whole cohorts, as a PACS export, as BIDS and as a directory for each case."""

import json
import shutil
import threading

import numpy as np
import pytest

from mpunet import Segmenter
from mpunet.cli.batch.case_runner import CaseRunner
from mpunet.imaging.study import Scan
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from support.batches import WHOLE_COLUMN, Batch, generate_volume, write_case
from support.cohorts import write_bids_cohort, write_dicom_cohort
from support.studies import write_dicom_series


def generate_visit_volumes(index):
    keys = ("t1", "t1ce", "t2", "flair")
    return {key: generate_volume(4 * index + offset) for offset, key in enumerate(keys)}


def get_bids_stem(name):
    return f"{name.replace('_', '/')}/anat/{name}_desc-mpunet_dseg"


@pytest.fixture(scope="module", params=["dicom", "bids"])
def cohort(request, tmp_path_factory):
    """A finished batch, and each expected case with its row and its label file."""
    batch = Batch(tmp_path_factory.mktemp(request.param))
    write_cohort = write_bids_cohort if request.param == "bids" else write_dicom_cohort
    cases = write_cohort(batch.root, generate_visit_volumes)
    assert batch.run() == 0
    if request.param == "bids":
        names = [case.bids_name for case in cases]
        stems = list(map(get_bids_stem, names))
    else:
        key_rows = batch.read_rows("identifying-key.csv").values()
        names_by_uid = {row["study uid"]: row["case"] for row in key_rows}
        names = stems = [names_by_uid[case.study_uid] for case in cases]
    rows, paths = batch.read_rows(), [batch.output / f"{stem}.nii.gz" for stem in stems]
    return batch, list(zip(cases, map(rows.get, names), paths, strict=True))


def test_cohort_gives_exactly_four_cases(cohort):
    batch, _ = cohort
    assert [row["status"] for row in batch.read_rows().values()] == ["ok"] * 4


def test_labels_are_those_that_segment_gives(cohort):
    batch, cases = cohort
    segmenter = Segmenter(batch.model)
    for case, row, path in cases:
        expected = segmenter.segment_scans({"t2": Scan("<t2>", case.volumes["t2"])})
        np.testing.assert_array_equal(read_volume(path).array, expected.array)
        assert float(row[WHOLE_COLUMN]) == pytest.approx(expected.volumes_ml["Whole"])
    assert len({path.read_bytes() for _, _, path in cases}) == 4


def test_visits_share_a_patient_key_and_count_their_days(cohort):
    rows = [row for _, row, _ in cohort[1]]
    patients = [row["patient"] for row in rows]
    assert [patients.index(patient) for patient in patients] == [0, 0, 2, 3]
    assert [row["days since first study"] for row in rows] == ["0", "100", "0", "0"]


def test_table_says_why_a_repeated_series_was_chosen(cohort):
    _, row, _ = cohort[1][2]
    assert row["t2 series"] in ("4: AX T2", "anat/sub-02_ses-1_run-2_T2w.nii.gz")
    assert "later" in row["series choice"]


def test_table_keeps_its_first_columns(cohort):
    _, row, _ = cohort[1][0]
    volume_columns = [f"{name} (mL)" for name in ("Œdème", "Core", "Whole", "Inner")]
    assert list(row)[:7] == ["case", "status", *volume_columns, "message"]
    assert (row["model"], row["edited"]) == ("Untrained", "no")
    assert 0 <= float(row["Whole certainty"]) <= 1


def test_bids_input_gives_a_derivative(batch):
    name = write_bids_cohort(batch.root, generate_visit_volumes)[0].bids_name
    assert batch.run("--format", "seg.nrrd") == 0
    files = batch.read_files()
    assert json.loads(files["dataset_description.json"])["DatasetType"] == "derivative"
    assert files["dseg.tsv"].decode().splitlines()[1] == "1\tŒdème\t#010203"
    source = json.loads(files[f"{get_bids_stem(name)}.json"])["SpatialReference"]
    assert (batch.root / source.removeprefix("bids:raw:")).is_file()
    assert {f"{get_bids_stem(name)}{suffix}" for suffix in (".nii.gz", ".seg.nrrd")} <= files.keys()


def test_bids_sessions_never_mix(batch):
    for session, suffixes in {"1": ["T1w", "ce-gad_T1w"], "2": ["T2w", "FLAIR"]}.items():
        directory = batch.root / f"sub-01/ses-{session}/anat"
        directory.mkdir(parents=True)
        for suffix in suffixes:
            write_nifti(generate_volume(0), directory / f"sub-01_ses-{session}_{suffix}.nii.gz")
    batch.model = "brain"
    assert batch.run("--dry-run") == 0
    assert {
        name: [key for key in ("t1", "t1ce", "t2", "flair") if row[key]]
        for name, row in batch.read_rows("manifest.csv").items()
    } == {"sub-01_ses-1": ["t1", "t1ce"], "sub-01_ses-2": ["t2", "flair"]}


def test_failed_case_does_not_stop_the_batch(batch):
    (batch.root / "=bad R&D").mkdir(parents=True)
    write_case(batch.root / "good", 0)
    assert batch.run() == 1
    rows = batch.read_rows()
    assert [(row["status"], bool(row[WHOLE_COLUMN])) for row in rows.values()] == [
        ("failed", False),
        ("ok", True),
    ]
    assert list(rows) == ["'=bad R&D", "good"]


@pytest.mark.parametrize("output_name", ["results", "a/results", ".."])
def test_output_directory_nested_with_the_root_hides_no_case(batch, output_name):
    write_case(batch.root / "a", 0)
    batch.output = batch.root / output_name
    for _ in range(2):
        assert batch.run() == 0
        assert list(batch.read_rows()) == ["a"]


@pytest.mark.parametrize("output_name", [".", "a"])
def test_output_directory_that_holds_scans_is_refused(batch, output_name, capsys):
    for seed, name in enumerate("ab"):
        write_case(batch.root / name, seed)
    batch.output = batch.root / output_name
    assert batch.run() == 2
    assert "contains studies" in capsys.readouterr().err


def test_earlier_output_directory_in_the_root_is_no_case(finished_batch):
    shutil.move(finished_batch.output, finished_batch.root / "earlier")
    assert finished_batch.run() == 0
    assert list(finished_batch.read_rows()) == ["a", "b"]


def test_formats_and_report_are_written_for_each_case(batch):
    write_dicom_series(generate_volume(0), batch.root / "case1", "T2")
    assert batch.run("--format", "seg.nrrd,.DCM", "--format", "rtstruct", "--report") == 0
    suffixes = {path.name.removeprefix("case1") for path in batch.output.glob("case1*")}
    assert suffixes == {".seg.nrrd", ".dcm", ".rtstruct.dcm", ".report.pdf", ".report.json"}


def test_dicom_format_fails_a_case_that_is_not_dicom(batch):
    write_case(batch.root / "a", 0)
    assert batch.run("--format", "dcm") == 1
    assert "choose another --format" in batch.read_rows()["a"]["message"]


def test_next_case_is_segmented_while_one_is_written(batch, monkeypatch):
    for seed, name in enumerate("ab"):
        write_case(batch.root / name, seed)
    both_running, waiting_cases = threading.Barrier(2, timeout=60), []

    def wrap_step(step, case_name):
        def call_step(runner, case, *arguments):
            if case.name == case_name:  # by name, because either case may start first
                both_running.wait()
                waiting_cases.append(case_name)
            return step(runner, case, *arguments)

        return call_step

    monkeypatch.setattr(CaseRunner, "prepare_case", wrap_step(CaseRunner.prepare_case, "b"))
    monkeypatch.setattr(CaseRunner, "finish_case", wrap_step(CaseRunner.finish_case, "a"))
    assert batch.run() == 0
    assert sorted(waiting_cases) == ["a", "b"]
