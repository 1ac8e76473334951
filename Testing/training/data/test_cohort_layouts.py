"""The layouts of `mpunet batch` as training data. highdicom writes the Segmentations."""

import shutil

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from mpunet import InputError
from mpunet.imaging.volume import Volume
from mpunet.models.registry import find_model
from mpunet_training.data.label_files import align_ground_truth
from mpunet_training.data.layouts.records import CaseSelection
from support import toy_data
from support.cohorts import write_bids_cohort, write_dicom_cohort
from support.dicom_files import create_enhanced_image, create_slices, write_instances
from support.studies import create_study

DESCRIPTION = 'labels = [{ name = "Shell", value = 1 }, { name = "Kernel <b>", value = 2 }]\n'


def generate_volumes(index):
    alpha, beta, gamma = (
        Volume(volume.array.astype(np.int16), volume.index_to_lps)
        for volume in toy_data.generate_case(index)[0].values()
    )
    flair = Volume(alpha.array + gamma.array, alpha.index_to_lps)
    return {"t1": gamma, "t1ce": beta, "t2": alpha, "flair": flair}


def write_seg(sources, labels, path):
    """The segments are numbered in the reverse order of the label values."""
    for source in sources:
        for keyword in ("PatientBirthDate", "PatientSex", "StudyTime", "StudyDate", "StudyID"):
            source.setdefault(keyword, "")
        source.AccessionNumber = ""
    code = codes.SCT.Tissue
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL")
        for number, name in enumerate(reversed(toy_data.LABELS), 1)
    ]
    identifiers = highdicom.UID(), 50, highdicom.UID(), 1, "Test", "Test", "1", "1"
    array = (3 - labels.array) % 3
    highdicom.seg.Segmentation(sources, array, "BINARY", descriptions, *identifiers).save_as(path)


def write_dicom_case(directory, index):
    identifiers = {"PatientID": f"P{index}", "StudyInstanceUID": f"1.2.{index}"}
    slices = create_slices(generate_volumes(index)["t2"], "t2_tse_tra", **identifiers)
    write_instances(slices, directory / "t2")
    write_seg(slices, toy_data.generate_case(index)[1], directory / "seg.dcm")
    return slices


def write_nifti_case(directory, index, scan_name="t2"):
    toy_data.write_volume(generate_volumes(index)["t2"], directory / f"{scan_name}.nii.gz")
    toy_data.write_volume(toy_data.generate_case(index)[1], directory / "seg.nii.gz")


def find_case_index(dataset, case):
    """Return the seed of the case whose labels and T2 the arrays hold."""
    labels = dataset.load_array(case, "labels")
    (index,) = (i for i in range(4) if np.array_equal(labels, toy_data.generate_case(i)[1].array))
    keys = dataset.manifest.description.task.sequence_keys
    channel = dataset.load_array(case, "channels")[keys.index("t2")]
    assert np.corrcoef(channel.ravel(), generate_volumes(index)["t2"].array.ravel())[0, 1] > 0.999
    return index


def get_indices_by_name(dataset):
    return {case.source.name: find_case_index(dataset, case) for case in dataset.manifest.cases}


@pytest.fixture
def root(dataset_root):
    dataset_root.mkdir()
    (dataset_root / "dataset.toml").write_text(DESCRIPTION)
    return dataset_root


@pytest.fixture
def two_cases(root):
    for index in range(2):
        write_nifti_case(root / f"case{index}", index)


@pytest.fixture
def write_study_seg(root):
    """Writes a flat export, and returns a function that labels one series of a visit."""
    cases = write_dicom_cohort(root, generate_volumes)
    images = [pydicom.dcmread(path) for path in root.glob("IM*")]

    def write(index, path, series_number=2):
        key = cases[index].study_uid, series_number
        sources = [x for x in images if (x.StudyInstanceUID, x.SeriesNumber) == key]
        sources.sort(key=lambda source: source.InstanceNumber)
        path.parent.mkdir(exist_ok=True)
        write_seg(sources, toy_data.generate_case(index)[1], path)

    return write


def test_dicom_case_with_seg_is_read_beside_nifti_cases(root, two_cases, prepare_toy_dataset):
    write_dicom_case(root / "case2", 2)
    assert get_indices_by_name(prepare_toy_dataset()) == {"case0": 0, "case1": 1, "case2": 2}


def test_seg_beside_nifti_scans_is_read(root, two_cases, prepare_toy_dataset):
    write_dicom_case(root / "case1", 1)
    shutil.rmtree(root / "case1/t2")
    (root / "case1/seg.nii.gz").unlink()
    assert get_indices_by_name(prepare_toy_dataset()) == {"case0": 0, "case1": 1}


def test_one_echo_of_an_enhanced_image_is_read_again(root, two_cases, prepare_toy_dataset):
    slices = [
        dataset
        for index, echo_ms in [(3, 15), (2, 100)]
        for dataset in create_slices(generate_volumes(index)["t2"], "t2_tse", EchoTime=echo_ms)
    ]
    write_instances([create_enhanced_image(slices)], root / "case2")
    toy_data.write_volume(toy_data.generate_case(2)[1], root / "case2/seg.nii.gz")
    assert get_indices_by_name(prepare_toy_dataset())["case2"] == 2


def test_scan_names_follow_the_batchs_rules(root, two_cases, prepare_toy_dataset):
    write_nifti_case(root / "case2", 2, "t2_tse_tra")
    (root / "dataset.toml").write_text(DESCRIPTION + 'sequences = [{ key = "t2", title = "T2" }]')
    assert get_indices_by_name(prepare_toy_dataset())["case2"] == 2


def test_dicom_case_without_labels_is_rejected(root, two_cases, prepare_toy_dataset):
    write_dicom_case(root / "case2", 2)
    (root / "case2/seg.dcm").unlink()
    with pytest.raises(InputError, match=r"Case case2: .* has no labels"):
        prepare_toy_dataset()


def test_seg_of_another_study_is_rejected(root, prepare_toy_dataset):
    for index in range(2):
        write_dicom_case(root / f"case{index}", index)
    write_dicom_case(root.parent / "other", 3)
    shutil.copy(root.parent / "other/seg.dcm", root / "case1/seg.dcm")
    with pytest.raises(InputError, match=r"Case case1: .* another DICOM study"):
        prepare_toy_dataset()


def test_damaged_optional_series_is_not_left_out(root, two_cases, prepare_toy_dataset):
    slices = write_dicom_case(root / "case2", 2)
    identifiers = {key: slices[0].get(key) for key in ("PatientID", "StudyInstanceUID")}
    adc = create_slices(generate_volumes(2)["t1"], "ADC", **identifiers)
    write_instances(adc[:5] + adc[8:], root / "case2/adc")
    with pytest.raises(InputError, match=r"Case case2: the series 'ADC'"):
        prepare_toy_dataset()


def test_case_name_does_not_reveal_the_dicom_patient(root, two_cases, prepare_toy_dataset):
    write_dicom_case(root / "JaneRoe_2024", 2)
    assert "roe" not in " ".join(get_indices_by_name(prepare_toy_dataset())).lower()


def test_flat_export_keeps_a_patients_visits_in_one_fold(
    root, write_study_seg, prepare_toy_dataset
):
    for index in range(3):
        write_study_seg(index, root / f"SEG{index}")
    dataset = prepare_toy_dataset()
    folds = {find_case_index(dataset, case): case.fold for case in dataset.manifest.cases}
    assert folds.keys() == {0, 1, 2} and folds[0] == folds[1] != folds[2]
    assert any("have no labels: 1 case(s)" in warning for warning in dataset.manifest.warnings)


def test_seg_selects_the_series_that_it_was_drawn_on(
    write_study_seg, prepare_toy_dataset, tmp_path
):
    write_study_seg(0, tmp_path / "labels/a.dcm")
    write_study_seg(2, tmp_path / "labels/b.dcm", series_number=3)  # the T2 that was repeated
    cases = prepare_toy_dataset(selection=CaseSelection(tmp_path / "labels")).manifest.cases
    (source,) = (case.source for case in cases if case.source.labels.endswith("b.dcm"))
    assert pydicom.dcmread(source.scans["t2"].path).SeriesNumber == 3


def test_two_segs_of_one_study_are_rejected(root, write_study_seg, prepare_toy_dataset):
    for name in ("a.dcm", "b.dcm"):
        write_study_seg(0, root / name)
    with pytest.raises(InputError, match="are both its labels"):
        prepare_toy_dataset()


def test_bids_sessions_take_their_labels_from_a_derivative(root, prepare_toy_dataset):
    directory = root / "derivatives/manual"
    names = [case.bids_name for case in write_bids_cohort(root, generate_volumes)]
    for index, name in enumerate(names):
        path = directory / name.replace("_", "/") / f"anat/{name}_desc-manual_dseg.nii.gz"
        toy_data.write_volume(toy_data.generate_case(index)[1], path)
    dataset = prepare_toy_dataset(selection=CaseSelection(directory))
    assert get_indices_by_name(dataset) == {name: index for index, name in enumerate(names)}
    assert dataset.manifest.cases[0].fold == dataset.manifest.cases[1].fold


def test_label_file_of_no_case_is_rejected(two_cases, prepare_toy_dataset, tmp_path):
    toy_data.write_volume(toy_data.generate_case(0)[1], tmp_path / "labels/case10_seg.nii.gz")
    with pytest.raises(InputError, match=r"case10_seg\.nii\.gz belongs to no case"):
        prepare_toy_dataset(selection=CaseSelection(tmp_path / "labels"))


def test_visit_directories_of_a_patient_share_a_fold(root, prepare_toy_dataset):
    for index, name in enumerate(["a/visit1", "a/visit2", "a/visit3", "b/visit4"]):
        write_nifti_case(root / name, index)
    folds = [case.fold for case in prepare_toy_dataset().manifest.cases]
    assert folds[0] == folds[1] == folds[2] != folds[3]


def test_dicom_patient_in_both_data_sets_is_rejected(root, prepare_toy_dataset, tmp_path):
    for index in range(2):
        write_dicom_case(root / f"case{index}", index)
    slices = create_slices(generate_volumes(2)["t2"], "T2", PatientID="P1")
    write_instances(slices, tmp_path / "validation/case2")
    write_seg(slices, toy_data.generate_case(2)[1], tmp_path / "validation/case2/seg.dcm")
    with pytest.raises(InputError, match="case1 and the --validation case case2 are the same"):
        prepare_toy_dataset(validation_root=tmp_path / "validation")


def test_excluded_case_need_not_be_valid(root, two_cases, prepare_toy_dataset):
    toy_data.write_volume(generate_volumes(2)["t2"], root / "case2/t2.nii.gz")
    dataset = prepare_toy_dataset(selection=CaseSelection(excluded_names=["case2"]))
    assert list(get_indices_by_name(dataset)) == ["case0", "case1"]


def test_mistyped_excluded_name_is_rejected(two_cases, prepare_toy_dataset):
    with pytest.raises(InputError, match="--exclude names 'Case1'"):
        prepare_toy_dataset(selection=CaseSelection(excluded_names=["Case1"]))


@pytest.mark.parametrize(("drawn_on", "expected_shift_mm"), [("t1ce", 0), ("flair", 7)])
def test_labels_move_with_the_sequence_they_were_drawn_on(drawn_on, expected_shift_mm):
    volumes, shift = generate_volumes(0), np.eye(4)
    volumes["flair"] = volumes["flair"].apply_transform(np.diag([1.1, 1.1, 1.1, 1]))
    shift[0, 3] = 7
    transforms = {"flair": shift, "t1ce": np.eye(4)}
    task = find_model("brain").config.task
    labels = align_ground_truth(volumes[drawn_on], create_study(volumes), transforms, task)
    assert labels.index_to_lps[0, 3] == expected_shift_mm
