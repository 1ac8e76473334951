import numpy as np
import pytest
from scipy import ndimage

from mpunet.anatomy.brain import extraction
from mpunet.imaging.phantom import generate_head_phantom
from mpunet.imaging.resampling import resample_isotropic, resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from support.studies import align_volumes


@pytest.fixture(scope="module", params=["t1", "t1ce", "t2", "flair"])
def head(request, data_directory):
    path = data_directory / f"heads/TCGA-FG-6692/{request.param}.nii.gz"
    return resample_isotropic(read_volume(path).to_canonical(), 2)


def test_outline_agrees_with_the_network(brain_volumes):
    volume = brain_volumes["t1ce"].to_canonical()
    outline = extraction.trace_stripped_brain(volume).binary
    predicted = extraction.predict_brain_mask(resample_isotropic(volume, 2))
    expected = resample_volume(predicted.probability, outline.grid) > 0.5
    assert 2 * np.sum(expected & outline.array) / (expected.sum() + outline.array.sum()) > 0.95


def test_stripped_study_is_checked_without_the_network(brain_volumes, monkeypatch):
    monkeypatch.delattr(extraction, "_load_predictor")
    assert list(align_volumes(brain_volumes, "brain").volumes) == ["t1", "t1ce", "t2", "flair"]


@pytest.mark.parametrize("max_ml", [1200, 1450, 1740, np.inf])
def test_part_of_a_real_head_with_a_zero_background_has_no_outline(head, max_ml):
    is_tissue = head.array > 0.25 * head.array[head.array > head.array.mean()].mean()
    mask = np.array([ndimage.binary_fill_holes(s) for s in ndimage.maximum_filter(is_tissue, 3)])
    ml_above = np.cumsum(mask.sum((1, 2))[::-1])[::-1] * head.grid.voxel_ml
    array = (head.array + 1) * mask * (ml_above < max_ml)[:, None, None]
    assert extraction.trace_stripped_brain(Volume(array, head.index_to_lps)) is None


def test_generated_head_with_a_skull_has_no_outline():
    assert extraction.trace_stripped_brain(generate_head_phantom(skull=True)[0]["t1ce"]) is None


@pytest.mark.parametrize(("shell_intensity", "has_outline"), [(100, True), (10, False)])
def test_dark_shell_counts_as_bone(shell_intensity, has_outline):
    radius_mm = 2 * np.linalg.norm(np.indices((72, 72, 72)) - 35.5, axis=0)
    array = np.select([radius_mm < 57, radius_mm < 63, radius_mm < 69], [100, shell_intensity, 150])
    volume = Volume(array.astype(np.float32), np.diag([2.0, 2, 2, 1]))
    assert (extraction.trace_stripped_brain(volume) is not None) == has_outline
