import dataclasses

import numpy as np
import pydicom
import pytest

from mpunet.analysis.labelled_case import ExtraSegment
from mpunet.cli.main import main
from mpunet.io.dicom.colors import convert_cielab_to_rgb, convert_rgb_to_cielab
from mpunet.io.dicom.series import find_series
from mpunet.io.readers import read_volume
from mpunet.models.config import Label
from mpunet.reporting.export import export_case
from support.dicom_files import write_instances
from support.exports import (
    create_case,
    create_nested_labels,
    create_source_slices,
    decode_seg,
    list_dciodvfy_errors,
    read_dicom_scan,
)
from support.studies import map_voxels

LABELS = create_nested_labels()


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    scan = read_dicom_scan(create_source_slices(LABELS), tmp_path_factory.mktemp("scan"))
    return create_case(LABELS, scan)


def export_segmentation(case, directory, **options):
    return pydicom.dcmread(export_case(case, directory / "a.dcm", **options).paths[0])


def test_content_is_marked_for_research(case, tmp_path):
    assert export_segmentation(case, tmp_path).ContentQualification == "RESEARCH"


@pytest.mark.parametrize(
    ("origin", "expected"),
    [("automatic", "AUTOMATIC"), ("edited", "SEMIAUTOMATIC"), ("unknown", "SEMIAUTOMATIC")],
)
def test_algorithm_type_follows_the_origin(case, tmp_path, origin, expected):
    segmentation = export_segmentation(dataclasses.replace(case, origin=origin), tmp_path)
    assert {item.SegmentAlgorithmType for item in segmentation.SegmentSequence} == {expected}


def test_segments_have_the_models_terminology(case, tmp_path):
    (code,) = (
        export_segmentation(case, tmp_path).SegmentSequence[1].SegmentedPropertyTypeCodeSequence
    )
    assert code.CodeMeaning == "Edema"


@pytest.mark.parametrize("terminology", ["", "text", "a~SCT^1^Tissue~SCT^2^Eye~SCT^3^Left~b~^^~^^"])
def test_users_segment_is_manual_and_valid(case, tmp_path, terminology):
    label = Label(1, "Auge\\links\n" + "ü" * 70, (1, 2, 3), terminology)
    extra = ExtraSegment(label, map_voxels(LABELS, lambda array: array > 1))
    segmentation = export_segmentation(dataclasses.replace(case, extra_segments=(extra,)), tmp_path)
    item = segmentation.SegmentSequence[-1]
    assert (item.SegmentAlgorithmType, item.SegmentLabel[:12]) == ("MANUAL", "Auge/links ü")
    assert list_dciodvfy_errors(tmp_path / "a.dcm", "Segmentation") == []


def test_highdicom_reads_the_labels(case, tmp_path):
    highdicom = pytest.importorskip("highdicom")
    export_case(case, tmp_path / "a.dcm")
    uids = [pydicom.dcmread(path).SOPInstanceUID for path in case.reference_scan.files]
    segmentation = highdicom.seg.segread(tmp_path / "a.dcm")
    labels = segmentation.get_pixels_by_source_instance(uids, combine_segments=True)
    np.testing.assert_array_equal(labels, LABELS.array)


def test_colors_agree_with_highdicom_and_survive_round_trip():
    highdicom = pytest.importorskip("highdicom", "0.29.1")  # 0.28's white point was D65
    colors = [[0, 0, 0], [255, 255, 255], *np.random.default_rng(0).integers(0, 256, (50, 3))]
    for color in colors:
        cielab = convert_rgb_to_cielab(color)
        expected = highdicom.color.CIELabColor.from_rgb(*map(int, color)).value
        np.testing.assert_allclose(cielab, expected, atol=20)
        assert convert_cielab_to_rgb(cielab) == tuple(color)


def anonymise_slice(dataset, index):
    dataset.update({"PatientSex": "U", "PatientBirthDate": "00000000"})


def round_geometry(dataset, index):
    del dataset.SliceThickness
    cosines = dataset.ImageOrientationPatient
    dataset.ImageOrientationPatient = [round(x + index % 2 * 1e-6, 7) for x in cosines]


@pytest.mark.parametrize("alter", [anonymise_slice, round_geometry])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_series_gives_the_same_zones_as_nifti(data_directory, tmp_path, alter):
    slices = list(map(pydicom.dcmread, (data_directory / "dicom/ProstateX-0000/t2").iterdir()))
    for index, dataset in enumerate(slices):
        alter(dataset, index)
    paths = write_instances(slices, tmp_path / "study")
    for name in ("a.dcm", "a.nii.gz"):
        assert main(["segment", "prostate", str(paths[0].parent), "-o", str(tmp_path / name)]) == 0
    labels = read_volume(tmp_path / "a.nii.gz").array
    assert set(np.unique(labels)) == {0, 1, 2}
    masks = decode_seg(tmp_path / "a.dcm", find_series(paths)[0].read_scan())
    np.testing.assert_array_equal(list(masks.values()), [labels == 1, labels == 2])
    assert list_dciodvfy_errors(tmp_path / "a.dcm", "Segmentation") == []
