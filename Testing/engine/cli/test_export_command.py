import numpy as np
import pydicom
import pytest

from mpunet.cli.main import main
from mpunet.imaging.itk import to_itk_image
from mpunet.io.nifti import write_nifti
from mpunet.io.readers import read_volume
from mpunet.reporting.export_api import export
from support.exports import (
    compute_enclosed_ml,
    create_nested_labels,
    create_scan_volume,
    create_source_slices,
    decode_rtstruct,
    list_dciodvfy_errors,
    read_dicom_scan,
    read_stl,
)
from support.studies import map_voxels

ZONES = map_voxels(create_nested_labels(), lambda array: np.array([0, 2, 1, 2], np.uint8)[array])


@pytest.fixture
def scan(tmp_path):
    write_nifti(ZONES, tmp_path / "labels.nii.gz")
    return read_dicom_scan(create_source_slices(ZONES), tmp_path / "t2")


def run_export(directory, output_name, *options, t2="t2"):
    inputs = ["--t2", directory / t2, "--labels", directory / "labels.nii.gz"]
    return main(
        ["export", "prostate", *map(str, [*inputs, "-o", directory / output_name, *options])]
    )


def test_structure_set_has_the_zones_and_the_margin(tmp_path, scan, capsys):
    assert run_export(tmp_path, "a.rtstruct.dcm", "--margin-mm", "2.5") == 0
    masks = decode_rtstruct(tmp_path / "a.rtstruct.dcm", scan)
    np.testing.assert_array_equal(masks["Peripheral zone"], ZONES.array == 1)
    assert masks["Whole gland + 2.5 mm"].sum() > masks["Whole gland"].sum()
    assert "SEMIAUTOMATIC" in capsys.readouterr().out


def test_values_are_counted_as_declared(tmp_path, scan):
    assert run_export(tmp_path, "a.nrrd", "--count-as", "1=none", "--count-as", "2=1") == 0
    np.testing.assert_array_equal(read_volume(tmp_path / "a.nrrd").array, ZONES.array == 2)


def test_label_file_is_never_replaced(tmp_path, scan, capsys):
    assert run_export(tmp_path, "labels.nii.gz", "--overwrite") == 2
    assert "one of the inputs" in capsys.readouterr().err


def test_nifti_scan_needs_with_images_for_dicom(tmp_path, scan, capsys):
    write_nifti(scan.volume, tmp_path / "t2.nii")
    assert run_export(tmp_path, "a.rtstruct.dcm", t2="t2.nii") == 2
    assert "--with-images" in capsys.readouterr().err
    assert run_export(tmp_path, "a.rtstruct.dcm", "--with-images", t2="t2.nii") == 0
    assert len(list(tmp_path.glob("images-*/*.dcm"))) == len(ZONES.array)


def test_python_api_takes_images(tmp_path, scan):
    image = to_itk_image(create_scan_volume(ZONES))
    result = export(
        "prostate", t2=image, labels=tmp_path / "labels.nii.gz", output=tmp_path / "a.stl"
    )
    assert compute_enclosed_ml(read_stl(result.paths[0])) == pytest.approx(
        ZONES.nonzero_ml, rel=0.01
    )


def test_report_is_a_document_of_the_same_study(brain_segmenter, phantom_dicom_directory, tmp_path):
    result = brain_segmenter.segment(phantom_dicom_directory)
    result.save(tmp_path / "a.dcm")
    arguments = [
        phantom_dicom_directory,
        "--labels",
        tmp_path / "a.dcm",
        "-o",
        tmp_path / "a.pdf.dcm",
    ]
    assert main(["export", "brain", *map(str, arguments)]) == 0
    document, source = map(
        pydicom.dcmread, (tmp_path / "a.pdf.dcm", result.reference_scan.files[0])
    )
    assert document.StudyInstanceUID == source.StudyInstanceUID
    pdf = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
    assert pdf.startswith(b"%PDF") and pdf.rstrip().endswith(b"%%EOF")
    assert list_dciodvfy_errors(tmp_path / "a.pdf.dcm", "EncapsulatedPDF") == []
