import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.itk import to_itk_image
from mpunet.utils.c_runtime import use_utf8_file_names


@pytest.fixture
def decathlon_images(phantom):
    return [to_itk_image(phantom[0][key]) for key in ("flair", "t1", "t1ce", "t2")]


@pytest.mark.parametrize(
    ("stack_images", "name"), [(sitk.JoinSeries, "four.nii"), (sitk.Compose, "vector.nrrd")]
)
def test_4d_file_is_split_in_decathlon_order(
    brain_segmenter, decathlon_images, phantom_result, tmp_path, stack_images, name
):
    with use_utf8_file_names():
        sitk.WriteImage(stack_images(decathlon_images), tmp_path / name)
    result = brain_segmenter.segment(tmp_path / name)
    np.testing.assert_array_equal(result.array, phantom_result.array)


def test_4d_file_is_rejected_as_one_sequence(brain_segmenter, decathlon_images, tmp_path):
    with use_utf8_file_names():
        sitk.WriteImage(sitk.JoinSeries(decathlon_images), tmp_path / "four.nii")
    with pytest.raises(InputError, match="contains 4 volumes"):
        brain_segmenter.segment(t2=tmp_path / "four.nii", flair=tmp_path / "four.nii")


def test_mixed_dicom_directory_gives_the_same_labels_as_nifti(
    brain_segmenter, phantom_dicom_directory, phantom_result
):
    result = brain_segmenter.segment(phantom_dicom_directory)
    np.testing.assert_array_equal(result.array, phantom_result.array)
