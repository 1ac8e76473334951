import dataclasses
import json
import re
import tomllib
from pathlib import Path
from typing import get_type_hints

import pytest

from mpunet import InputError
from mpunet_training.config.planning import plan_architecture, plan_patch
from mpunet_training.config.recipe import Recipe, load_recipe
from mpunet_training.config.shipped_files import RECIPES_DIRECTORY, list_shipped_names

MANUAL = Path(__file__).parents[3] / "docs/training.md"
SHIPPED_NAMES = list_shipped_names(RECIPES_DIRECTORY)


def convert_to_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_shipped_recipe_loads_with_the_values_in_its_file(name):
    recipe = convert_to_json(dataclasses.asdict(load_recipe(name)))
    tables = tomllib.loads((RECIPES_DIRECTORY / f"{name}.toml").read_text())
    for table_name, table in tables.items():
        assert {key: recipe[table_name][key] for key in table} == table


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_shipped_recipe_has_a_patch_that_suits_its_network(name):
    recipe, shape = load_recipe(name), (128, 128, 128)
    spacing_mm = recipe.data.spacing_mm or (1.0, 1.0, 1.0)
    architecture = plan_architecture(spacing_mm, shape, recipe.network)
    patch = plan_patch(spacing_mm, shape, architecture, recipe)
    assert all(size % n == 0 for size, n in zip(patch, architecture.size_multiple, strict=True))


def test_paper_recipe_has_the_published_settings():
    recipe = load_recipe("paper")
    assert dataclasses.astuple(recipe.optimiser)[:4] == ("sgd", 0.001, 0.99, 3e-5)
    assert (recipe.schedule.batch, recipe.schedule.epochs, recipe.network.width) == (2, 200, 16)
    assert (recipe.data.folds, recipe.data.test_share) == (5, 0.1)


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_shipped_recipe_has_the_batch_size_for_its_device(name):
    assert load_recipe(name).schedule.batch == (6 if name.endswith("-gpu") else 2)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"schedule": {"steps": 5, "stpes": 1}}, "unknown key 'schedule.stpes'"),
        ({"schedule": {"steps": "5"}}, "must be an integer"),
        ({"schedule": {"steps": 5, "epochs": 1}}, "one of steps.*got steps and epochs"),
        ({"data": {"patch": [16, 0, 16]}}, r"patch must be positive, got \[16, 0, 16\]"),
        ({"network": {"width": 65}}, r"width must be in \[1, max_width=64\], got 65"),
        ({"data": {"test_share": 1}}, r"test_share must be in \[0, 1\), got 1"),
        ({"augmentation": {"sharpen": 1.5}}, r"sharpen must be in \[0, 1\], got 1.5"),
        ({"augmentation": {"stretch": 0.1}}, "stretch must be at least 1, got 0.1"),
        ({"sampling": {"case_weights": {"a*": -1}}}, r"case_weights of 'a\*'.*got -1"),
        ({"sampling": {"small_region_weight": 0}}, "small_region_weight must be positive"),
    ],
)
def test_invalid_recipe_is_rejected(tmp_path, tables, message):
    (tmp_path / "recipe.json").write_text(json.dumps({"schedule": {"steps": 5}} | tables))
    with pytest.raises(InputError, match=message):
        load_recipe(str(tmp_path / "recipe.json"))


def test_manual_lists_every_key_with_its_default():
    rows = re.findall(r"^\| `(\w+\.\w+)` \|(?: `(.+?)`)? \|", MANUAL.read_text("utf-8"), re.M)
    documented = {key: tomllib.loads(f"x = {text}")["x"] if text else None for key, text in rows}
    defaults = {
        f"{table}.{field.name}": (
            field.default_factory() if field.default is dataclasses.MISSING else field.default
        )
        for table, settings_type in get_type_hints(Recipe).items()
        for field in dataclasses.fields(settings_type)
    }
    assert documented == convert_to_json(defaults)
