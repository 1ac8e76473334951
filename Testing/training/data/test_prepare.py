import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from mpunet import InputError
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.volume import Volume
from mpunet.version import PIPELINE_VERSION
from mpunet_training.data.cache import open_prepared_dataset
from support import toy_data


def write_slicer_dataset(root, segment_names=toy_data.LABELS, keep_description=False):
    """Write cropped .seg.nrrd files, whose segments have the label values in reverse order."""
    toy_data.write_plain_dataset(root)
    if not keep_description:
        (root / "dataset.toml").unlink()
    for seed, path in enumerate(sorted(root.glob("*/seg.nii.gz"))):
        labels = toy_data.generate_case(seed)[1]
        reversed_labels = Volume((3 - labels.array) % 3, labels.index_to_lps)
        image = to_itk_image(reversed_labels.crop_to_box((slice(1, 19),) * 3))
        for index, name in enumerate(segment_names):
            for key, value in {"Name": name, "Layer": 0, "LabelValue": 2 - index}.items():
                image.SetMetaData(f"Segment{index}_{key}", str(value))
        sitk.WriteImage(image, path.with_name("Segmentation.seg.nrrd"))
        path.unlink()


@pytest.fixture
def prepared_cases(dataset_root, prepare_toy_dataset):
    toy_data.write_plain_dataset(dataset_root)
    return prepare_toy_dataset().manifest.cases


@pytest.mark.parametrize(
    "write_dataset",
    [
        toy_data.write_plain_dataset,
        toy_data.write_decathlon_dataset,
        toy_data.write_nnunet_dataset,
        write_slicer_dataset,
    ],
)
def test_every_layout_gives_the_same_arrays(dataset_root, prepare_toy_dataset, write_dataset):
    write_dataset(dataset_root)
    dataset = prepare_toy_dataset()
    task, case = dataset.manifest.description.task, dataset.manifest.cases[0]
    volumes, ground_truth = toy_data.generate_case(0)
    assert task.sequence_keys == list(toy_data.SEQUENCES)
    for label in task.labels:
        expected = ground_truth.array == toy_data.LABELS[label.name]
        np.testing.assert_array_equal(dataset.load_array(case, "labels") == label.value, expected)
    for channel, volume in zip(dataset.load_array(case, "channels"), volumes.values(), strict=True):
        assert np.corrcoef(channel.ravel(), volume.array.ravel())[0, 1] > 0.999


def test_every_invalid_case_is_reported(dataset_root, tmp_path, run_cli, capsys):
    toy_data.write_plain_dataset(dataset_root)
    volumes, labels = toy_data.generate_case(0)
    for name, volume in {
        "case1/seg": Volume(labels.array * 4, toy_data.INDEX_TO_LPS),
        "case2/beta": Volume(volumes["beta"].array * np.nan, toy_data.INDEX_TO_LPS),
        "case3/seg": labels.apply_transform(np.diag([-1.0, 1, 1, 1])),
    }.items():
        toy_data.write_volume(volume, dataset_root / f"{name}.nii.gz")
    (dataset_root / "case4/beta.nii.gz").write_text("not an image")
    assert run_cli("prepare", dataset_root, "-o", tmp_path / "out") == 2
    lines = capsys.readouterr().err.splitlines()
    for index, cause in enumerate(["value 4", "NaN", "outside the scans", "damaged"]):
        assert lines[index].startswith(f"Case case{index + 1}:") and cause in lines[index]
    assert not (tmp_path / "out/prepared.json").exists()


def test_unknown_segment_is_rejected(dataset_root, prepare_toy_dataset):
    write_slicer_dataset(dataset_root, ["shell", "Needle"], keep_description=True)
    with pytest.raises(InputError, match="segment 'Needle'"):
        prepare_toy_dataset()


def test_only_a_changed_case_is_rebuilt(dataset_root, prepared_cases, prepare_toy_dataset):
    toy_data.write_volume(toy_data.generate_case(9)[1], dataset_root / "case2/seg.nii.gz")
    pairs = zip(prepare_toy_dataset().manifest.cases, prepared_cases, strict=True)
    assert [new.source.name for new, old in pairs if new != old] == ["case2"]


def test_stale_arrays_are_removed(dataset_root, prepared_cases, prepare_toy_dataset):
    toy_data.write_volume(toy_data.generate_case(9)[1], dataset_root / "case2/seg.nii.gz")
    paths = list((prepare_toy_dataset().directory / "arrays").iterdir())
    assert len(paths) == 4 * len(prepared_cases)


def test_changed_label_mapping_rebuilds_all(dataset_root, prepared_cases, prepare_toy_dataset):
    description = 'labels = [{ name = "All", value = 1, source_values = [1, 2] }]'
    (dataset_root / "dataset.toml").write_text(description)
    dataset = prepare_toy_dataset()
    assert {dataset.load_array(case, "labels").max() for case in dataset.manifest.cases} == {1}


def test_new_pipeline_version_rebuilds_all(prepared_cases, prepare_toy_dataset, monkeypatch):
    monkeypatch.setattr("mpunet_training.data.cache.PIPELINE_VERSION", PIPELINE_VERSION + 1)
    new_keys = {case.key for case in prepare_toy_dataset().manifest.cases}
    assert new_keys.isdisjoint(case.key for case in prepared_cases)


def test_cache_keys_do_not_depend_on_class_names(prepared_cases, prepare_toy_dataset, monkeypatch):
    for name in ("mpunet.models.config.Preprocessing", "mpunet_training.data.cases.LabelledCase"):
        monkeypatch.setattr(f"{name}.__repr__", lambda _: "Renamed")
    assert prepare_toy_dataset().manifest.cases == prepared_cases


def test_manifest_of_another_release_asks_to_prepare_again(prepared_cases, tmp_path):
    path = tmp_path / "prepared/prepared.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"removed_key": None}))
    with pytest.raises(InputError, match="another release: run 'mpunet-train prepare' again"):
        open_prepared_dataset(path.parent)


def add_description_line(root, line):
    with (root / "dataset.toml").open("a") as file:
        file.write(f"{line}\n")


def test_mistyped_same_patient_name_is_rejected(dataset_root, prepare_toy_dataset):
    toy_data.write_plain_dataset(dataset_root)
    add_description_line(dataset_root, 'same_patient = [["case1", "case02"]]')
    with pytest.raises(InputError, match=r"'case02', which is no case \(the nearest is 'case"):
        prepare_toy_dataset()


def test_copies_of_a_scan_share_a_fold(dataset_root, prepare_toy_dataset):
    toy_data.write_plain_dataset(dataset_root, count=2)
    for name in ("copy1", "copy2", "copy3"):
        shutil.copytree(dataset_root / "case0", dataset_root / name)
    manifest = prepare_toy_dataset().manifest
    assert len({case.fold for case in manifest.cases if case.source.name != "case1"}) == 1
    assert "case0 and copy1 and copy2 and copy3 have the same scan" in manifest.warnings[0]


def test_what_is_not_used_is_reported_on_every_run(dataset_root, tmp_path, run_cli, capsys):
    toy_data.write_plain_dataset(dataset_root, count=3)
    (dataset_root / "dataset.toml").write_text(
        'sequences = [{ key = "alpha", title = "A" },'
        '{ key = "beta", title = "B", optional = true }]\n'
        'labels = [{ name = "All", value = 1, source_values = [1, 2] }, { name = "X", value = 3 }]'
    )
    (dataset_root / "case1/beta.nii.gz").rename(dataset_root / "case1/betta.nii.gz")
    scan = toy_data.generate_case(2)[0]["alpha"]
    scan.array[0, 0, 0] = np.nan
    toy_data.write_volume(scan, dataset_root / "case2/alpha.nii.gz")
    for _ in range(2):
        assert run_cli("prepare", dataset_root, "-o", tmp_path / "out") == 0
        stdout, stderr = capsys.readouterr()
        assert "beta (in 2)" in stdout and "in 3 folds" in stdout
        for expected in ("betta.nii.gz are not used", "No case has the label 'X'", "Case case2: "):
            assert expected in stderr


def test_description_sets_the_report_without_listing_labels(dataset_root, prepare_toy_dataset):
    toy_data.write_decathlon_dataset(dataset_root)
    add_description_line(dataset_root, 'report = "lesions"')
    assert prepare_toy_dataset().manifest.description.report == "lesions"


def test_setting_that_the_initial_model_overrides_is_rejected(
    toy_run, dataset_root, prepare_toy_dataset
):
    toy_data.write_plain_dataset(dataset_root)
    add_description_line(dataset_root, 'normalisation = "foreground"')
    with pytest.raises(InputError, match="normalisation=foreground, but the model"):
        prepare_toy_dataset(initial_model=str(toy_run / "model"))
