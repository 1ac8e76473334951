import json

import numpy as np
import pytest

from mpunet.cli.main import main
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.reporting.api import report
from support.reports import extract_pdf_text, requires_poppler
from support.studies import map_voxels


@pytest.fixture(scope="module")
def label_path(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("Roe_Jane") / "labels.nii.gz"
    write_nifti(phantom[1], path)
    return path


@pytest.fixture
def run_report(phantom_dicom_directory, label_path):
    def run(output_path, *options, labels=label_path):
        arguments = [phantom_dicom_directory, "--labels", labels, "-o", output_path, *options]
        return main(["report", "brain", *map(str, arguments)])

    return run


def test_command_and_api_give_the_same_anonymous_report(
    run_report, phantom, phantom_dicom_directory, label_path, tmp_path, capsys
):
    assert run_report(tmp_path / "report.json") == 0
    text = (tmp_path / "report.json").read_text("utf-8")
    document = json.loads(text)
    assert document["volumes_ml"]["Whole tumour"] == pytest.approx(phantom[1].nonzero_ml, abs=1e-3)
    assert (document["side"], document["label_origin"]) == ("right", "unknown")
    assert document["series"]["flair"]["description"] == "AX T2 FLAIR"
    assert "Roe" not in text and "P1" not in text
    assert "Location: Right" in capsys.readouterr().out
    assert report("brain", phantom_dicom_directory, labels=label_path).to_dict() == document


@requires_poppler
def test_show_patient_prints_the_dicom_name(run_report, tmp_path):
    assert run_report(tmp_path / "report.pdf", "--show-patient") == 0
    assert "Roe, Jane; ID P1" in extract_pdf_text((tmp_path / "report.pdf").read_bytes())


def test_count_as_assigns_a_foreign_value(run_report, phantom, tmp_path):
    path = tmp_path / "brats2021.nii.gz"
    write_nifti(map_voxels(phantom[1], lambda array: array + (array == 3)), path)
    assert run_report(tmp_path / "report.json", "--count-as", "4=3", labels=path) == 0
    volumes_ml = json.loads((tmp_path / "report.json").read_bytes())["volumes_ml"]
    expected_ml = Volume(phantom[1].array == 3, phantom[1].index_to_lps).nonzero_ml
    assert volumes_ml["Enhancing tumour"] == pytest.approx(expected_ml, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [("report.docx", [], ".pdf, .json, .csv"), ("report.pdf", ["--psa", "-1"], "psa must be")],
)
def test_invalid_option_is_refused(run_report, tmp_path, capsys, name, options, expected):
    assert run_report(tmp_path / name, *options) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / name).exists()


def test_foreign_file_is_not_replaced(run_report, tmp_path):
    path = tmp_path / "letter.pdf"
    path.write_bytes(np.arange(9).tobytes())
    assert run_report(path) == 2
    assert path.read_bytes() == np.arange(9).tobytes()
