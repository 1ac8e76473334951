"""`segment -o` and `Result.save` onto an existing file."""

import pytest

import mpunet
from mpunet.cli.main import main
from support.batches import STORED_DIRECTORY, correct_labels, generate_volume, write_case
from support.studies import write_dicom_series

MODEL = STORED_DIRECTORY / "model"


def save_by_command(study, path, overwrite=False):
    """Return whether the file was written."""
    options = ["--overwrite"] if overwrite else []
    return main(["segment", str(MODEL), str(study), "-o", str(path), *options]) == 0


def save_by_python(study, path, overwrite=False):
    try:
        mpunet.segment(MODEL, study).save(path, overwrite=overwrite)
    except mpunet.InputError:
        return False
    return True


@pytest.fixture(params=[save_by_command, save_by_python])
def save_result(request):
    return request.param


@pytest.fixture
def study(tmp_path):
    write_dicom_series(generate_volume(0), tmp_path / "study", "T2")
    return tmp_path / "study"


@pytest.mark.parametrize("suffix", [".nii.gz", ".seg.nrrd", ".dcm", ".rtstruct.dcm", ".stl"])
def test_own_unedited_output_is_replaced(save_result, study, tmp_path, suffix):
    assert save_result(study, tmp_path / f"a{suffix}")
    assert save_result(study, tmp_path / f"a{suffix}")


def test_corrected_labels_are_replaced_only_on_request(save_result, study, tmp_path):
    path = tmp_path / "a.nii.gz"
    save_result(study, path)
    automatic = path.read_bytes()
    correct_labels(path)
    corrected = path.read_bytes()
    assert not save_result(study, path)
    assert path.read_bytes() == corrected
    assert save_result(study, path, overwrite=True)
    assert path.read_bytes() == automatic


def test_result_of_another_study_is_kept(save_result, study, tmp_path):
    save_result(study, tmp_path / "a.nii.gz")
    write_case(tmp_path / "other", 1)
    assert not save_result(tmp_path / "other", tmp_path / "a.nii.gz")


@pytest.mark.parametrize("overwrite", [False, True])
def test_slice_of_another_series_is_never_replaced(save_result, study, tmp_path, overwrite):
    write_dicom_series(generate_volume(1), tmp_path / "other", "DWI")
    path = next((tmp_path / "other").iterdir()).rename(tmp_path / "other/IM1.dcm")
    content = path.read_bytes()
    assert not save_result(study, path, overwrite)
    assert path.read_bytes() == content
