import shutil

import pytest

from mpunet import InputError
from mpunet.models.registry import BUNDLED_DIRECTORY, find_model, list_bundled_models
from mpunet.networks.weights import load_networks


@pytest.mark.parametrize("name", list_bundled_models())
def test_bundled_model_loads_one_network(name):
    assert len(load_networks(find_model(name))) == 1


def test_truncated_weights_are_rejected(tmp_path):
    directory = shutil.copytree(BUNDLED_DIRECTORY / "brain", tmp_path / "my model")
    path = directory / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"weights\.safetensors is missing or damaged"):
        load_networks(find_model(directory))
