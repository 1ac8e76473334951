"""What the commands show and record when an input check fails."""

import dataclasses

import pytest

from mpunet.anatomy import input_stage
from mpunet.cli.main import main
from mpunet.io.nifti import write_nifti
from mpunet.utils.errors import CheckFailure
from support.batches import Batch, correct_labels, generate_volume, write_case


@pytest.fixture
def batch(tmp_path):
    """Its one case has a T2 and an ADC."""
    batch = Batch(tmp_path)
    write_case(batch.root / "a", 0)
    write_nifti(generate_volume(1), batch.root / "a/adc.nii.gz")
    return batch


@pytest.fixture
def fail_check(monkeypatch):
    """Makes the sequence with the given key fail a check, which the toy model lacks."""
    run_checks = input_stage._run_checks

    def install(key):
        failure = CheckFailure(
            code="mirrored", cause=f"{key} is mirrored", remedy="replace it", sequences=(key,)
        )

        def run_failing_checks(study, *arguments):
            failures = (failure,) if key in study else ()
            return dataclasses.replace(run_checks(study, *arguments), failures=failures)

        monkeypatch.setattr(input_stage, "_run_checks", run_failing_checks)

    return install


def run_segment(batch, *options):
    arguments = ["segment", batch.model, batch.root / "a", "-o", batch.output / "a.nii", *options]
    return main(list(map(str, arguments)))


def test_segment_names_a_dropped_sequence_and_the_reason(batch, fail_check, capsys):
    fail_check("adc")
    assert run_segment(batch) == 0
    stdout, stderr = capsys.readouterr()
    assert "Dropped: adc" in stdout
    assert "adc is mirrored" in stderr


def test_segment_is_refused_unless_checks_are_overridden(batch, fail_check):
    fail_check("t2")
    assert run_segment(batch) == 2
    assert run_segment(batch, "--override-checks") == 0


def test_dropped_sequence_is_in_the_table_also_after_a_correction(batch, fail_check):
    fail_check("adc")
    for expected_edited in ("no", "yes"):
        assert batch.run() == 0
        row = batch.read_rows()["a"]
        assert (row["dropped sequences"], row["adc series"]) == ("adc", "")
        assert row["edited"] == expected_edited
        correct_labels(batch.output / "a.nii.gz")


def test_overridden_check_is_in_the_table(batch, fail_check):
    fail_check("t2")
    assert batch.run() == 1
    assert batch.run("--override-checks") == 0
    row = batch.read_rows()["a"]
    assert (row["status"], row["overridden checks"]) == ("warning", "mirrored")


def test_corrected_labels_are_measured_though_a_later_check_refuses_the_study(batch, fail_check):
    batch.run()
    correct_labels(batch.output / "a.nii.gz")
    fail_check("t2")
    assert batch.run() == 0
    row = batch.read_rows()["a"]
    assert (row["edited"], row["status"]) == ("yes", "warning")
