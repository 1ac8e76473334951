import json
import shutil

import numpy as np
import pytest

from mpunet import InputError
from mpunet.imaging.volume import Volume
from mpunet_training.data.cache import open_prepared_dataset
from support import toy_data


@pytest.fixture
def validation_root(dataset_root, tmp_path):
    """Two cases, without a description, beside a main data set of six."""
    toy_data.write_plain_dataset(dataset_root, name_format="train{}")
    toy_data.write_plain_dataset(tmp_path / "validation", count=2, size=28)
    (tmp_path / "validation/dataset.toml").unlink()
    return tmp_path / "validation"


def get_case_names(cases):
    return [case.source.name for case in cases]


def test_validation_cases_become_fold_0(dataset_root, validation_root, tmp_path, run_cli):
    output = tmp_path / "prepared"
    assert run_cli("prepare", dataset_root, "--validation", validation_root, "-o", output) == 0
    training_cases, validation_cases = open_prepared_dataset(output).split_cases(0)
    assert get_case_names(validation_cases) == ["case0", "case1"]
    assert len(training_cases) == 6 and {case.fold for case in training_cases} == {1, 2, 3, 4}


def test_validation_cases_do_not_change_the_plan(validation_root, prepare_toy_dataset):
    shutil.rmtree(validation_root)
    toy_data.write_plain_dataset(validation_root, count=7, size=28)
    plain, validated = (
        prepare_toy_dataset(validation_root=root).manifest for root in (None, validation_root)
    )
    assert (validated.description, validated.typical_shape) == (plain.description, (20, 20, 20))


def test_validation_layout_may_number_its_labels_differently(validation_root, prepare_toy_dataset):
    shutil.rmtree(validation_root)
    toy_data.write_decathlon_dataset(
        validation_root, labels={"Shell": 2, "Kernel <b>": 1}, count=1, size=22
    )
    expected = toy_data.generate_case(0, 22)[1].array
    swapped = Volume((3 - expected) % 3, toy_data.INDEX_TO_LPS)
    toy_data.write_volume(swapped, validation_root / "labelsTr/case0.nii.gz")
    dataset = prepare_toy_dataset(validation_root=validation_root)
    (case,) = dataset.get_fold_cases(0)
    np.testing.assert_array_equal(dataset.load_array(case, "labels"), expected)


def test_evaluate_scores_the_validation_cases_as_fold_0(
    toy_run, validation_root, prepare_toy_dataset, tmp_path, run_cli, read_csv_rows
):
    directory = prepare_toy_dataset(validation_root=validation_root).directory
    assert run_cli("evaluate", toy_run / "model", directory, "--fold", 0, "-o", tmp_path) == 0
    assert {row["case"] for row in read_csv_rows(tmp_path / "scores.csv")} == {"case0", "case1"}


def test_case_name_in_both_is_rejected(validation_root, prepare_toy_dataset):
    (validation_root / "case1").rename(validation_root / "train3")
    with pytest.raises(InputError, match="Case train3 is in both"):
        prepare_toy_dataset(validation_root=validation_root)


@pytest.mark.parametrize("declared_in", ["data", "validation"])
def test_patient_in_both_is_rejected(validation_root, prepare_toy_dataset, tmp_path, declared_in):
    with (tmp_path / declared_in / "dataset.toml").open("a") as file:
        file.write(f"same_patient = {json.dumps([['train2', 'case1']])}\n")
    with pytest.raises(InputError, match=r"train2 and the --validation case case1 are the same"):
        prepare_toy_dataset(validation_root=validation_root)


def test_brats_patient_in_both_is_rejected(dataset_root, validation_root, prepare_toy_dataset):
    (dataset_root / "train0").rename(dataset_root / "BraTS-GLI-00007-000")
    (validation_root / "case0").rename(validation_root / "BraTS-GLI-00007-001")
    with pytest.raises(InputError, match="BraTS-GLI-00007-001 are the same patient"):
        prepare_toy_dataset(validation_root=validation_root)


def test_scan_in_both_is_rejected(dataset_root, validation_root, prepare_toy_dataset):
    shutil.copytree(dataset_root / "train4", validation_root / "renamed")
    with pytest.raises(InputError, match="train4 and the --validation case renamed are the same"):
        prepare_toy_dataset(validation_root=validation_root)


def test_other_labels_are_rejected(validation_root, prepare_toy_dataset):
    (validation_root / "dataset.toml").write_text('labels = [{ name = "Cyst", value = 1 }]')
    with pytest.raises(InputError, match="has the labels 1 Cyst, but"):
        prepare_toy_dataset(validation_root=validation_root)


def test_missing_sequence_is_rejected(validation_root, prepare_toy_dataset):
    for path in validation_root.glob("*/beta.nii.gz"):
        path.unlink()
    with pytest.raises(InputError, match="Case case0 has no BETA"):
        prepare_toy_dataset(validation_root=validation_root)
