import numpy as np
import pytest

from mpunet import InputError
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet_training.auxiliary import tumor_free_cases
from mpunet_training.auxiliary.tumor_free_cases import join_hemispheres, write_tumor_free_cases
from support import toy_data

SHAPE = (12, 20, 40)
BRAIN_BOX = np.s_[1:-1, 2:-2, 2:-2]
LEFT, RIGHT, NEAR_MIDLINE = slice(24, 30), slice(8, 16), slice(23, 30)


@pytest.fixture(autouse=True)
def small_atlas(monkeypatch):
    monkeypatch.setattr(tumor_free_cases, "ATLAS_SHAPE", SHAPE)


def generate_brain(seed, gain=1, shape=SHAPE):
    brain = np.zeros(shape, np.float32)
    brain[BRAIN_BOX] = gain * np.random.default_rng(seed).uniform(90, 110, brain[BRAIN_BOX].shape)
    return brain


def write_cases(root, tumor_columns):
    for index, columns in enumerate(tumor_columns):
        labels = np.zeros(SHAPE, np.uint8)
        labels[4:8, 6:12, columns] = 1
        for key, array in {"t2": generate_brain(index) + 500.0 * labels, "seg": labels}.items():
            volume = Volume(array, toy_data.INDEX_TO_LPS)
            toy_data.write_volume(volume, root / f"case{index}/{key}.nii.gz")


def read_output(directory, key):
    return [read_volume(path).array for path in sorted(directory.glob(f"*/*_{key}.nii.gz"))]


@pytest.fixture
def output_directory(dataset_root, tmp_path):
    write_cases(dataset_root, [LEFT, RIGHT, RIGHT, LEFT, LEFT])
    assert write_tumor_free_cases(dataset_root, tmp_path / "output", None) == 2
    return tmp_path / "output"


def test_output_contains_no_tumor(output_directory):
    assert [scan.max() < 3400 for scan in read_output(output_directory, "t2")] == [True, True]
    assert [labels.any() for labels in read_output(output_directory, "seg")] == [False, False]


def test_hemispheres_come_from_different_cases(output_directory):
    for scan in read_output(output_directory, "t2"):
        brain = scan[BRAIN_BOX]
        assert abs(np.corrcoef(brain.ravel(), brain[..., ::-1].ravel())[0, 1]) < 0.15


def test_count_selects_the_first_cases(dataset_root, output_directory, tmp_path):
    assert write_tumor_free_cases(dataset_root, tmp_path / "one", 1) == 1
    expected = read_output(output_directory, "t2")[:1]
    np.testing.assert_array_equal(read_output(tmp_path / "one", "t2"), expected)


def test_output_can_be_prepared(output_directory, tmp_path, run_cli):
    (output_directory / "dataset.toml").write_text('labels = [{ name = "Tumour", value = 1 }]')
    recipe = toy_data.write_recipe(tmp_path)
    assert run_cli("prepare", output_directory, "--recipe", recipe, "-o", tmp_path / "arrays") == 0


def test_halves_are_brought_to_one_intensity_scale():
    scans = [generate_brain(seed, gain, (60, 60, 40)) for seed, gain in enumerate([1, 30])]
    brain = join_hemispheres(*scans)[BRAIN_BOX]
    for half in (brain[..., :14], brain[..., -14:]):
        assert np.percentile(half, [25, 50, 75]) == pytest.approx([2900, 3000, 3100], abs=20)


def test_background_stays_zero():
    joined = join_hemispheres(generate_brain(0), generate_brain(1))
    np.testing.assert_array_equal(joined != 0, generate_brain(0) != 0)


@pytest.mark.parametrize("columns", [NEAR_MIDLINE, slice(8, 17), slice(8, 30), slice(0)])
def test_case_without_a_usable_hemisphere_is_skipped(dataset_root, tmp_path, columns):
    write_cases(dataset_root, [LEFT, columns])
    with pytest.raises(InputError, match="only one hemisphere, got 1"):
        write_tumor_free_cases(dataset_root, tmp_path / "output", None)
