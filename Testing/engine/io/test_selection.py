"""Which scan of a study's directory is taken for each sequence."""

import dataclasses
import json

import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti
from mpunet.io.sources import load_study
from mpunet.models.registry import find_model
from mpunet.utils.c_runtime import use_utf8_file_names
from support.dicom_files import create_slices, write_instances

BRAIN, PROSTATE = find_model("brain").config, find_model("prostate").config


def create_volume(value, slice_count=20, spacing_mm=(3, 2, 2), axes=(2, 1, 0)):
    matrix = np.eye(4)[:, [*axes, 3]] * [*spacing_mm, 1]
    return Volume(np.full((slice_count, 40, 40), value, np.int16), matrix)


def write_series(directory, number, description, geometry=(), **attributes):
    """Write a series whose voxels are its number."""
    volume = create_volume(number, **dict(geometry))
    return write_instances(
        create_slices(volume, description, SeriesNumber=number, **attributes), directory
    )


def write_file(path, value, **sidecar):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(create_volume(value), path.with_name(f"{path.name}.nii"))
    if sidecar:
        path.with_name(f"{path.name}.json").write_text(json.dumps(sidecar))


def read_values(path, config=BRAIN):
    return {key: scan.volume.array.flat[0] for key, scan in load_study(path, {}, config).items()}


@pytest.mark.parametrize(
    ("rival", "reason"),
    [
        ({"geometry": {"axes": (0, 2, 1), "spacing_mm": (2.5, 2, 2)}}, "axial or 3D"),
        ({"geometry": {"slice_count": 10, "spacing_mm": (2, 2, 2)}}, "fuller coverage"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MPR"]}, "original"),
        ({"geometry": {"slice_count": 30, "spacing_mm": (5, 4, 4)}}, "thinner slices"),
        ({"description": "t2_haste_tra"}, "the standard scan"),
        ({"SeriesTime": "095900"}, "later than"),
    ],
)
def test_better_series_is_chosen_for_a_recorded_reason(tmp_path, rival, reason):
    write_series(tmp_path, 1, "t2_tse", SeriesTime="100000")
    write_series(tmp_path, 2, **{"description": "t2_tse"} | rival)
    scan = load_study(tmp_path, {}, PROSTATE)["t2"]
    assert scan.volume.array.flat[0] == 1
    assert scan.choice_reason.startswith(reason)
    assert "2: t2_" in scan.choice_reason
    assert load_study(None, {"t2": tmp_path}, PROSTATE)["t2"].files == scan.files


def test_intact_series_replaces_a_damaged_repeat(tmp_path):
    write_series(tmp_path, 1, "t2_tse")
    path = write_series(tmp_path, 2, "t2_tse")[0]
    path.write_bytes(path.read_bytes()[:-10])
    assert read_values(tmp_path, PROSTATE) == {"t2": 1}


def test_series_of_two_studies_are_not_chosen_between(tmp_path):
    write_series(tmp_path, 1, "t2_tse")
    write_series(tmp_path, 2, "t2_tse", StudyInstanceUID="1.2.4")
    with pytest.raises(InputError, match="several scans that may be t2"):
        read_values(tmp_path, PROSTATE)


@pytest.mark.parametrize(
    "attributes",
    [
        {"EchoTime": 15},
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"]},
    ],
)
def test_header_overrules_a_t2_name(tmp_path, attributes):
    write_series(tmp_path, 1, "AX PD/T2", **attributes)
    with pytest.raises(InputError, match="needs T2"):
        read_values(tmp_path, PROSTATE)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("T1", "None"), ("T1", "Gadovist")),
        (("T1 pre", "Gadovist"), ("T1", "Gadovist")),
        (("T1", "Gadovist"), ("T1 +C", "Gadovist")),
    ],
)
def test_contrast_agent_tells_t1_from_t1ce(tmp_path, first, second):
    for number, (description, agent) in enumerate([first, second, ("FLAIR", "")], 1):
        write_series(tmp_path, number, description, ContrastBolusAgent=agent)
    assert read_values(tmp_path) == {"t1": 1, "t1ce": 2, "flair": 3}


def test_t1_after_the_injection_is_not_taken_as_a_repeat(tmp_path):
    for number, description in enumerate(["T1", "FLAIR", "T1 +C", "T1"], 1):
        write_series(tmp_path, number, description)
    assert read_values(tmp_path)["t1"] == 1


def test_ct_directory_is_rejected_for_its_modality(tmp_path):
    write_series(tmp_path, 1, "Abdomen", Modality="CT")
    with pytest.raises(InputError, match="Modality=CT"):
        read_values(tmp_path, PROSTATE)


def test_unnamed_series_are_recognised_by_their_times(tmp_path):
    spin_echo = {"ScanningSequence": "SE", "EchoTime": 100, "RepetitionTime": 9000}
    write_series(tmp_path, 1, "AX", **spin_echo | {"EchoTime": 10, "RepetitionTime": 500})
    write_series(tmp_path, 2, "AX", **spin_echo)
    write_series(tmp_path, 3, "AX", **spin_echo, InversionTime=2500)
    write_series(tmp_path, 4, "AX", **spin_echo | {"ScanningSequence": ["SE", "EP"]})
    assert read_values(tmp_path) == {"t1": 1, "t2": 2, "flair": 3}


def test_unnamed_series_is_recognised_by_its_directory(tmp_path):
    write_series(tmp_path / "t2" / "DICOM", 1, "")
    write_series(tmp_path / "ADC", 2, "")
    assert read_values(tmp_path, PROSTATE) == {"t2": 1, "adc": 2}


def test_unnamed_file_is_recognised_by_its_directory(tmp_path):
    for value, name in enumerate(["T2/image", "T2/seg", "T1_post/t1", "T1/t1", "labels/t2"], 1):
        write_file(tmp_path / name, value)
    assert read_values(tmp_path) == {"t1": 4, "t1ce": 3, "t2": 1}


def test_directory_of_one_file_is_accepted_as_a_sequence(tmp_path):
    write_file(tmp_path / "image", 1)
    assert load_study(None, {"t2": tmp_path}, PROSTATE)["t2"].files == (tmp_path / "image.nii",)


def test_linked_directory_is_searched_without_following_a_cycle(tmp_path):
    write_series(tmp_path / "archive", 1, "t2")
    (tmp_path / "study").mkdir()
    try:
        (tmp_path / "study/series").symlink_to(tmp_path / "archive", target_is_directory=True)
        (tmp_path / "archive/up").symlink_to(tmp_path, target_is_directory=True)
    except OSError:
        pytest.skip("this account may not create links")
    if not (tmp_path / "study/series").exists():
        pytest.skip("this file system has no links")
    assert read_values(tmp_path / "study", PROSTATE) == {"t2": 1}


def test_sidecars_tell_the_sequences_of_converted_files(tmp_path):
    write_file(tmp_path / "5", 1, SeriesDescription="t1_mprage")
    write_file(tmp_path / "6", 2, SeriesDescription="t1_mprage", ContrastBolusAgent="Dotarem")
    for echo, time in [(1, 0.01), (2, 0.1)]:
        sidecar = {"EchoTime": time, "SeriesNumber": 7, "AcquisitionTime": "10:00:00.5"}
        write_file(tmp_path / f"pd+t2_e{echo}", 2 + echo, **sidecar)
    assert read_values(tmp_path) == {"t1": 1, "t1ce": 2, "t2": 4}


@pytest.mark.parametrize(
    "names",
    [
        ("ses-1/anat/sub-1_ses-1_T1w", "ses-2/anat/sub-1_ses-2_T2w"),
        ("sub-1_T1w", "sub-2_T2w"),
        ("2024-01-10/t1", "2024-04-19/t2"),
        ("baseline/t1", "follow-up/t2"),
        ("t1", "visit2/t2"),
    ],
)
def test_files_of_several_visits_are_not_mixed(tmp_path, names):
    for name in names:
        write_file(tmp_path / name, 1)
    with pytest.raises(InputError, match="several subjects or sessions"):
        read_values(tmp_path)


def test_4d_file_is_in_a_custom_models_own_order(tmp_path):
    with use_utf8_file_names():
        images = [to_itk_image(create_volume(value)) for value in range(4)]
        sitk.WriteImage(sitk.JoinSeries(images), tmp_path / "four.nii")
    custom = dataclasses.replace(BRAIN, title="Fine-tuned")
    assert read_values(tmp_path / "four.nii", custom) == {"t1": 0, "t1ce": 1, "t2": 2, "flair": 3}
