import numpy as np
import pytest

from mpunet.imaging.volume import Grid
from mpunet.models.config import LowConfidenceFilter, Postprocessing
from mpunet.models.registry import find_model
from mpunet.transforms.postprocessing import postprocess_probabilities, resample_probabilities
from mpunet.transforms.uncertainty import check_region_certainty

GRID = Grid((40, 40, 40), np.eye(4))
SETTINGS = Postprocessing(0.1, faint=LowConfidenceFilter(0.7, 1.0, 0.5))
LARGE, SMALL, TINY, INNER = (np.s_[a:b, a:b, a:b] for a, b in [(2, 14), (20, 26), (35, 37), (4, 9)])


@pytest.fixture
def probabilities():
    """Whole tumour, core and enhancing tumour."""
    return np.zeros((3, *GRID.shape), np.float32)


def run_postprocessing(probabilities):
    task = find_model("brain").config.task
    resampled, grid = resample_probabilities(probabilities, GRID, GRID, task)
    return postprocess_probabilities(resampled, grid, task, SETTINGS)


def count_label_voxels(probabilities):
    """Return the voxel counts of necrosis, oedema and enhancing tumour."""
    labels = run_postprocessing(probabilities).labels
    return np.bincount(labels.array.ravel(), minlength=4)[1:].tolist()


def get_warnings(probabilities):
    return check_region_certainty(run_postprocessing(probabilities).certainty, 0.8)


def test_small_component_is_removed(probabilities):
    probabilities[0, *LARGE] = probabilities[0, *TINY] = 1
    assert count_label_voxels(probabilities) == [0, 12**3, 0]


def test_second_lesion_is_kept(probabilities):
    probabilities[0, *LARGE] = probabilities[:2, *SMALL] = 1
    assert count_label_voxels(probabilities) == [6**3, 12**3, 0]


def test_inner_region_outside_the_enclosing_one_is_ignored(probabilities):
    probabilities[0, *LARGE] = probabilities[2, *LARGE] = 1
    assert count_label_voxels(probabilities) == [0, 12**3, 0]


def test_low_confidence_component_is_kept_only_if_large(probabilities):
    probabilities[0, *LARGE] = probabilities[0, *SMALL] = 0.6
    assert count_label_voxels(probabilities) == [0, 12**3, 0]


def test_removed_second_lesion_is_reported_with_its_position(probabilities):
    probabilities[0, *LARGE], probabilities[0, 20:29, 22:31, 24:33] = 1, 0.68
    probabilities[0, *TINY] = 1  # too small to report
    (warning,) = run_postprocessing(probabilities).warnings
    expected = {"volume_ml": 0.729, "probability": 0.68, "centre_lps": [24, 26, 28]}
    assert warning.values == {key: pytest.approx(value) for key, value in expected.items()}
    assert "0.7 mL" in warning.message
    assert "RAS (-24, -26, 28)" in warning.message


def test_only_component_is_removed_for_low_confidence(probabilities):
    probabilities[0, *SMALL] = 0.6
    assert count_label_voxels(probabilities) == [0, 0, 0]


def test_removed_component_causes_a_warning_for_its_region(probabilities):
    probabilities[0, *SMALL] = 0.6
    (warning,) = get_warnings(probabilities)
    assert (warning.code, list(warning.values["certainty"])) == ("low_certainty", ["Whole tumour"])
    assert "Whole tumour" in warning.message
    assert "core" not in warning.message


def test_small_confident_innermost_region_is_kept_without_warning(probabilities):
    probabilities[:2, *LARGE], probabilities[2, *INNER] = 1, 0.9
    assert count_label_voxels(probabilities) == [12**3 - 5**3, 0, 5**3]
    assert get_warnings(probabilities) == []


def test_small_low_confidence_innermost_region_is_merged_with_warning(probabilities):
    probabilities[:2, *LARGE], probabilities[2, *INNER] = 1, 0.6
    assert count_label_voxels(probabilities) == [12**3, 0, 0]
    (warning,) = get_warnings(probabilities)
    assert "Enhancing tumour" in warning.message


def test_few_ambiguous_voxels_of_an_absent_region_cause_no_warning(probabilities):
    probabilities[0, *LARGE], probabilities[1:, *INNER] = 1, 0.3
    assert get_warnings(probabilities) == []


def test_large_ambiguous_absent_region_causes_a_warning(probabilities):
    probabilities[0, *LARGE], probabilities[1, *LARGE] = 1, 0.3
    (warning,) = get_warnings(probabilities)
    assert list(warning.values["certainty"]) == ["Tumour core"]
