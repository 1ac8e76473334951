"""Brain studies that could give a plausible wrong mask: each is repaired, reduced or refused."""

import shutil

import numpy as np
import pytest

from mpunet.anatomy.input_stage import prepare_study
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.networks.prediction import Prediction
from mpunet.utils.errors import InputError, OverridableInputError
from mpunet_training.auxiliary.tumor_free_cases import write_tumor_free_cases
from support.studies import (
    apply_coil_gain,
    compute_region_dice,
    create_study,
    create_test_object,
    map_voxels,
    mirror_volume,
    truncate_volume,
)

KEYS = ("t1", "t1ce", "t2", "flair")


@pytest.fixture(scope="module")
def prepare_volumes(brain_segmenter):
    def prepare(volumes, **options):
        return prepare_study(create_study(volumes), brain_segmenter.model.config, **options)

    return prepare


@pytest.fixture(scope="module")
def real_volumes(glioma_files):
    return {key: read_volume(glioma_files[key]) for key in KEYS}


@pytest.fixture(scope="module")
def raw_head(data_directory):
    return {key: read_volume(data_directory / f"heads/TCGA-FG-6692/{key}.nii.gz") for key in KEYS}


def select_sequences(volumes, *keys):
    return {key: volumes[key] for key in keys}


class TestMirroredFlair:
    @pytest.fixture(scope="class")
    @classmethod
    def volumes(cls, phantom):
        return phantom[0] | {"flair": mirror_volume(phantom[0]["flair"])}

    def test_sequence_is_dropped_with_its_reason(self, brain_segmenter, real_volumes):
        volumes = real_volumes | {"flair": mirror_volume(real_volumes["flair"])}
        result = brain_segmenter.segment_scans(create_study(volumes))
        assert list(result.dropped_sequences) == ["flair"]
        assert result.warnings[0].startswith("FLAIR was left out. <flair> is mirrored")
        assert "flair" not in result.to_labelled_case().study
        columns = np.flatnonzero(result.labels.to_canonical().array.any(axis=(0, 1)))
        assert np.diff(columns).max() == 1  # no second tumour in the other hemisphere

    def test_pair_without_a_majority_is_refused(self, prepare_volumes, volumes):
        with pytest.raises(OverridableInputError, match="mirrored"):
            prepare_volumes(select_sequences(volumes, "t1", "flair"))

    def test_override_keeps_the_sequence_and_is_recorded(self, prepare_volumes, volumes):
        aligned = prepare_volumes(select_sequences(volumes, "t1", "flair"), override_checks=True)
        assert (set(aligned.volumes), aligned.dropped_sequences) == ({"t1", "flair"}, {})
        assert [record.code for record in aligned.overridden_checks] == ["anatomy_mismatch"]
        assert aligned.overridden_checks[0] in aligned.warnings


@pytest.mark.parametrize("key", ["flair", "t1ce"])
def test_sequence_of_another_patient_is_dropped(prepare_volumes, real_volumes, unpack_case, key):
    other = read_volume(unpack_case("brain/train/Brats18_CBICA_AQQ_1")[key])
    assert list(prepare_volumes(real_volumes | {key: other}).dropped_sequences) == [key]


def test_truncated_t1ce_is_dropped_for_the_whole_scans(prepare_volumes, brain_volumes):
    aligned = prepare_volumes(
        brain_volumes | {"t1ce": truncate_volume(brain_volumes["t1ce"], 0.75)}
    )
    assert "<t1ce> covers only" in aligned.dropped_sequences["t1ce"]
    assert aligned.reference != "t1ce"


def test_tumour_cut_off_in_every_sequence_is_refused(brain_segmenter, phantom):
    volumes = {key: truncate_volume(volume, 0.7) for key, volume in phantom[0].items()}
    with pytest.raises(OverridableInputError, match="tumour is cut off at the superior edge"):
        brain_segmenter.segment_scans(create_study(volumes))


@pytest.mark.parametrize("keys", [["flair"], ["t2", "flair"]])
def test_partial_sequences_need_sufficient_whole_ones(prepare_volumes, phantom, keys):
    volumes = phantom[0] | {key: truncate_volume(phantom[0][key], 0.7) for key in keys}
    if len(keys) == 1:
        assert [w.code for w in prepare_volumes(volumes).warnings] == ["partial_coverage"]
    else:
        with pytest.raises(OverridableInputError, match="missing from <t2> and <flair>"):
            prepare_volumes(volumes)


def test_unenhanced_t1ce_of_a_raw_head_is_dropped(prepare_volumes, raw_head):
    aligned = prepare_volumes(select_sequences(raw_head, "t2", "flair") | {"t1ce": raw_head["t1"]})
    assert aligned.dropped_sequences == {"t1ce": "<t1ce> is given as T1ce but looks like T1"}


def test_coil_gain_barely_changes_the_result(brain_segmenter, raw_head):
    with_gain = {key: apply_coil_gain(volume) for key, volume in raw_head.items()}
    clean, result = (brain_segmenter.segment_scans(create_study(v)) for v in (raw_head, with_gain))
    assert result.dropped_sequences == {}
    assert compute_region_dice(clean.labels, result.labels)[0] > 0.95


def test_proton_density_as_flair_is_refused(prepare_volumes, real_volumes):
    t2, flair = (real_volumes[key].array.astype(np.float32) for key in ("t2", "flair"))
    t2, flair = (array / np.median(array[array > 0]) for array in (t2, flair))
    proton_density = Volume(np.sqrt(t2) + 0.3 * flair, real_volumes["t2"].index_to_lps)
    with pytest.raises(OverridableInputError, match="looks like T2 or proton density"):
        prepare_volumes({"t1": real_volumes["t1"], "flair": proton_density})


@pytest.mark.parametrize("key", ["t2", "flair"])
def test_single_sequence_is_refused(prepare_volumes, phantom, key):
    with pytest.raises(InputError, match="needs T1 or T1ce"):
        prepare_volumes(select_sequences(phantom[0], key))


def test_incomplete_study_has_a_stricter_filter_unless_overridden(
    brain_segmenter, phantom, monkeypatch
):
    def predict_faint_lesion(channels, progress):
        probabilities = np.zeros((3, *channels.shape[1:]), np.float32)
        probabilities[0, 50:70, 70:90, 50:70] = 0.65
        return Prediction(probabilities)

    monkeypatch.setattr(brain_segmenter.predictor, "predict", predict_faint_lesion)
    study = create_study(select_sequences(phantom[0], "t1", "t2"))
    result = brain_segmenter.segment_scans(study)
    assert not result.array.any()
    assert [w.code for w in result.warning_records[-2:]] == ["faint_finding", "removed_component"]
    overridden = brain_segmenter.segment_scans(study, override_checks=True)
    assert overridden.volumes_ml["Whole tumour"] > 3
    assert [record.code for record in overridden.overridden_checks] == ["faint_finding"]


def test_tumor_free_head_is_empty_for_every_pair(brain_segmenter, unpack_case, tmp_path):
    for name in ("validation/BRATS_001", "train/BraTS2021_00014"):
        directory = unpack_case(f"brain/{name}")["seg"].parent
        shutil.copytree(directory, tmp_path / "sources" / directory.name)
    assert write_tumor_free_cases(tmp_path / "sources", tmp_path / "heads", None) == 1
    volumes = {key: read_volume(next(tmp_path.glob(f"heads/*/*_{key}.nii.gz"))) for key in KEYS}
    pairs = [
        c.sequences for c in brain_segmenter.model.config.combinations if len(c.sequences) == 2
    ]
    for keys in [KEYS, *pairs]:
        result = brain_segmenter.segment_scans(create_study(select_sequences(volumes, *keys)))
        assert result.volumes_ml["Whole tumour"] < 0.5, keys


def test_test_object_is_refused_as_no_brain(prepare_volumes):
    with pytest.raises(OverridableInputError, match=r"shows no (whole )?brain"):
        prepare_volumes({"t1": create_test_object(60), "t2": create_test_object(400)})


def test_large_cyst_does_not_fail_a_check(prepare_volumes, real_volumes):
    def insert_cyst(key, array):
        z, y, x = np.ogrid[tuple(map(slice, array.shape))]
        centre = np.argwhere(array).mean(axis=0) + np.array([5, -10, 15])
        cyst = ((z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2 < 40**2) & (
            array > 0
        )
        fluid = np.quantile(array[array > 0], 0.98 if key == "t2" else 0.02)
        return np.where(cyst, fluid + 0.05 * array, array)

    volumes = {k: map_voxels(v, lambda a, k=k: insert_cyst(k, a)) for k, v in real_volumes.items()}
    assert prepare_volumes(volumes).dropped_sequences == {}


def test_ct_is_dropped_for_its_modality(brain_segmenter, phantom):
    ct = map_voxels(phantom[0]["t1"], lambda a: np.where(a > 0, a // 20, -1000) + 900 * (a > 680))
    study = create_study(phantom[0]) | {"t1": Scan("<ct>", ct)}
    aligned = prepare_study(study, brain_segmenter.model.config)
    assert aligned.dropped_sequences == {"t1": "<ct> is a CT scan, not an MRI scan"}
