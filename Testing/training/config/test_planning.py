import pytest

from mpunet_training.config.planning import plan_architecture, plan_patch
from mpunet_training.config.recipe import load_recipe


def plan_thick_slice_architecture():
    return plan_architecture((3.6, 0.625, 0.625), (20, 320, 320), load_recipe("paper").network)


def test_thick_axis_is_not_strided_at_fine_levels():
    assert plan_thick_slice_architecture().strides == ((1, 2, 2), (1, 2, 2), (2, 2, 2), (2, 2, 2))


def test_thick_axis_is_not_convolved_at_fine_levels():
    assert plan_thick_slice_architecture().kernels[:3] == ((1, 3, 3), (1, 3, 3), (3, 3, 3))


@pytest.mark.parametrize(
    ("name", "expected"), [("paper", (128, 128, 128)), ("default", (64, 80, 80))]
)
def test_patch_fits_the_memory_budget(name, expected):
    recipe, spacing_mm, shape = load_recipe(name), (1, 1, 1), (140, 170, 136)
    architecture = plan_architecture(spacing_mm, shape, recipe.network)
    assert plan_patch(spacing_mm, shape, architecture, recipe) == expected
