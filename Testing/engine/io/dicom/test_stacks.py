"""Series that hold more than one volume, and enhanced images."""

import numpy as np
import pydicom
import pytest

from mpunet import InputError
from mpunet.imaging.study import Acquisition, DicomFrame
from mpunet.imaging.volume import Volume
from mpunet.io.acquisition import read_acquisition
from mpunet.io.sources import load_study
from mpunet.models.registry import find_model
from support.dicom_files import create_enhanced_image, create_slices, write_instances

CONFIG = find_model("prostate").config
VOLUME = Volume(
    np.random.default_rng(0).integers(0, 999, (8, 10, 12), np.int16),
    np.array([[0, 0, 0.7, 1], [0, 0.5, 0, 2], [3, 0, 0, 3], [0, 0, 0, 1]]),
)
OTHER = Volume(VOLUME.array // 3, VOLUME.index_to_lps)
SHUFFLED_ORDER = [3, 7, 0, 5, 1, 6, 2, 4]


def create_t2(volume=VOLUME, **attributes):
    return create_slices(volume, "t2_tse_tra", SeriesInstanceUID="1.2.3.4", **attributes)


def read_t2(path):
    return load_study(None, {"t2": path}, CONFIG)["t2"]


def assert_clean(directory):
    """The study's directory, the series' directory and its first file all give VOLUME."""
    scans = [load_study(directory, {}, CONFIG)["t2"], read_t2(directory)]
    for scan in [*scans, read_t2(min(directory.iterdir()))]:
        np.testing.assert_array_equal(scan.volume.array, VOLUME.array)
        np.testing.assert_allclose(scan.volume.index_to_lps, VOLUME.index_to_lps, atol=1e-4)


@pytest.fixture(params=["classic", "enhanced"])
def write_series(request, tmp_path):
    def write(slices):
        datasets = [create_enhanced_image(slices)] if request.param == "enhanced" else slices
        return write_instances(datasets, tmp_path)

    return write


def test_each_frame_has_its_own_slope(write_series, tmp_path):
    slices = create_t2()
    for slope, dataset, plane in zip([1, 0.5, 0.25, 0.125] * 2, slices, VOLUME.array, strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, -100
        dataset.PixelData = ((plane + 100) / slope).astype("<i2").tobytes()
    write_series(slices)
    assert_clean(tmp_path)


@pytest.mark.parametrize("order", [SHUFFLED_ORDER, range(7, -1, -1)], ids=["shuffled", "reversed"])
def test_frames_are_sorted(write_series, tmp_path, order):
    slices = create_t2()
    write_series([slices[index] for index in order])
    assert_clean(tmp_path)


def test_each_slice_refers_to_its_frame(tmp_path):
    slices = create_t2()
    image = create_enhanced_image([slices[index] for index in SHUFFLED_ORDER])
    (path,) = write_instances([image], tmp_path)
    expected = tuple(DicomFrame(path, index) for index in np.argsort(SHUFFLED_ORDER))
    assert read_t2(path).dicom_frames == expected


def test_enhanced_series_in_several_instances_is_joined(tmp_path):
    slices = create_t2()
    parts = slices[5:], slices[:1], slices[1:5]
    write_instances(list(map(create_enhanced_image, parts)), tmp_path)
    assert_clean(tmp_path)


def test_long_echo_is_read(write_series, tmp_path):
    write_series(create_t2(OTHER, EchoTime=60) + create_t2(EchoTime=110))
    assert_clean(tmp_path)


def test_last_echo_is_read_if_the_echo_time_was_removed(tmp_path):
    write_instances(create_t2(OTHER, EchoNumbers=1) + create_t2(EchoNumbers=2), tmp_path)
    assert_clean(tmp_path)


@pytest.mark.parametrize("component", ["P", "PHASE", "R", "I"])
def test_magnitude_is_read(write_series, tmp_path, component):
    write_series(create_t2(OTHER, ImageType=["ORIGINAL", "PRIMARY", component]) + create_t2())
    assert_clean(tmp_path)


def test_magnitude_is_told_by_the_private_element_of_ge(tmp_path):
    phase, magnitude = create_t2(OTHER), create_t2()
    for code, slices in enumerate([magnitude, phase]):
        for dataset in slices:
            dataset.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", code)
    write_instances(phase + magnitude, tmp_path)
    assert_clean(tmp_path)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
        {"ImageType": ["DERIVED", "SECONDARY", "LOCALIZER"]},
        {"ImageType": ["DERIVED", "SECONDARY", "PROJECTION IMAGE"]},
    ],
)
def test_localizer_in_the_series_is_left_out(write_series, tmp_path, attributes):
    write_series(create_t2(OTHER, **attributes)[:1] + create_t2())
    assert_clean(tmp_path)


def test_short_echo_does_not_replace_an_incomplete_long_one(write_series, tmp_path):
    long_echo = create_t2(EchoTime=110)
    write_series(create_t2(OTHER, EchoTime=60) + long_echo[:3] + long_echo[4:])
    with pytest.raises(InputError, match="missing or uneven"):
        read_t2(tmp_path)


def test_interleaved_series_with_a_gap_is_not_halved(tmp_path):
    slices = create_t2()
    for index, dataset in enumerate(slices):
        dataset.AcquisitionNumber, dataset.EchoTime = 1 + index % 2, 100 + index % 2
    write_instances(slices[:3] + slices[4:], tmp_path)
    with pytest.raises(InputError, match="missing or uneven"):
        read_t2(tmp_path)


def test_time_point_is_selected_by_one_of_its_files(tmp_path):
    paths = write_instances(
        create_t2(AcquisitionNumber=1) + create_t2(OTHER, AcquisitionNumber=2), tmp_path
    )
    with pytest.raises(InputError, match="several scans that may be t2"):
        read_t2(tmp_path)
    np.testing.assert_array_equal(read_t2(paths[-1]).volume.array, OTHER.array)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_zero_slice_spacing_is_ignored(tmp_path, is_compressed):
    slices = create_t2(SpacingBetweenSlices=0)
    for dataset in slices if is_compressed else ():
        dataset.compress(pydicom.uid.RLELossless)
    write_instances(slices, tmp_path)
    assert_clean(tmp_path)


def test_each_compressed_frame_has_its_own_slope(tmp_path):
    slices = create_t2(RescaleSlope=1, RescaleIntercept=0)
    slices[0].RescaleSlope, slices[0].PixelData = 0.5, (2 * VOLUME.array[0]).tobytes()
    image = create_enhanced_image(slices)
    image.compress(pydicom.uid.RLELossless)
    write_instances([image], tmp_path)
    assert_clean(tmp_path)


def test_acquisition_is_read(write_series):
    attributes = {"EchoTime": 104, "RepetitionTime": 4000, "ScanningSequence": ["SE", "IR"]}
    attributes |= {"InversionTime": 2500, "ContrastBolusAgent": "Dotarem", "SeriesNumber": 4}
    path = write_series(create_t2(**attributes, BodyPartExamined="PELVIS"))[0]
    image_type = ("ORIGINAL", "PRIMARY", "M")
    expected = Acquisition(
        "MR", "PELVIS", True, 104, 2500, 4000, ("SE", "IR"), image_type, "t2_tse_tra", 4
    )
    assert read_t2(path).acquisition == read_acquisition(path) == expected
