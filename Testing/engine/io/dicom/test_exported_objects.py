"""What SEG, RTSTRUCT and encapsulated PDF have in common: their tie to the source series."""

import dataclasses

import numpy as np
import pydicom
import pytest

from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.datasets import format_decimals
from mpunet.io.dicom.encapsulated_pdf import write_encapsulated_pdf
from mpunet.io.dicom.series import find_series
from mpunet.io.dicom.source_series import read_source_series
from mpunet.io.output_formats import MissingSeriesError
from mpunet.reporting.export import export_case
from support.dicom_files import create_enhanced_image
from support.exports import (
    create_case,
    create_nested_labels,
    create_scan_volume,
    create_source_slices,
    decode_rtstruct,
    decode_seg,
    list_dciodvfy_errors,
    read_dicom_scan,
)
from support.studies import map_voxels, permute_axes, translate_volume

LABELS = create_nested_labels()
PDF = b"%PDF-1.4 of odd length."


def assert_exports_are_valid(case, scan, directory):
    """Check all three objects against `scan`, which was read from the files that they refer to."""
    labels = resample_labels(case.labels, scan.volume.grid)
    for name, decode in (("a.dcm", decode_seg), ("a.rtstruct.dcm", decode_rtstruct)):
        export_case(case, directory / name, with_images=not case.reference_scan.files)
        masks = decode(directory / name, scan)
        for segment in case.segments:
            np.testing.assert_array_equal(masks[segment.name], labels == segment.value)
    write_encapsulated_pdf(PDF, read_source_series(scan), directory / "a.pdf.dcm")
    assert list_dciodvfy_errors(directory / "a.dcm", "Segmentation") == []
    assert list_dciodvfy_errors(directory / "a.rtstruct.dcm", "RTStructureSet") == []
    assert list_dciodvfy_errors(directory / "a.pdf.dcm", "EncapsulatedPDF") == []


def check_source(datasets, directory):
    scan = read_dicom_scan(datasets, directory / "scan")
    assert_exports_are_valid(create_case(LABELS, scan), scan, directory)
    return pydicom.dcmread(directory / "a.dcm")


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"PatientSex": "U", "PatientBirthDate": "00000000"}, {"PatientBirthDate": ""}),
        ({"StudyDate": "2011.07.07", "StudyTime": "11:47:31"}, {"StudyDate": "20110707"}),
        ({"AccessionNumber": "f" * 40, "StudyID": "a\\b", "StudyTime": "ANON"}, {"StudyID": ""}),
        ({"PatientName": None, "PatientID": None, "SliceThickness": None}, {"PatientID": ""}),
        (
            {"PatientSex": "F", "AccessionNumber": "A1"},
            {"PatientSex": "F", "AccessionNumber": "A1"},
        ),
        ({"SliceThickness": 0, "SpacingBetweenSlices": 0, "FrameOfReferenceUID": None}, {}),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_anonymised_series_gives_valid_objects(tmp_path, attributes, expected):
    dataset = check_source(create_source_slices(LABELS, **attributes), tmp_path)
    assert {keyword: dataset[keyword].value for keyword in expected} == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_invalid_identifiers_are_copied_so_that_archives_match_them(tmp_path):
    identifiers = {"PatientID": "f" * 70, "StudyInstanceUID": "1.02.anonymous"}
    scan = read_dicom_scan(create_source_slices(LABELS, **identifiers), tmp_path / "scan")
    for name in ("a.dcm", "a.rtstruct.dcm"):
        dataset = pydicom.dcmread(export_case(create_case(LABELS, scan), tmp_path / name).paths[0])
        assert {keyword: dataset[keyword].value for keyword in identifiers} == identifiers


def test_rounded_geometry_gives_valid_objects(tmp_path):
    slices = create_source_slices(LABELS)
    for index, dataset in enumerate(slices):
        del dataset.SliceThickness
        cosines = dataset.ImageOrientationPatient
        dataset.ImageOrientationPatient = [round(x + index % 2 * 1e-6, 7) for x in cosines]
        dataset.ImagePositionPatient = [round(x, 2) for x in dataset.ImagePositionPatient]
    (groups,) = check_source(slices, tmp_path).SharedFunctionalGroupsSequence
    assert groups.PixelMeasuresSequence[0].SliceThickness == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "Müller^Jörg"), ("ISO_IR 144", "Иванов^Иван"), ("ISO_IR 192", "山田^太郎")],
)
def test_patient_name_survives_in_any_character_set(tmp_path, character_set, name):
    slices = create_source_slices(LABELS, SpecificCharacterSet=character_set, PatientName=name)
    assert check_source(slices, tmp_path).PatientName == name


@pytest.mark.parametrize("instance_count", [1, 2])
def test_shuffled_frames_are_referenced_by_number(tmp_path, instance_count):
    slices = create_source_slices(LABELS)
    order = np.random.default_rng(0).permutation(len(slices)).reshape(instance_count, -1)
    check_source([create_enhanced_image([slices[i] for i in part]) for part in order], tmp_path)


def test_descending_frames_are_referenced_by_number(tmp_path):
    check_source([create_enhanced_image(create_source_slices(LABELS)[::-1])], tmp_path)


@pytest.mark.parametrize("is_enhanced", [False, True])
def test_one_echo_of_a_split_series_is_referenced(tmp_path, is_enhanced):
    slices = [
        dataset
        for echo_time in (12, 100)
        for dataset in create_source_slices(LABELS, SeriesInstanceUID="1.2.3.4", EchoTime=echo_time)
    ]
    check_source([create_enhanced_image(slices)] if is_enhanced else slices, tmp_path)


def test_files_without_a_preamble_are_referenced(tmp_path):
    paths = read_dicom_scan(create_source_slices(LABELS), tmp_path / "scan").files
    for path in paths:
        content = path.read_bytes()
        path.write_bytes(content[144 + int.from_bytes(content[140:144], "little") :])
    scan = find_series(paths)[0].read_scan()
    assert_exports_are_valid(create_case(LABELS, scan), scan, tmp_path)


def test_tilted_stack_is_exported_on_its_own_slices(tmp_path):
    matrix = LABELS.index_to_lps.copy()
    matrix[:, 0] += matrix[:, 1]
    labels = Volume(LABELS.array, matrix)
    scan = read_dicom_scan(create_source_slices(labels), tmp_path / "scan")
    assert_exports_are_valid(create_case(labels, scan), scan, tmp_path)


@pytest.fixture
def scan(tmp_path):
    return read_dicom_scan(create_source_slices(LABELS), tmp_path / "scan")


@pytest.mark.parametrize("seed", range(3))
def test_voxel_order_may_differ_from_the_files(tmp_path, scan, seed):
    volume, labels = (permute_axes(v, np.random.default_rng(seed)) for v in (scan.volume, LABELS))
    reordered = Scan("<node>", volume, tuple(sorted(scan.files)[::-1]), scan.dicom_study_id)
    assert_exports_are_valid(create_case(labels, reordered), scan, tmp_path)


def test_empty_labels_give_valid_objects(tmp_path, scan):
    assert_exports_are_valid(create_case(map_voxels(LABELS, np.zeros_like), scan), scan, tmp_path)


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm"])
def test_object_is_a_new_series_of_the_same_study(tmp_path, scan, name):
    assert export_case(create_case(LABELS, scan), tmp_path / name).warnings == ()
    dataset, source = pydicom.dcmread(tmp_path / name), pydicom.dcmread(scan.files[0])
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert dataset[keyword] == source[keyword]
    assert dataset.SeriesInstanceUID != source.SeriesInstanceUID


def test_generated_frame_of_reference_causes_a_warning(tmp_path):
    scan = read_dicom_scan(
        create_source_slices(LABELS, FrameOfReferenceUID=None), tmp_path / "scan"
    )
    (warning,) = export_case(create_case(LABELS, scan), tmp_path / "a.rtstruct.dcm").warnings
    assert warning.values == {"keyword": "FrameOfReferenceUID"}


@pytest.mark.parametrize(
    "alter",
    [
        lambda volume: translate_volume(volume, (0.5, 0, 0)),
        lambda volume: translate_volume(volume, volume.index_to_lps[:3, 0]),
        lambda volume: map_voxels(volume, lambda array: array[:-1]),
    ],
)
def test_scan_that_differs_from_its_files_is_refused(tmp_path, scan, alter):
    case = create_case(alter(LABELS), dataclasses.replace(scan, volume=alter(scan.volume)))
    with pytest.raises(MissingSeriesError, match="moved, cropped or resampled"):
        export_case(case, tmp_path / "a.dcm")


def test_scan_whose_file_was_deleted_is_refused(tmp_path, scan):
    scan.files[3].unlink()
    with pytest.raises(MissingSeriesError, match="missing or damaged"):
        export_case(create_case(LABELS, scan), tmp_path / "a.dcm")


def test_scan_without_dicom_files_is_refused_by_default(tmp_path):
    with pytest.raises(MissingSeriesError, match="--with-images"):
        export_case(create_case(LABELS), tmp_path / "a.rtstruct.dcm")
    assert not list(tmp_path.iterdir())


def convert_case(case, directory):
    _, image_directory = export_case(case, directory / "first.dcm", with_images=True).paths
    (series,) = find_series(image_directory.iterdir())
    return series.read_scan()


def test_converted_scan_is_one_valid_series_for_all_exports(tmp_path):
    case = create_case(permute_axes(LABELS, np.random.default_rng(1)))
    scan = convert_case(case, tmp_path)
    np.testing.assert_array_equal(
        scan.volume.array, case.reference_scan.volume.to_canonical().array
    )
    assert_exports_are_valid(case, scan, tmp_path)
    assert list_dciodvfy_errors(scan.files[0], "MRImage") == []
    assert sum(path.is_dir() for path in tmp_path.iterdir()) == 1


@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_converted_scan_keeps_floating_point_values(tmp_path, factor):
    volume = map_voxels(create_scan_volume(LABELS), lambda array: array * factor)
    scan = convert_case(create_case(LABELS, Scan("<scan>", volume)), tmp_path)
    np.testing.assert_allclose(scan.volume.array, volume.array, atol=0.01 * factor)


def test_sheared_scan_is_converted_to_an_orthogonal_series(tmp_path):
    matrix = LABELS.index_to_lps.copy()
    matrix[:, 1] += matrix[:, 2] / 10
    case = create_case(Volume(LABELS.array, matrix))
    assert_exports_are_valid(case, convert_case(case, tmp_path), tmp_path)


def test_converted_scans_of_two_patients_have_different_identifiers(tmp_path):
    cases = create_case(LABELS), create_case(map_voxels(LABELS, np.flip))
    first, second = (convert_case(case, tmp_path / str(id(case))).dicom_study_id for case in cases)
    assert first.patient_id != second.patient_id
    assert first.study_uid != second.study_uid


def test_decimal_strings_have_at_most_16_characters():
    values = np.random.default_rng(0).normal(size=400) * np.logspace(-150, 150, 400)
    texts = format_decimals(values)
    assert max(map(len, texts)) <= 16
    np.testing.assert_allclose(np.array(texts, float), values, rtol=1e-7)
