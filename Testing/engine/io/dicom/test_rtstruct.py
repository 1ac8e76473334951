import dataclasses

import numpy as np
import pydicom
import pytest

from mpunet.imaging.resampling import resample_labels
from mpunet.io.dicom.series import find_series
from mpunet.io.readers import read_volume
from mpunet.reporting.export import export_case
from support.exports import (
    create_case,
    create_nested_labels,
    create_source_slices,
    decode_rtstruct,
    list_dciodvfy_errors,
    read_dicom_scan,
    run_program,
)
from support.studies import map_voxels

# The oedema has a hole, in which the enhancing tumour has one. As label 2, the core is an island.
LABELS = create_nested_labels()
ISLAND_LABELS = map_voxels(LABELS, lambda array: np.array([0, 2, 2, 1], np.uint8)[array])


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_dicom_scan(create_source_slices(LABELS), tmp_path_factory.mktemp("scan"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.rtstruct.dcm"


def test_glioma_has_its_regions_and_labels_once_each(scan, path):
    export_case(create_case(LABELS, scan), path)
    expected = {
        "Whole tumour": (1, 2, 3),
        "Tumour core": (1, 3),
        "Necrotic and non-enhancing core": (1,),
        "Oedema": (2,),
        "Enhancing tumour": (3,),
    }
    masks = decode_rtstruct(path, scan)
    assert list(masks) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(masks[name], np.isin(LABELS.array, values))


def test_prostate_has_the_whole_gland(scan, path):
    export_case(create_case(ISLAND_LABELS, scan, "prostate"), path)
    masks = decode_rtstruct(path, scan)
    assert list(masks) == ["Whole gland", "Peripheral zone", "Transition zone"]
    np.testing.assert_array_equal(masks["Whole gland"], LABELS.array > 0)


def test_undivided_tumour_is_one_structure(scan, path):
    case = create_case(map_voxels(LABELS, lambda array: (array > 0) * np.uint8(5)), scan)
    export_case(dataclasses.replace(case, segments=(case.model.config.undivided,)), path)
    assert list(decode_rtstruct(path, scan)) == ["Whole tumour"]


@pytest.mark.parametrize(
    ("origin", "expected"), [("automatic", "AUTOMATIC"), ("edited", "SEMIAUTOMATIC")]
)
def test_generation_algorithm_follows_the_origin(scan, path, origin, expected):
    export_case(create_case(LABELS, scan, origin=origin), path)
    rois = pydicom.dcmread(path).StructureSetROISequence
    assert {roi.ROIGenerationAlgorithm for roi in rois} == {expected}


def assert_plastimatch_recovers_zones(zones, scan, path, options=()):
    export_case(create_case(zones, scan, "prostate"), path)
    run_program(
        *("plastimatch", "convert", "--input", path, "--referenced-ct", scan.files[0].parent),
        *("--output-prefix", path.parent / "masks", "--prefix-format", "nrrd", *options),
    ).check_returncode()
    for value, name in enumerate(["Peripheral zone", "Transition zone"], 1):
        mask = resample_labels(read_volume(path.parent / f"masks/{name}.nrrd"), zones.grid)
        assert mask.any()
        np.testing.assert_array_equal(mask != 0, zones.array == value)


@pytest.mark.parametrize("options", [[], ["--xor-contours"]])
def test_plastimatch_recovers_holes_and_islands_on_tilted_slices(scan, path, options):
    assert_plastimatch_recovers_zones(ISLAND_LABELS, scan, path, options)


def test_plastimatch_recovers_the_zones_of_a_real_tilted_series(
    data_directory, prostate_files, path
):
    (series,) = find_series((data_directory / "dicom/ProstateX-0000/t2").iterdir())
    scan = series.read_scan()
    stored = map_voxels(read_volume(prostate_files["seg"]), lambda array: array.astype(np.uint8))
    zones = map_voxels(scan.volume, lambda _: resample_labels(stored, scan.volume.grid))
    assert_plastimatch_recovers_zones(zones, scan, path)
    assert list_dciodvfy_errors(path, "RTStructureSet") == []


def test_contour_of_over_64_kilobytes_is_valid(tmp_path, path):
    grid = create_nested_labels((4, 90, 90))
    noise = np.random.default_rng(0).random(grid.array.shape) < 0.8
    noise[1:] = False
    labels = map_voxels(grid, lambda _: noise * np.uint8(1))
    scan = read_dicom_scan(create_source_slices(labels), tmp_path / "scan")
    export_case(create_case(labels, scan, "prostate"), path)
    contours = pydicom.dcmread(path).ROIContourSequence[0].ContourSequence
    texts = max((contour.get_item("ContourData").value for contour in contours), key=len)
    assert len(texts) > 0xFFFF
    assert max(map(len, texts.split(b"\\"))) <= 16
    np.testing.assert_array_equal(decode_rtstruct(path, scan)["Whole gland"], noise)
    assert list_dciodvfy_errors(path, "RTStructureSet") == []
