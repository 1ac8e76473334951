"""The bundled models on cases that they were trained on: a guard against breakage, not a score."""

import numpy as np
import pytest

from mpunet.io.readers import read_volume
from support.studies import (
    BRAIN_REGIONS,
    PROSTATE_ZONES,
    compute_region_dice,
    create_study,
    map_voxels,
    translate_volume,
)

RECORDED_DICE = {
    "brain/train/Brats18_CBICA_AOZ_1": (0.913, 0.905, 0.870),
    "brain/train/BraTS-SSA-00002-000": (0.972, 0.927, 0.862),
    "brain/train/BraTS2021_01484": (0.970, 0.935, 1.0),  # without enhancement
    "prostate/train/Prostate3T-01-0001": (0.797, 0.926),
    "prostate/train/Prostate158-020": (0.806, 0.879),
}


@pytest.mark.parametrize("case", RECORDED_DICE)
def test_dice_does_not_regress(brain_segmenter, prostate_segmenter, unpack_case, case):
    paths = unpack_case(case)
    ground_truth = map_voxels(read_volume(paths.pop("seg")), lambda array: np.minimum(array, 3))
    segmenter, regions = {
        "brain": (brain_segmenter, BRAIN_REGIONS),
        "prostate": (prostate_segmenter, PROSTATE_ZONES),
    }[case.split("/")[0]]
    dice = compute_region_dice(ground_truth, segmenter.segment(**paths).labels, regions)
    assert min(np.subtract(dice, RECORDED_DICE[case])) > -0.01, np.round(dice, 3)


@pytest.mark.parametrize("box", [None, np.s_[0:19, 110:290, 90:270]], ids=["full", "cropped"])
def test_prostate_zones_are_segmented_from_t2_alone(prostate_segmenter, prostate_files, box):
    t2, ground_truth = read_volume(prostate_files["t2"]), read_volume(prostate_files["seg"])
    t2 = t2.crop_to_box(box) if box else t2
    result = prostate_segmenter.segment_scans(create_study({"t2": t2}))
    assert result.array.shape == t2.array.shape
    assert min(compute_region_dice(ground_truth, result.labels, PROSTATE_ZONES)) > 0.75


def test_rescaled_and_displaced_adc_barely_changes_zones(prostate_segmenter, prostate_files):
    t2, adc = read_volume(prostate_files["t2"]), read_volume(prostate_files["adc"])
    adc = translate_volume(map_voxels(adc, lambda array: array * 1e-6), (0, 8, 0))
    without_adc = prostate_segmenter.segment_scans(create_study({"t2": t2}))
    with_adc = prostate_segmenter.segment_scans(create_study({"t2": t2, "adc": adc}))
    assert min(compute_region_dice(without_adc.labels, with_adc.labels, PROSTATE_ZONES)) > 0.9
