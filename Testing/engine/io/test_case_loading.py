import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import OverridableInputError
from mpunet.analysis.measurements import compute_centroid
from mpunet.io.case_loading import align_labelled_case, load_labelled_case
from mpunet.io.nifti import write_nifti
from support.reports import create_case
from support.studies import map_voxels, translate_volume


def test_labels_on_another_sequence_keep_their_position(phantom):
    volumes, labels = phantom
    shift = (7.0, -5.0, 3.0)
    moved = {"flair": translate_volume(volumes["flair"], shift), "t1ce": volumes["t1ce"]}
    case = align_labelled_case(create_case("brain", moved, translate_volume(labels, shift)))
    assert case.reference == "flair"
    assert np.allclose(case.transforms["flair"], np.eye(4))
    expected = compute_centroid(map_voxels(moved["flair"], lambda array: array != 0))
    t1ce = map_voxels(case.get_aligned_volume("t1ce"), lambda array: array != 0)
    assert compute_centroid(t1ce) == pytest.approx(expected, abs=1)
    assert compute_centroid(case.brain_mask) == pytest.approx(expected, abs=2)


def test_labels_that_the_scan_cuts_off_are_refused_unless_overridden(phantom):
    volumes, labels = phantom
    box = (slice(0, 70), *(slice(0, size) for size in labels.array.shape[1:]))
    cropped = {key: volumes[key].crop_to_box(box) for key in ("t1ce", "flair")}
    case = create_case("brain", cropped, labels.crop_to_box(box))
    with pytest.raises(OverridableInputError, match="segmentation is cut off at the superior edge"):
        align_labelled_case(case)
    warnings = align_labelled_case(case, override_checks=True).warnings
    assert "structure_cut_off" in [warning.code for warning in warnings]


def test_origin_follows_the_content_of_the_file(phantom_result, tmp_path):
    def load_origin(path):
        return load_labelled_case(
            phantom_result.model, phantom_result.study, path, align=False
        ).origin

    saved_path, foreign_path = tmp_path / "saved.seg.nrrd", tmp_path / "foreign.nii.gz"
    phantom_result.save(saved_path)
    write_nifti(phantom_result.labels, foreign_path)
    assert (load_origin(saved_path), load_origin(foreign_path)) == ("automatic", "unknown")

    image = sitk.ReadImage(saved_path)
    image[np.argwhere(phantom_result.array == 2)[0, ::-1].tolist()] = 3
    sitk.WriteImage(image, saved_path)
    assert load_origin(saved_path) == "edited"
