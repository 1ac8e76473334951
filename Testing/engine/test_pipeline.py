"""Whole runs: a realistic variant of a study gives the baseline's result, or an input error."""

import json

import numpy as np
import pytest

from mpunet import InputError
from mpunet.anatomy.input_stage import prepare_study
from mpunet.imaging.phantom import generate_head_phantom
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.networks.prediction import Prediction
from support.studies import (
    compute_region_dice,
    create_study,
    map_voxels,
    permute_axes,
    simulate_clinical_scan,
    translate_volume,
)


@pytest.fixture(scope="module")
def segment_volumes(brain_segmenter):
    return lambda volumes: brain_segmenter.segment_scans(create_study(volumes))


@pytest.fixture(scope="module")
def baseline(segment_volumes, brain_volumes):
    return segment_volumes(brain_volumes)


def drop_sequence(volumes, dropped_key):
    return {key: volume for key, volume in volumes.items() if key != dropped_key}


def get_codes(result):
    return [record.code for record in result.warning_records]


def test_valid_study_has_no_warnings(baseline):
    assert baseline.warnings == ()


def test_empty_result_has_no_certainty_warning(
    brain_segmenter, segment_volumes, brain_volumes, monkeypatch
):
    def predict_ambiguous(channels, progress):
        return Prediction(np.full((3, *channels.shape[1:]), 0.1, np.float32))

    monkeypatch.setattr(brain_segmenter.predictor, "predict", predict_ambiguous)
    result = segment_volumes(brain_volumes)
    assert (result.array.any(), result.warnings) == (False, ())


def test_aligned_study_has_identity_transforms(baseline):
    assert set(baseline.transforms) == set(baseline.study)
    for transform in baseline.transforms.values():
        np.testing.assert_array_equal(transform, np.eye(4))


def test_voxel_order_does_not_change_labels(segment_volumes, brain_volumes, baseline):
    rng = np.random.default_rng(1)
    volumes = {key: permute_axes(volume, rng) for key, volume in brain_volumes.items()}
    result = segment_volumes(volumes)
    assert result.array.shape == volumes["t1ce"].array.shape
    assert min(compute_region_dice(baseline.labels, result.labels)) > 0.999


class TestIntensityEncodings:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, segment_volumes, brain_volumes):
        def insert_nans(array):
            array = array.astype(np.float32)
            array.flat[np.random.default_rng(0).choice(np.flatnonzero(array), 200)] = np.nan
            return array

        encodings = {
            "t1": lambda array: array.astype(np.float64) * 1e-4 - 7,
            "t1ce": insert_nans,
            "t2": lambda array: np.where(array == 0, np.nan, array * 1000.0),
            "flair": lambda array: array.astype(np.uint16) + 1024,
        }
        return segment_volumes({k: map_voxels(v, encodings[k]) for k, v in brain_volumes.items()})

    def test_labels_are_unchanged(self, result, baseline):
        assert min(compute_region_dice(baseline.labels, result.labels)) > 0.99

    def test_only_filled_nans_cause_a_warning(self, result):
        assert get_codes(result) == ["non_finite_voxels"]
        assert "<t1ce> had" in result.warnings[0]


class TestThickTiltedAndMovedSequences:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, segment_volumes, brain_volumes):
        rng = np.random.default_rng(2)
        moving = drop_sequence(brain_volumes, "t1ce")
        simulated = {key: simulate_clinical_scan(volume, rng) for key, volume in moving.items()}
        return segment_volumes(brain_volumes | simulated)

    def test_labels_match_the_baseline(self, result, baseline):
        assert min(compute_region_dice(baseline.labels, result.labels)) > 0.85

    def test_no_sequence_is_dropped(self, result):
        assert result.dropped_sequences == {}


def test_result_transform_maps_moved_sequence_to_reference(segment_volumes, phantom):
    volumes, shift = phantom[0], np.array([8, -5, 3])
    result = segment_volumes(volumes | {"flair": translate_volume(volumes["flair"], shift)})
    registered = result.study["flair"].volume.apply_transform(result.transforms["flair"])
    assert np.linalg.norm(registered.grid.centre_lps - volumes["flair"].grid.centre_lps) < 0.7


class TestWithoutT1ce:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, segment_volumes, brain_volumes):
        return segment_volumes(drop_sequence(brain_volumes, "t1ce"))

    def test_tumour_is_one_segment(self, result):
        assert set(np.unique(result.array)) == {0, 5}
        assert list(result.volumes_ml) == ["Whole tumour"]

    def test_whole_tumour_matches_the_baseline(self, result, baseline):
        assert compute_region_dice(baseline.labels, result.labels)[0] > 0.9

    def test_warning_names_the_sequence(self, result):
        assert "lacks T1ce" in result.warnings[0]


class TestWithoutT2:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, segment_volumes, brain_volumes):
        return segment_volumes(drop_sequence(brain_volumes, "t2"))

    def test_all_regions_match_the_baseline(self, result, baseline):
        assert min(compute_region_dice(baseline.labels, result.labels)) > 0.85

    def test_warning_states_the_expected_dice(self, result):
        assert "lacks T2" in result.warnings[0]
        assert "Dice" in result.warnings[0]

    def test_warning_record_has_code_and_json_values(self, result):
        record = result.warning_records[0]
        assert (record.code, record.message) == ("missing_sequences", result.warnings[0])
        assert json.loads(json.dumps(record.values))["sequences"] == ["t2"]


def replace_t2_voxels(function):
    return lambda volumes: volumes | {"t2": map_voxels(volumes["t2"], function)}


CORRUPTIONS_BY_MESSAGE = {
    "needs T2 or FLAIR": lambda v: {"t1": v["t1"], "t1ce": v["t1ce"]},
    "no sequence 'adc'": lambda v: v | {"adc": v["t2"]},
    "<t1> .* and <t1ce> .* the same scan": lambda v: (
        v | {"t1": map_voxels(v["t1ce"], lambda array: array * 2.0)}
    ),
    "<t2> .* and <flair> .* look swapped": lambda v: v | {"t2": v["flair"], "flair": v["t2"]},
    "<t1> is given as T1 but looks like T2": lambda v: {"t1": v["t2"], "flair": v["flair"]},
    "<t1> .* look swapped": lambda v: v | {"t1": v["t1ce"], "t1ce": v["t1"]},
    "<t2> is blank": replace_t2_voxels(lambda array: array * 0 + 7),
    "<t2> is a label map": replace_t2_voxels(lambda array: array % 4),
    "<t2> has .* NaN": replace_t2_voxels(lambda array: np.where(array % 3, np.nan, array)),
    "<t2> has only 1 slice": replace_t2_voxels(lambda array: array[60:61]),
    "<t2> spans": lambda v: v | {"t2": v["t2"].apply_transform(np.diag([1000.0, 1000, 1000, 1]))},
}


@pytest.mark.parametrize("message", CORRUPTIONS_BY_MESSAGE)
def test_invalid_study_raises_input_error(segment_volumes, brain_volumes, message):
    with pytest.raises(InputError, match=message):
        segment_volumes(CORRUPTIONS_BY_MESSAGE[message](brain_volumes))


@pytest.mark.parametrize(
    ("reason", "corrupt"),
    [
        ("<t2> covers 0%", lambda v: v | {"t2": translate_volume(v["t2"], (400, 0, 0))}),
        (
            "<t2> could not be aligned",
            replace_t2_voxels(lambda array: np.random.default_rng(0).uniform(1, 999, array.shape)),
        ),
    ],
)
def test_unusable_sequence_is_dropped(brain_segmenter, phantom, reason, corrupt):
    aligned = prepare_study(create_study(corrupt(phantom[0])), brain_segmenter.model.config)
    assert aligned.dropped_sequences["t2"].startswith(reason)
    assert "t2" not in aligned.volumes


def test_large_scans_are_averaged_down_and_labelled_on_their_own_grid(
    segment_volumes, phantom, phantom_result, monkeypatch
):
    monkeypatch.setattr("mpunet.transforms.input_validation._MAX_WORKING_VOXELS", 0)
    grid = phantom[1].grid.get_covering_grid((1, 1, 0.5))
    fine = {k: Volume(resample_volume(v, grid), grid.index_to_lps) for k, v in phantom[0].items()}
    labels = segment_volumes(fine).labels
    assert labels.array.shape == grid.shape
    assert min(compute_region_dice(phantom_result.labels, labels)) > 0.93


def test_small_brain_causes_a_warning(segment_volumes, phantom):
    scaling = np.diag([0.8, 0.8, 0.8, 1])
    result = segment_volumes({key: v.apply_transform(scaling) for key, v in phantom[0].items()})
    assert get_codes(result)[0] == "unusual_brain_volume"
    assert "unlike a whole adult's" in result.warnings[0]


class TestPhantomWithSkull:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, segment_volumes):
        return segment_volumes(generate_head_phantom(skull=True)[0])

    def test_labels_match_the_ground_truth(self, result, phantom):
        assert min(compute_region_dice(phantom[1], result.labels)) > 0.7

    def test_brain_mask_matches_the_ground_truth(self, result, phantom):
        expected = map_voxels(phantom[0]["t1ce"], lambda array: np.uint8(array != 0))
        assert compute_region_dice(expected, map_voxels(result.brain_mask, np.uint8), [1])[0] > 0.9


class TestRealHeadWithSkull:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, brain_segmenter, data_directory):
        return brain_segmenter.segment(data_directory / "heads/TCGA-FG-6692")

    @pytest.fixture(scope="class")
    @classmethod
    def expected_mask(cls, data_directory):
        mask = read_volume(data_directory / "heads/TCGA-FG-6692_brainmask.nii.gz")
        return map_voxels(mask, np.uint8)

    def test_input_stage_causes_no_warning(self, result):
        assert set(get_codes(result)) <= {"low_certainty"}

    def test_tumour_is_found_inside_the_brain(self, result, expected_mask):
        assert result.volumes_ml["Whole tumour"] > 10
        assert resample_labels(expected_mask, result.labels.grid)[result.array != 0].mean() > 0.98

    def test_brain_mask_matches_hd_bet(self, result, expected_mask):
        brain_mask = map_voxels(result.brain_mask, np.uint8)
        assert compute_region_dice(expected_mask, brain_mask, [1])[0] > 0.93


def test_prostate_result_has_no_brain_mask(prostate_segmenter, prostate_files):
    assert prostate_segmenter.segment(t2=prostate_files["t2"]).brain_mask is None
