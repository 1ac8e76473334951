import dataclasses
import shutil

import numpy as np
import pytest

from mpunet import InputError
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.io.ownership import OutputExistsError, compute_model_id, write_output
from mpunet.models.registry import find_model
from support.studies import write_dicom_series


def create_scan(seed):
    array = np.random.default_rng(seed).integers(0, 900, (6, 8, 8), np.int16)
    return Scan("<scan>", Volume(array, np.eye(4)))


@pytest.fixture
def case():
    model = find_model("prostate")
    return LabelledCase(
        model=model,
        study={"t2": create_scan(0)},
        reference="t2",
        labels=Volume(np.ones((6, 8, 8), np.uint8), np.eye(4)),
        segments=model.config.task.labels,
        origin="automatic",
    )


@pytest.fixture
def path(case, tmp_path):
    """An output of `case`, with the content "first"."""
    write_text(tmp_path / "a.pdf", case, "first")
    return tmp_path / "a.pdf"


def write_text(path, case, text="second", **options):
    with write_output(path, case, **options) as temporary_path:
        temporary_path.write_text(text)


def test_own_unedited_output_is_replaced(path, case):
    write_text(path, case)
    assert path.read_text() == "second"


def test_output_is_replaced_when_the_study_gains_another_reference(path, case):
    study = {**case.study, "adc": create_scan(1)}
    write_text(path, dataclasses.replace(case, study=study, reference="adc"))
    assert path.read_text() == "second"


def test_ownership_moves_with_the_directory(path, case, tmp_path_factory):
    directory = shutil.copytree(path.parent, tmp_path_factory.mktemp("moved") / "copy")
    write_text(directory / path.name, case)
    assert (directory / path.name).read_text() == "second"


def test_empty_file_is_replaced(case, tmp_path):
    (tmp_path / "b.pdf").touch()
    write_text(tmp_path / "b.pdf", case)
    assert (tmp_path / "b.pdf").read_text() == "second"


@pytest.fixture(
    params=["edited", "not recorded", "another study", "another model", "corrected labels"]
)
def conflict(request, path, case):
    """A case that may not replace `path`, and the expected cause."""
    match request.param:
        case "edited":
            path.write_text("corrected")
        case "not recorded":
            next(path.parent.glob(".*")).unlink()
        case "another study":
            case = dataclasses.replace(case, study={"t2": create_scan(1)})
        case "another model":
            case = dataclasses.replace(case, model=find_model("brain"))
        case "corrected labels":
            write_text(path, dataclasses.replace(case, origin="edited"), "corrected")
    return case, request.param


def test_conflicting_file_is_kept(path, conflict):
    (case, cause), content = conflict, path.read_text()
    with pytest.raises(OutputExistsError, match=cause):
        write_text(path, case)
    assert path.read_text() == content


def test_overwrite_replaces_a_conflicting_file(path, conflict):
    write_text(path, conflict[0], overwrite=True)
    assert path.read_text() == "second"


def test_failed_write_keeps_the_file_and_its_owner(path, case):
    with pytest.raises(ZeroDivisionError), write_output(path, case):
        raise ZeroDivisionError
    assert path.read_text() == "first"
    write_text(path, case)


@pytest.mark.parametrize("name", ["scan.nii.gz", "slice.dcm", "no-preamble.DCM"])
def test_overwrite_never_replaces_a_scan(case, tmp_path, name):
    path, volume = tmp_path / name, create_scan(1).volume
    if name.endswith(".gz"):
        write_nifti(volume, path)
    else:
        write_dicom_series(volume, tmp_path / "series", "T2")
        content = next((tmp_path / "series").iterdir()).read_bytes()
        path.write_bytes(content[132:] if "preamble" in name else content)
    content = path.read_bytes()
    with pytest.raises(InputError, match="is a scan"):
        write_text(path, case, overwrite=True)
    assert path.read_bytes() == content


def test_overwrite_replaces_a_foreign_label_map(case, tmp_path):
    write_nifti(case.labels, tmp_path / "labels.nii")
    write_text(tmp_path / "labels.nii", case, overwrite=True)
    assert (tmp_path / "labels.nii").read_text() == "second"


def test_bundled_model_keeps_its_id_when_its_weights_change():
    model = find_model("prostate")
    retrained = dataclasses.replace(model, document=model.document | {"weights": []})
    assert compute_model_id(retrained) == compute_model_id(model)


def test_custom_models_differ_by_their_weights(tmp_path):
    model = dataclasses.replace(find_model("prostate"), directory=tmp_path)
    retrained = dataclasses.replace(model, document=model.document | {"weights": []})
    assert compute_model_id(retrained) != compute_model_id(model)
