import datetime
import json
import shutil
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.fileset import FileSet

from mpunet import InputError
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.volume import Volume
from mpunet.io.cohort import discover_cases, override_choices, read_case
from mpunet.io.dicom import series
from mpunet.io.nifti import write_nifti
from mpunet.models.registry import find_model
from mpunet.utils.c_runtime import use_utf8_file_names
from support.cohorts import write_bids_cohort, write_dicom_cohort
from support.dicom_files import create_instance, create_slices, write_instances

BRAIN, PROSTATE = find_model("brain").config, find_model("prostate").config
MATRIX = np.diag([3.0, 3, 3, 1])[:, [2, 1, 0, 3]]


def create_volumes(seed):
    arrays = np.random.default_rng(seed).integers(0, 999, (4, 6, 16, 16), np.int16)
    return {key: Volume(a, MATRIX) for key, a in zip(BRAIN.task.sequence_keys, arrays, strict=True)}


VOLUME = create_volumes(0)["t2"]


def write_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_nifti(VOLUME, root / f"{name}.nii.gz")


def write_series(directory, description, **attributes):
    return write_instances(create_slices(VOLUME, description, **attributes), directory)


def get_keys_by_name(root, config=BRAIN, **options):
    return {case.name: list(case.choices) for case in discover_cases(root, config, **options).cases}


def assert_expected_scans(cohort, expected_cases):
    assert [case.date for case in cohort.cases] == [case.date for case in expected_cases]
    for case, expected in zip(cohort.cases, expected_cases, strict=True):
        scans, warnings = read_case(case, BRAIN)
        assert (list(scans), warnings) == (list(expected.volumes), [])
        for key, scan in scans.items():
            np.testing.assert_array_equal(scan.volume.array, expected.volumes[key].array)


@pytest.fixture(scope="module")
def original_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    return directory, write_dicom_cohort(directory, create_volumes)


@pytest.fixture
def export(original_export, tmp_path):
    return shutil.copytree(original_export[0], tmp_path / "export"), original_export[1]


@pytest.fixture
def repeat_case(original_export):
    return discover_cases(original_export[0], BRAIN).cases[2]


def test_flat_export_gives_a_case_for_each_study(export):
    cohort = discover_cases(export[0], BRAIN)
    assert_expected_scans(cohort, export[1])
    assert [case.patient_id for case in cohort.cases] == [case.patient_id for case in export[1]]
    assert (cohort.is_bids, cohort.skipped) == (False, [])


def test_arrangement_of_the_files_changes_no_case(export):
    root, expected_cases = export
    expected_ids = [case.id for case in discover_cases(root, BRAIN).cases]
    for index, path in enumerate(sorted(root.iterdir())):
        (root / f"{index % 3}/x").mkdir(parents=True, exist_ok=True)
        path.rename(root / f"{index % 3}/x/{index}.dcm")
    cohort = discover_cases(root, BRAIN)
    assert_expected_scans(cohort, expected_cases)
    assert [case.id for case in cohort.cases] == expected_ids


def test_repeat_is_chosen_for_a_recorded_reason(repeat_case):
    choice = repeat_case.choices["t2"]
    assert (choice.candidate.label, choice.reason) == ("4: AX T2", "later than 3: AX T2")


def test_patient_name_is_decoded(repeat_case):
    assert (repeat_case.name, repeat_case.patient_names) == (None, {"Müstermann", "Jörg"})


def test_each_file_is_opened_once(export, monkeypatch):
    paths, read_header = [], series.read_file_header
    monkeypatch.setattr(series, "read_file_header", lambda p: paths.append(p) or read_header(p))
    discover_cases(export[0], BRAIN)
    assert paths == sorted(map(str, export[0].iterdir()))


def test_memory_for_a_file_is_under_a_kilobyte(tmp_path):
    volume = Volume(np.zeros((40, 32, 32), np.int16), MATRIX)
    for number in range(8):
        write_instances(create_slices(volume, "t2", SeriesNumber=number), tmp_path)
    discover_cases(tmp_path, PROSTATE)  # fills the caches
    tracemalloc.start()
    discover_cases(tmp_path, PROSTATE)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 40 * 1000


@pytest.mark.parametrize("kept_bytes", [0, 300, -600, -10])
def test_damaged_file_costs_only_its_series(export, kept_bytes):
    root, expected_cases = export
    path = discover_cases(root, BRAIN).cases[0].choices["t1"].candidate.files[2]
    path.write_bytes(path.read_bytes()[:kept_bytes])
    cohort = discover_cases(root, BRAIN)
    scans, warnings = read_case(cohort.cases.pop(0), BRAIN)
    assert list(scans) == ["t1ce", "t2", "flair"]
    assert [warning.code for warning in warnings] == ["unreadable_scan"]
    assert_expected_scans(cohort, expected_cases[1:])


def test_unrelated_files_cost_nothing(export):
    root, expected_cases = export
    (root / "viewer").mkdir()
    (root / "viewer/viewer.exe").write_bytes(np.random.default_rng(0).bytes(999))
    (root / "damaged").write_bytes(bytes(128) + b"DICM" + bytes(99))
    write_series(root, "Chest", Modality="CT", StudyInstanceUID="1.9")
    cohort = discover_cases(root, BRAIN)
    assert_expected_scans(cohort, expected_cases)
    assert len(cohort.skipped) == 3


def test_dicomdir_disc_is_read(tmp_path):
    file_set = FileSet()
    attributes = {"StudyDate": "20240110", "StudyTime": "10", "StudyID": "1", "SeriesNumber": 1}
    for dataset in create_slices(VOLUME, "t2", **attributes):
        file_set.add(dataset)
    file_set.write(tmp_path)
    (tmp_path / "VIEWER").mkdir()
    assert get_keys_by_name(tmp_path, PROSTATE) == {None: ["t2"]}


def test_directory_for_each_series_is_one_case(tmp_path):
    write_series(tmp_path / "1", "t2_tse_tra")
    write_series(tmp_path / "2", "ADC")
    assert get_keys_by_name(tmp_path, PROSTATE) == {None: ["t2", "adc"]}


def test_series_in_two_directories_is_joined(tmp_path):
    slices = create_slices(VOLUME, "t2")
    write_instances(slices[:3], tmp_path / "disc1")
    write_instances(slices[3:], tmp_path / "disc2")
    (case,) = discover_cases(tmp_path, PROSTATE).cases
    assert case.choices["t2"].candidate.grid.shape == VOLUME.array.shape


def test_case_directories_with_copies_of_one_study_stay_apart(tmp_path):
    write_series(tmp_path / "a", "t2")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    cases = discover_cases(tmp_path, PROSTATE).cases
    assert [case.files[0].parent.name for case in cases] == ["a", "b"]
    assert cases[0].id != cases[1].id


def test_partial_copy_of_a_study_stays_a_case(tmp_path):
    write_series(tmp_path / "a", "t2")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write_series(tmp_path / "b/adc", "adc")
    cases = discover_cases(tmp_path, PROSTATE).cases
    assert {case.name: list(case.choices) for case in cases} == {"a": ["t2"], "b": ["t2", "adc"]}


def test_repeated_series_directory_does_not_split_its_study(tmp_path):
    for description in ("t2", "adc"):
        write_series(tmp_path / description, description)
    shutil.copytree(tmp_path / "t2", tmp_path / "t2 copy")
    (case,) = discover_cases(tmp_path, PROSTATE).cases
    assert list(case.choices) == ["t2", "adc"]


def test_patients_who_share_their_identifiers_are_not_mixed(tmp_path):
    write_series(tmp_path, "T2", PatientName="A^A")
    write_series(tmp_path, "FLAIR", PatientName="B^B")
    assert [list(c.choices) for c in discover_cases(tmp_path, BRAIN).cases] == [["t2"], ["flair"]]


@pytest.mark.parametrize(("any_examination", "case_count"), [(False, 2), (True, 1)])
def test_studies_of_one_directory_are_joined_on_request(tmp_path, any_examination, case_count):
    write_series(tmp_path / "a", "T2")
    write_series(tmp_path / "a", "FLAIR", StudyInstanceUID="1.9")
    assert len(discover_cases(tmp_path, BRAIN, any_examination=any_examination).cases) == case_count


def test_segmentation_belongs_to_its_study(tmp_path):
    write_series(tmp_path / "a", "t2")
    attributes = {"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG"}
    segmentation = create_instance(**attributes, SeriesInstanceUID="1.5", Rows=1)
    paths = write_instances([segmentation], tmp_path / "labels")
    (case,) = discover_cases(tmp_path, ["t2"]).cases
    assert list(case.segmentation_files) == paths


def test_bids_gives_a_case_for_each_session(tmp_path):
    expected_cases = write_bids_cohort(tmp_path, create_volumes)
    cohort = discover_cases(tmp_path, BRAIN)
    assert_expected_scans(cohort, expected_cases)
    assert [case.name for case in cohort.cases] == [case.bids_name for case in expected_cases]
    assert [case.patient_id for case in cohort.cases] == ["sub-01", "sub-01", "sub-02", "sub-03"]
    assert (cohort.is_bids, cohort.cases[1].bids_entities) == (True, {"sub": "01", "ses": "2"})


def test_bids_sessions_never_mix(tmp_path):
    endings = {"ses-1": ("T1w", "ce-gad_T1w"), "ses-2": ("T2w", "FLAIR")}
    write_files(tmp_path, *(f"sub-1/{s}/anat/sub-1_{s}_{e}" for s in endings for e in endings[s]))
    (tmp_path / "code").mkdir()
    first, second = discover_cases(tmp_path, BRAIN).cases
    assert "needs" in first.error
    assert (list(second.choices), second.error) == (["t2", "flair"], None)


def test_bids_sidecar_is_inherited(tmp_path):
    write_files(tmp_path, *(f"sub-1/anat/sub-1_{e}" for e in ("T1w", "acq-nav_T1w", "FLAIR")))
    (tmp_path / "acq-nav_T1w.json").write_text(json.dumps({"ContrastBolusIngredient": "GD"}))
    (tmp_path / "sub-1/sub-1_scans.tsv").write_text("filename\tacq_time\nx\t2024-03-01T08:00:00\n")
    (case,) = discover_cases(tmp_path, BRAIN).cases
    assert case.choices["t1ce"].candidate.label == "anat/sub-1_acq-nav_T1w.nii.gz"
    assert case.date == datetime.date(2024, 3, 1)


def test_directory_or_4d_file_is_a_case(tmp_path):
    write_files(tmp_path, "a/a_t2", "a/a_seg", "b/anat/t2", "b/dwi/adc", "b/out/old_t2", "d")
    with use_utf8_file_names():
        sitk.WriteImage(sitk.JoinSeries([to_itk_image(VOLUME)] * 2), tmp_path / "c.nii")
    (tmp_path / "empty").mkdir()
    expected = {"a": ["t2"], "b": ["t2", "adc"], "c": ["t2", "adc"], "d": ["t2"], "empty": []}
    assert get_keys_by_name(tmp_path, PROSTATE, excluded=[tmp_path / "b/out"]) == expected


def test_visits_in_a_patients_directory_are_cases(tmp_path):
    write_files(tmp_path, "p/2024-01-10/t2", "p/2024-04-19/t2", "p/seg")
    cases = discover_cases(tmp_path, PROSTATE).cases
    assert [(case.name, case.patient_id, case.date.month) for case in cases] == [
        ("p_2024-01-10", "p", 1),
        ("p_2024-04-19", "p", 4),
    ]


def test_tied_files_need_the_users_choice(tmp_path):
    write_files(tmp_path, "a/t2", "a/t2_other")
    (case,) = discover_cases(tmp_path, PROSTATE).cases
    assert "several scans that may be t2" in case.error
    assert override_choices(case, {"t2": "T2_other.nii.gz"}, PROSTATE).error is None


def test_better_of_two_files_is_chosen_with_a_warning(tmp_path):
    write_files(tmp_path, "a/t2", "a/adc")
    write_nifti(Volume(VOLUME.array[:4], MATRIX), tmp_path / "a/t2_partial.nii.gz")
    (case,) = discover_cases(tmp_path, PROSTATE).cases
    assert case.choices["t2"].candidate.label == "t2.nii.gz"
    assert [warning.code for warning in case.warnings] == ["doubtful_choice"]


def test_files_of_two_patients_in_one_directory_are_not_mixed(tmp_path):
    write_files(tmp_path, "a/p_t2", "a/q_adc")
    for name in ("q_t2", "p_adc"):
        write_nifti(Volume(VOLUME.array[:4], MATRIX), tmp_path / f"a/{name}.nii.gz")
    (case,) = discover_cases(tmp_path, PROSTATE).cases
    assert "several scans" in case.error
    assert override_choices(case, {"t2": "", "adc": ""}, PROSTATE).error == case.error


def test_file_that_proves_damaged_is_left_out(tmp_path):
    write_files(tmp_path, "a/t2", "a/adc")
    (tmp_path / "a/adc.nii.gz").write_bytes((tmp_path / "a/adc.nii.gz").read_bytes()[:-99])
    scans, warnings = read_case(discover_cases(tmp_path, PROSTATE).cases[0], PROSTATE)
    assert (list(scans), [warning.code for warning in warnings]) == (["t2"], ["unreadable_scan"])


@pytest.mark.parametrize("text", ["3: AX T2", " 3:ax t2 ", "3", "3.0"])
def test_choice_is_overridden(repeat_case, text):
    case = override_choices(repeat_case, {"t2": text, "t1": ""}, BRAIN)
    assert case.choices["t2"].candidate.label == "3: AX T2"
    assert list(case.choices) == ["t1ce", "t2", "flair"]


@pytest.mark.parametrize(("text", "message"), [("AX T2", "several scans"), ("77", "no scan")])
def test_invalid_override_lists_the_labels(repeat_case, text, message):
    with pytest.raises(InputError, match=f"{message}.*'4: AX T2'"):
        override_choices(repeat_case, {"t2": text}, BRAIN)
