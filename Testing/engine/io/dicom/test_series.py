import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.itk import get_itk_grid
from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.series import find_series
from support.studies import write_dicom_series

TILTED = Volume(
    np.random.default_rng(0).integers(0, 999, (8, 60, 70), np.int16),
    np.array([[0, 0, 0.7, 1], [0.9, 0.5, 0, 2], [3, 0, 0, 3], [0, 0, 0, 1]]),
)


@pytest.fixture
def directory(tmp_path):
    write_dicom_series(TILTED, tmp_path / "slices", "t2")
    return tmp_path / "slices"


@pytest.fixture
def middle_slice(directory):
    (path,) = directory.glob("*111")
    return path


def read_only_series(directory):
    (series,) = find_series(directory.iterdir())
    return series.read_scan().volume


def compress_slices(directory):
    for path in directory.iterdir():
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)


def create_sequence(**attributes):
    item = pydicom.Dataset()
    item.update(attributes)
    return [item]


def test_tilted_stack_keeps_its_voxels_and_shear(directory):
    volume = read_only_series(directory)
    np.testing.assert_array_equal(volume.array, TILTED.array)
    np.testing.assert_allclose(volume.index_to_lps, TILTED.index_to_lps, atol=1e-4)


def test_non_dicom_file_is_ignored(directory):
    (directory / "README").write_text("not DICOM")
    np.testing.assert_array_equal(read_only_series(directory).array, TILTED.array)


def test_duplicate_slice_counts_once(directory):
    shutil.copy(min(directory.iterdir()), directory / "a copy")
    np.testing.assert_array_equal(read_only_series(directory).array, TILTED.array)


def test_enhanced_image_with_descending_frames_is_not_mirrored(directory, tmp_path):
    slices = [pydicom.dcmread(path) for path in sorted(directory.iterdir())]
    slices.sort(key=lambda dataset: -dataset.ImagePositionPatient[2])
    image = slices[0]
    image.SOPClassUID = image.file_meta.MediaStorageSOPClassUID = pydicom.uid.EnhancedMRImageStorage
    image.NumberOfFrames, image.PixelData = len(slices), b"".join(s.PixelData for s in slices)
    positions = [create_sequence(ImagePositionPatient=s.ImagePositionPatient) for s in slices]
    image.PerFrameFunctionalGroupsSequence = [
        create_sequence(PlanePositionSequence=position)[0] for position in positions
    ]
    image.SharedFunctionalGroupsSequence = create_sequence(
        PlaneOrientationSequence=create_sequence(
            ImageOrientationPatient=image.ImageOrientationPatient
        ),
        PixelMeasuresSequence=create_sequence(PixelSpacing=image.PixelSpacing),
    )
    del image.ImagePositionPatient, image.ImageOrientationPatient, image.PixelSpacing
    (tmp_path / "enhanced").mkdir()
    image.save_as(tmp_path / "enhanced/image")
    resampled = resample_volume(read_only_series(tmp_path / "enhanced"), TILTED.grid)
    np.testing.assert_allclose(resampled, TILTED.array, atol=0.1)


def test_compressed_series_is_read(directory):
    compress_slices(directory)
    np.testing.assert_array_equal(read_only_series(directory).array, TILTED.array)


def test_truncated_compressed_slice_is_rejected(directory, middle_slice):
    compress_slices(directory)
    middle_slice.write_bytes(middle_slice.read_bytes()[:-900])
    with pytest.raises(InputError, match="damaged"):
        read_only_series(directory)


def test_missing_slice_is_rejected(directory, middle_slice):
    middle_slice.unlink()
    with pytest.raises(InputError, match="missing or uneven"):
        read_only_series(directory)


@pytest.mark.parametrize("kept_fraction", [0.9, 0.05])
def test_truncated_slice_is_rejected(directory, middle_slice, kept_fraction):
    content = middle_slice.read_bytes()
    middle_slice.write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(InputError, match="truncated"):
        read_only_series(directory)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"Modality": "CT"}, "Modality=CT"), ({"ImagePositionPatient": [0, 0, 0]}, "at one position")],
)
def test_series_that_is_no_mr_volume_is_rejected(tmp_path, attributes, message):
    write_dicom_series(TILTED, tmp_path, "t2", **attributes)
    with pytest.raises(InputError, match=message):
        read_only_series(tmp_path)


def test_real_series_matches_simpleitk(data_directory):
    directory = data_directory / "dicom/ProstateX-0000/t2"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    volume = read_only_series(directory)
    np.testing.assert_array_equal(volume.array, sitk.GetArrayFromImage(image))
    np.testing.assert_allclose(volume.index_to_lps, get_itk_grid(image).index_to_lps, atol=1e-3)
