"""The encodings of a DICOM file, and damage to it."""

import contextlib
import io

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from mpunet import InputError
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.headers import read_file_header
from mpunet.io.dicom.series import find_series
from support.dicom_files import create_enhanced_image, create_item, create_slices, write_instances

VOLUME = Volume(
    np.random.default_rng(0).integers(0, 999, (4, 6, 8), np.int16), np.eye(4)[:, [2, 1, 0, 3]]
)


@pytest.fixture
def slices():
    """With nested sequences of undefined length, and a header larger than the first read."""
    datasets = create_slices(VOLUME, "t2")
    for dataset in datasets:
        inner = create_item(SeriesInstanceUID="9.9", Rows=1)
        outer = create_item(ReferencedSeriesSequence=[inner])
        dataset.ReferencedImageSequence = [outer]
        dataset["ReferencedImageSequence"].is_undefined_length = True
        outer["ReferencedSeriesSequence"].is_undefined_length = True
        outer.is_undefined_length_sequence_item = inner.is_undefined_length_sequence_item = True
        dataset.private_block(0x19, "VENDOR", create=True).add_new(1, "OB", bytes(70_000))
    return datasets


def read_array(paths):
    (series,) = find_series(paths)
    return series.read_scan().volume.array


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian],
)
def test_transfer_syntax_is_read(slices, tmp_path, syntax):
    for dataset, plane in zip(slices, VOLUME.array, strict=True):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.is_little_endian = syntax.is_little_endian
        dataset.is_implicit_VR = syntax.is_implicit_VR
        dataset.PixelData = plane.astype("<i2" if syntax.is_little_endian else ">i2").tobytes()
    np.testing.assert_array_equal(read_array(write_instances(slices, tmp_path)), VOLUME.array)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_lossless_jpeg_is_read(tmp_path, compressor):
    array = np.random.default_rng(0).integers(0, 999, (4, 64, 64), np.int16)
    slices = create_slices(Volume(array, VOLUME.index_to_lps), "t2", RescaleSlope=2)
    for dataset, plane in zip(slices, array, strict=True):
        sitk.WriteImage(
            sitk.GetImageFromArray(plane), tmp_path / "a.dcm", True, -1, compressor=compressor
        )
        encoded = pydicom.dcmread(tmp_path / "a.dcm")
        assert encoded.file_meta.TransferSyntaxUID.is_compressed
        dataset.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID
        dataset["PixelData"] = encoded["PixelData"]
    np.testing.assert_array_equal(read_array(write_instances(slices, tmp_path)), 2 * array)


@pytest.mark.parametrize("is_implicit", [True, False])
@pytest.mark.parametrize("has_preamble", [True, False])
def test_file_without_meta_information_is_read(slices, tmp_path, has_preamble, is_implicit):
    for index, dataset in enumerate(slices):
        dataset.preamble = bytes(128) if has_preamble else None
        dataset.file_meta, dataset.is_implicit_VR = pydicom.dataset.FileMetaDataset(), is_implicit
        dataset.save_as(tmp_path / str(index))
    np.testing.assert_array_equal(read_array(tmp_path.iterdir()), VOLUME.array)


def test_file_with_incomplete_meta_information_is_read(slices, tmp_path):
    for index, dataset in enumerate(slices):
        dataset.preamble = bytes(128)
        dataset.save_as(tmp_path / str(index))
    assert "MediaStorageSOPClassUID" not in pydicom.dcmread(tmp_path / "0").file_meta
    np.testing.assert_array_equal(read_array(tmp_path.iterdir()), VOLUME.array)


def test_text_is_decoded_by_its_character_set(tmp_path):
    slices = create_slices(VOLUME, "T2 横断", SpecificCharacterSet="GB18030", PatientName="王^小东")
    (series,) = find_series(write_instances(slices, tmp_path))
    assert (series.attributes.patient_name, series.acquisition.description) == (
        "王^小东",
        "T2 横断",
    )


def test_intact_copy_replaces_a_truncated_file(slices, tmp_path):
    paths = write_instances([slices[0], *slices], tmp_path)
    paths[0].write_bytes(paths[0].read_bytes()[:-10])
    np.testing.assert_array_equal(read_array(paths), VOLUME.array)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_every_truncation_is_detected(tmp_path, is_compressed):
    image = create_enhanced_image(create_slices(VOLUME, "t2"))
    if is_compressed:
        image.compress(uid.RLELossless)
    (path,) = write_instances([image], tmp_path)
    content = path.read_bytes()
    for length in range(132, len(content), 3):
        path.write_bytes(content[:length])
        assert read_file_header(str(path)).is_damaged, length


@pytest.mark.filterwarnings("ignore:::pydicom")
def test_corrupt_bytes_raise_only_input_errors(tmp_path):
    buffer, rng = io.BytesIO(), np.random.default_rng(0)
    pydicom.dcmwrite(buffer, create_enhanced_image(create_slices(VOLUME, "t2")), False)
    read_count = 0
    for _ in range(300):
        content = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        content[rng.integers(132, len(content), 2)] = rng.integers(0, 256, 2)
        (tmp_path / "image").write_bytes(content.tobytes())
        for series in find_series([tmp_path / "image"]):
            with contextlib.suppress(InputError):
                read_count += series.read_scan().volume.array.ndim == 3
    assert 0 < read_count < 300
