import json

import pytest

from mpunet import InputError
from mpunet.models.registry import find_model, list_bundled_models


def test_auxiliary_models_are_not_listed():
    assert list_bundled_models() == ["brain", "prostate"]


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_is_under_10_mb(name):
    assert sum(path.stat().st_size for path in find_model(name).directory.iterdir()) < 10_000_000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99, "novelty": 1}, "format_version=99, newer"),
        ({"titel": "x"}, "unknown key 'titel'"),
        ({"title": 3}, "'title' must be a string, got 3"),
        ({"weights": [{"name": "../a.safetensors", "sha256": ""}]}, "file name"),
        (
            {"undivided": {"value": 5, "name": "All", "color": [0, 0, 256]}},
            r"color of 'All' must be in \[0, 255\], got \[0, 0, 256\]",
        ),
    ],
)
def test_invalid_config_is_rejected_with_its_cause(tmp_path, changes, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(find_model("brain").document | changes))
    with pytest.raises(InputError, match=message):
        find_model(path)
