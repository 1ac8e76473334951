import contextlib
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from mpunet.cli.main import main
from mpunet.io.readers import read_header, read_volume
from mpunet.networks.prediction import Prediction
from mpunet.networks.predictor import Predictor
from support.studies import build_sequence_options, compute_region_dice, write_dicom_series

BRATS_NAMES = {"t1": "Case-T1N", "t1ce": "Case-t1c", "t2": "Case-t2w", "flair": "Case-T2F"}


def capture_stdout(*arguments):
    """Run a command that must succeed, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert main(list(map(str, arguments))) == 0
    return stdout.getvalue()


def copy_brats_study(phantom_files, directory):
    for key, name in BRATS_NAMES.items():
        shutil.copy(phantom_files[key], directory / f"{name}.nii.gz")
    return directory


@pytest.fixture(scope="module")
def named_run(phantom_files, tmp_path_factory):
    """The labels and the output of a run with one option for each sequence."""
    path = tmp_path_factory.mktemp("named") / "new directory" / "É.NII.GZ"
    stdout = capture_stdout("segment", "brain", *build_sequence_options(phantom_files), "-o", path)
    return read_volume(path), stdout


def test_labels_lie_on_the_reference_grid(named_run, phantom):
    labels, _ = named_run
    np.testing.assert_allclose(labels.index_to_lps, phantom[1].index_to_lps)
    assert labels.array.shape == phantom[1].array.shape


def test_labels_match_the_ground_truth(named_run, phantom):
    labels, _ = named_run
    assert min(compute_region_dice(phantom[1], labels)) > 0.7


def test_printed_volume_matches_the_labels(named_run):
    labels, stdout = named_run
    printed_ml = float(re.search(r"Whole tumour +([\d.]+) mL", stdout)[1])
    assert printed_ml == pytest.approx(np.count_nonzero(labels.array) * 1.5**3 / 1000, abs=0.01)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("absent.nii.gz", None),
        ("cut.nii.gz", "truncated"),
        ("text.nii.gz", b"hello"),
        ("a.pdf", b"%PDF"),
    ],
)
def test_invalid_file_exits_cleanly_with_one_sentence(phantom_files, tmp_path, name, content):
    path, output_path = tmp_path / name, tmp_path / "out" / "labels.nii.gz"
    if content == "truncated":
        content = phantom_files["t2"].read_bytes()[:200_000]
    if content:
        path.write_bytes(content)
    options = build_sequence_options(phantom_files | {"t2": path})
    command = [sys.executable, "-m", "mpunet", "segment", "brain", *options, "-o", output_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert re.fullmatch(rf"{re.escape(str(path))} [^.\n]+\.\n", process.stderr)
    assert not output_path.parent.exists()


@pytest.mark.parametrize(
    ("output_name", "message"),
    [
        ("t1.nii.gz", "is a scan"),
        ("a.png", "with the suffix"),
        ("a.dcm", "must refer to a DICOM"),
    ],
)
def test_invalid_output_path_is_rejected(phantom_files, output_name, message, capsys):
    directory, t1_content = phantom_files["t1"].parent, phantom_files["t1"].read_bytes()
    assert main(["segment", "brain", str(directory), "-o", str(directory / output_name)]) == 2
    assert message in capsys.readouterr().err
    assert phantom_files["t1"].read_bytes() == t1_content
    assert len(list(directory.iterdir())) == 4


@pytest.fixture(scope="module")
def directory_run(phantom_files, tmp_path_factory):
    """The study directory and the output of a run that searches it."""
    directory = copy_brats_study(phantom_files, tmp_path_factory.mktemp("study"))
    stdout = capture_stdout("segment", "brain", "-o", directory / "Case.seg.nrrd", directory)
    return directory, stdout


def test_study_directory_gives_the_same_labels(directory_run, phantom_result):
    directory, _ = directory_run
    labels = read_volume(directory / "Case.seg.nrrd")
    np.testing.assert_array_equal(labels.array, phantom_result.array)


def test_selected_files_are_printed(directory_run):
    directory, stdout = directory_run
    assert f"flair: {directory / 'Case-T2F.nii.gz'}" in stdout


@pytest.fixture
def ambiguous_command(phantom_files, phantom_result, tmp_path):
    """Segments a directory with two T2 files and the output of an earlier run."""
    copy_brats_study(phantom_files, tmp_path)
    shutil.copy(phantom_files["t2"], tmp_path / "Case-T2_repeat.nii.gz")
    phantom_result.save(tmp_path / "Case.seg.nrrd")
    return ["segment", "brain", "-o", str(tmp_path / "Case.seg.nrrd"), str(tmp_path)]


def test_ambiguous_sequence_is_rejected_naming_the_candidates(ambiguous_command, capsys):
    assert main(ambiguous_command) == 2
    assert re.search("several scans that may be t2.*T2_repeat.*t2w", capsys.readouterr().err)


def test_sequence_option_resolves_ambiguity(ambiguous_command, phantom_files):
    assert main([*ambiguous_command, "--t2", str(phantom_files["t2"])]) == 0


@pytest.fixture(params=["examinations", "patients"])
def mixed_dicom(request, phantom_dicom_directory, phantom, tmp_path):
    """A command whose T2 has other DICOM identifiers, and the word for what differs."""
    attributes = {"examinations": {"study_uid": "1.2.4"}, "patients": {"PatientID": "P2"}}
    write_dicom_series(phantom[0]["t2"], tmp_path / "t2", "T2", **attributes[request.param])
    options = [phantom_dicom_directory, "--t2", tmp_path / "t2", "-o", tmp_path / "a.nii"]
    return ["segment", "brain", *map(str, options)], request.param


def test_mixed_dicom_studies_are_rejected_without_naming_the_patient(mixed_dicom, capsys):
    command, noun = mixed_dicom
    assert main(command) == 2
    message = capsys.readouterr().err
    assert f"different {noun}" in message
    assert "Roe" not in message


def test_any_examination_option_allows_mixed_dicom_studies(mixed_dicom):
    command, _ = mixed_dicom
    assert main([*command, "--any-examination"]) == 0


@pytest.fixture(scope="module")
def empty_run(phantom_files, tmp_path_factory):
    """The label file and the output of a run in which the network predicts no tumour."""
    path, predict = tmp_path_factory.mktemp("empty") / "a.seg.nrrd", Predictor.predict

    def predict_background(self, channels, *callbacks):
        if len(channels) == 1:  # brain extraction
            return predict(self, channels)
        return Prediction(np.zeros_like(channels[:3]))

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Predictor, "predict", predict_background)
        options = build_sequence_options(phantom_files)
        return path, capture_stdout("segment", "brain", *options, "-o", path)


def test_empty_result_is_reported_with_zero_volumes(empty_run):
    _, stdout = empty_run
    assert "Nothing was found" in stdout
    assert stdout.count(" 0.00 mL") == 5


def test_empty_result_keeps_its_segments(empty_run):
    path, _ = empty_run
    assert read_header(path).metadata["Segment2_Name"] == "Enhancing tumour"


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    """The demo's default output directory, and its output."""
    directory = tmp_path_factory.mktemp("demo")
    with contextlib.chdir(directory):
        return directory / "mpunet-demo", capture_stdout("demo")


def test_demo_says_that_it_is_synthetic(demo_run):
    _, stdout = demo_run
    assert "synthetic" in stdout


def test_demo_finds_every_label(demo_run):
    directory, _ = demo_run
    assert set(np.unique(read_volume(directory / "labels.nii.gz").array)) == {0, 1, 2, 3}


def test_demo_overlay_shows_the_tumour_in_colour(demo_run):
    directory, _ = demo_run
    image = np.asarray(Image.open(directory / "overlay.png"))
    assert 0.02 < np.mean(np.ptp(image, axis=2) > 10) < 0.3
