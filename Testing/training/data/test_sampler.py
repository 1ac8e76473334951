import dataclasses
from collections import Counter

import numpy as np
import pytest

from mpunet_training.config.recipe import AugmentationSettings, SamplingSettings
from mpunet_training.data.sampler import PatchSampler


def create_sampler(dataset, **tables):
    recipe = dataclasses.replace(dataset.manifest.recipe, **tables)
    return PatchSampler(dataset, list(dataset.manifest.cases), (8, 8, 8), recipe)


def sample_crops(dataset, **tables):
    sampler, rng = create_sampler(dataset, **tables), np.random.default_rng(0)
    return [crop for _ in range(100) for crop in sampler.sample_batch(rng, 0)]


def test_cases_are_sampled_in_proportion_to_their_weights(toy_dataset):
    sampling = SamplingSettings({"case0": 3, "case[2-5]": 0})
    counts = Counter(crop.case_name for crop in sample_crops(toy_dataset, sampling=sampling))
    assert counts == pytest.approx({"case0": 150, "case1": 50}, abs=15)


def test_creating_a_sampler_reads_no_array(toy_dataset, tmp_path):
    without_arrays = dataclasses.replace(toy_dataset, directory=tmp_path)
    sampling = SamplingSettings(small_region_ml=1.44, small_region_weight=2)
    assert len(set(create_sampler(without_arrays, sampling=sampling).case_probabilities)) == 2


def test_stretch_scales_each_axis_independently(toy_dataset):
    settings = AugmentationSettings((), rotation_degrees=0, scale=1, stretch=1.2, warp=1)
    crops = sample_crops(toy_dataset, augmentation=settings)
    scales = np.array([crop.matrix.diagonal() for crop in crops])
    assert 1 / 1.2 <= scales.min() < 0.85 and 1.18 < scales.max() <= 1.2
    assert np.abs(np.corrcoef(scales.T) - np.eye(3)).max() < 0.2


def test_stretch_applies_only_to_warped_patches(toy_dataset):
    crops = sample_crops(toy_dataset, augmentation=AugmentationSettings((), stretch=1.2, warp=0))
    assert all(np.array_equal(crop.matrix, np.eye(3)) for crop in crops)
