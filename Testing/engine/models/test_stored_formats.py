"""What each version of the model format stored. Add later versions; never change these."""

import hashlib
import json

import numpy as np
import pytest
import safetensors.torch
import SimpleITK as sitk

import mpunet
from mpunet.models.config import RESERVED_KEYS
from mpunet.models.registry import find_model
from mpunet.networks.weights import build_network

LABEL = {"value": 2, "name": "Ball", "color": [1, 2, 3], "terminology": ""}
REGION = {"name": "All", "values": [2], "needs": []}
MODEL_1 = {
    "format_version": 1,
    "title": "Old",
    "intended_use": "",
    "task": {
        "sequences": [{"key": key, "title": key, "optional": False} for key in "ab"],
        "reference": "a",
        "labels": [LABEL],
        "regions": [REGION],
    },
    "preprocessing": {"spacing_mm": [1.0, 1.0, 1.0], "normalisation": "centre", "anatomy": None},
    "architecture": {
        "width": 2,
        "max_width": 4,
        "strides": [[2, 2, 2]] * 4,
        "kernels": [[3, 3, 3]] * 5,
        "variant": "mpunet",
    },
    "postprocessing": {"min_component_ml": 0.0, "largest_component_only": False},
    "report": "volumes",
    "weights": [{"name": "weights.safetensors", "sha256": ""}],
    "combinations": [],
    "undivided": None,
    "provenance": {},
    "scores": {},
}
MODEL_2 = MODEL_1 | {
    "format_version": 2,
    "architecture": MODEL_1["architecture"] | {"stem_stride": [1, 2, 2]},
    "postprocessing": {
        "min_component_ml": 0.1,
        "largest_component_only": False,
        "faint": {"probability": 0.7, "component_ml": 3.0, "innermost_region_ml": 0.5},
        "mirrors": [[2], [0, 1]],
        "unsure_below": 0.8,
    },
}
MODEL_3 = MODEL_2 | {
    "format_version": 3,
    "postprocessing": MODEL_2["postprocessing"] | {"temperature": 1.5},
}
MODEL_4 = MODEL_3 | {
    "format_version": 4,
    "combinations": [{"sequences": ["a"], "dice": {}, "faint": MODEL_2["postprocessing"]["faint"]}],
}
MODEL_5 = MODEL_4 | {
    "format_version": 5,
    "postprocessing": MODEL_4["postprocessing"] | {"mirror_below": 0.8},
}


def write_config(directory, document):
    (directory / "model.json").write_text(json.dumps(document))


def create_state_dict(directory, document):
    write_config(directory, document)
    return build_network(find_model(directory).config).state_dict()


@pytest.mark.parametrize(
    ("document", "expected_digest"),
    [(MODEL_1, "a771b07b3205c18d"), (MODEL_2, "dd09cea97654e878")],
    ids=["version 1", "version 2"],
)
def test_tensor_names_and_shapes_are_unchanged(tmp_path, document, expected_digest):
    state_dict = create_state_dict(tmp_path, document)
    shapes = {name: list(tensor.shape) for name, tensor in state_dict.items()}
    digest = hashlib.sha256(json.dumps(shapes, sort_keys=True).encode()).hexdigest()
    assert digest[:16] == expected_digest


@pytest.mark.parametrize(
    "document",
    [MODEL_1, MODEL_2, MODEL_3, MODEL_4, MODEL_5],
    ids=[f"version {n}" for n in range(1, 6)],
)
def test_stored_model_segments(tmp_path, document):
    # Not `save_weights`, which may change: kernels were float16, and vectors float32.
    weights = safetensors.torch.save(
        {
            name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous()
            for name, tensor in create_state_dict(tmp_path, document).items()
        }
    )
    (tmp_path / "weights.safetensors").write_bytes(weights)
    entry = {"name": "weights.safetensors", "sha256": hashlib.sha256(weights).hexdigest()}
    write_config(tmp_path, document | {"weights": [entry]})
    rng, shape = np.random.default_rng(0), (32, 32, 32)
    images = {key: sitk.GetImageFromArray(rng.random(shape, np.float32)) for key in "ab"}
    result = mpunet.segment(tmp_path, **images)
    assert result.array.shape == shape and [label.name for label in result.segments] == ["Ball"]


def test_option_yields_to_a_sequence_of_its_name(tmp_path, monkeypatch):
    sequences = [{"key": key, "title": key} for key in ("a", "override_checks")]
    write_config(tmp_path, MODEL_1 | {"task": MODEL_1["task"] | {"sequences": sequences}})
    monkeypatch.setattr(mpunet.Segmenter, "segment_scans", lambda _, study, *a, **k: (study, k))
    image = sitk.GetImageFromArray(np.ones((8, 8, 8), np.float32))
    study, options = mpunet.segment(tmp_path, a=image, override_checks=image)
    assert (set(study), options) == ({"a", "override_checks"}, {"override_checks": False})


def test_no_key_of_a_stored_model_becomes_reserved():
    assert set(RESERVED_KEYS) <= {
        *("self", "model", "output", "device", "progress", "help", "name", "regions"),
        *("uncertainty", "on_done", "on_error", "on_progress", "any_examination"),
    }
