import pytest

from mpunet import InputError
from mpunet.models.registry import find_model
from mpunet_training.data.dataset import open_dataset
from mpunet_training.data.layouts.records import CaseSelection
from support import toy_data


@pytest.fixture
def decathlon_glioma(dataset_root):
    labels = {"edema": 1, "non-enhancing tumor": 2, "enhancing tumour": 3}
    toy_data.write_decathlon_dataset(dataset_root, ["FLAIR", "T1w", "t1gd", "T2w"], labels)
    return open_dataset(dataset_root, None, None)


def test_nnunet_regions_become_nested_outputs(dataset_root):
    toy_data.write_nnunet_dataset(dataset_root, {"ball": [1, 2], "kernel": 2})
    task = open_dataset(dataset_root, None, None).task
    assert [(r.name, r.values) for r in task.regions] == [("ball", (1, 2)), ("kernel", (2,))]
    assert [label.name for label in task.labels] == ["ball without kernel", "kernel"]


def test_decathlon_labels_are_matched_by_name(decathlon_glioma):
    assert decathlon_glioma.cases[0].mapping.values == {"1": 2, "2": 1, "3": 3}


def test_decathlon_channels_are_matched_by_name(decathlon_glioma):
    channels = {key: file.channel for key, file in decathlon_glioma.cases[0].scans.items()}
    assert channels == {"t1": 1, "t1ce": 2, "t2": 3, "flair": 0}


def test_decathlon_glioma_gets_the_shipped_regions(decathlon_glioma):
    assert len(decathlon_glioma.task.regions) == 3


@pytest.mark.parametrize(
    ("name", "suffixes", "enhancing_value"),
    [
        ("HGG/Brats18_X_1", "_t1 _t1ce _t2 _flair _seg", "4"),
        ("BraTS-GLI-00001-000", "-t1n -t1c -t2w -t2f -seg", "3"),
    ],
)
def test_brats_label_values_follow_the_file_names(dataset_root, name, suffixes, enhancing_value):
    directory = dataset_root / name
    directory.mkdir(parents=True)
    for suffix in suffixes.split():
        (directory / f"{directory.name}{suffix}.nii.gz").touch()
    (case,) = open_dataset(dataset_root, None, None).cases
    assert case.mapping.values == {"1": 1, "2": 2, enhancing_value: 3}


def test_undeclared_labels_are_rejected(dataset_root):
    toy_data.write_plain_dataset(dataset_root)
    (dataset_root / "dataset.toml").unlink()
    with pytest.raises(InputError, match="what its label values mean"):
        open_dataset(dataset_root, None, None)


def test_decathlon_label_without_a_name_is_rejected(dataset_root):
    toy_data.write_decathlon_dataset(dataset_root, labels={None: 1}, count=1)
    with pytest.raises(InputError, match="every label needs a name"):
        open_dataset(dataset_root, None, None)


def test_4d_files_take_their_labels_from_a_directory(toy_run, dataset_root):
    toy_data.write_decathlon_dataset(dataset_root, count=1)
    config, selection = (
        find_model(toy_run / "model").config,
        CaseSelection(dataset_root / "labelsTr"),
    )
    (case,) = open_dataset(dataset_root / "imagesTr", None, config, selection).cases
    assert [file.channel for file in case.scans.values()] == [0, 1, 2]
    assert case.labels == str(dataset_root.resolve() / "labelsTr/case0.nii.gz")
