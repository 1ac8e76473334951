"""The value 4 is enhancing tumour until BraTS 2021, and the resection cavity in BraTS 2024."""

import numpy as np
import pytest

from mpunet import InputError
from mpunet.imaging.volume import Volume
from mpunet.models.registry import find_model
from mpunet_training.data.dataset import open_dataset
from mpunet_training.data.label_files import read_ground_truth
from support import toy_data

SUFFIXES_2021 = "_t1 _t1ce _t2 _flair _seg"
SUFFIXES_2024 = "-t1n -t1c -t2w -t2f -seg"


def write_case(root, name, suffixes, values):
    """Every scan is the label map too: the labels are refused before the scans are checked."""
    volume = Volume(np.resize(np.uint8([0, *values]), (8, 8, 8)), toy_data.INDEX_TO_LPS)
    for suffix in suffixes.split():
        toy_data.write_volume(volume, root / name / f"{name}{suffix}.nii.gz")


def read_label_values(root, description, model=None):
    """Return each case's first five voxels, in the model's values."""
    cases = open_dataset(root, description, model).cases
    return [read_ground_truth(case).array.ravel()[:5].tolist() for case in cases]


def test_prepare_refuses_the_resection_cavity(dataset_root, tmp_path, run_cli, capsys):
    for index in range(5):
        write_case(dataset_root, f"BraTS-GLI-0000{index}-100", SUFFIXES_2024, [1, 2, 3, 4])
    assert run_cli("prepare", dataset_root, "--description", "brain", "-o", tmp_path / "out") == 2
    assert capsys.readouterr().err.count("4 is the resection cavity") == 5


@pytest.mark.parametrize("description", ["brain", None])
@pytest.mark.parametrize(
    ("name", "suffixes", "values"),
    [
        ("BraTS-GLI-00005-100", SUFFIXES_2024, [2, 4]),
        ("BraTS-GLI-00005-100", SUFFIXES_2021, [2, 4]),
        ("patient5", SUFFIXES_2021, [2, 3, 4]),
    ],
)
def test_cavity_is_never_enhancing_tumour(dataset_root, description, name, suffixes, values):
    write_case(dataset_root, name, suffixes, values)
    with pytest.raises(InputError, match="contains the value 4"):
        read_label_values(dataset_root, description, find_model("brain").config)


def test_cases_of_several_years_each_keep_their_convention(dataset_root):
    write_case(dataset_root, "BraTS-SSA-00001-000", SUFFIXES_2024, [1, 2, 3, 3])
    write_case(dataset_root, "BraTS2021_00001", SUFFIXES_2021, [1, 2, 4, 4])
    write_case(dataset_root, "BraTS20_Training_369", SUFFIXES_2021, [1, 2, 3, 3])
    assert read_label_values(dataset_root, "brain") == [[0, 1, 2, 3, 3]] * 3


def test_ignored_value_becomes_background(dataset_root):
    write_case(dataset_root, "BraTS-GLI-00005-100", SUFFIXES_2024, [1, 2, 3, 4])
    (dataset_root / "dataset.toml").write_text("ignored_values = [4]")
    assert read_label_values(dataset_root, None) == [[0, 1, 2, 3, 0]]
