import dataclasses

import pytest

from bundle_model import (
    BundleSettings,
    SubsetGroup,
    bundle_model,
    list_combinations,
    load_bundle_settings,
)
from mpunet.models.registry import find_model, list_bundled_models


@pytest.mark.parametrize("name", list_bundled_models())
def test_settings_describe_the_bundled_model(name):
    config, settings = find_model(name).config, load_bundle_settings()[name]
    unscored = tuple(dataclasses.replace(entry, dice={}) for entry in config.combinations)
    assert list_combinations(settings) == unscored
    assert settings.undivided == config.undivided
    assert settings.postprocessing == config.postprocessing


def test_bundled_model_records_its_scores(toy_run, tmp_path):
    expected = [("alpha", "beta"), ("alpha",)]
    settings, cases = BundleSettings(subsets=(SubsetGroup(tuple(expected)),)), toy_run / "cases"
    bundle_model(toy_run / "run", tmp_path / "model", settings, cases, None, tmp_path / "report")
    config = find_model(tmp_path / "model").config
    assert config.scores["test_cases"] == 6 and min(config.scores["dice"].values()) > 0.7
    assert [combination.sequences for combination in config.combinations] == expected
    assert all(c.dice.keys() == config.scores["dice"].keys() for c in config.combinations)
