"""Storing networks as half-precision safetensors. Nothing here unpickles."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from mpunet.models.config import ModelConfig, WeightsFile
from mpunet.models.registry import CONFIG_FILE, Model
from mpunet.networks.mpunet import MPUNet
from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError


def build_network(config: ModelConfig) -> MPUNet:
    """Return a randomly initialised network for the architecture and task of `config`."""
    task = config.task
    return MPUNet(config.architecture, len(task.sequences), task.out_channels)


def load_networks(model: Model) -> list[MPUNet]:
    """Load a model's weights.

    Args:
        model: From `find_model`.

    Returns:
        One network for each weights file, on the CPU and in evaluation mode.

    Raises:
        InputError: A file is missing, fails its checksum or does not match the architecture.
    """
    networks = []
    for weights_file in model.config.weights:
        path = model.directory / weights_file.name
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != weights_file.sha256:
            raise InputError(f"{path} is missing or damaged: install or copy the model again.")
        network = build_network(model.config)
        try:
            network.load_state_dict(safetensors.torch.load(content))
        except RuntimeError as error:
            raise InputError(
                f"{path} does not match the architecture in {CONFIG_FILE}: export it again."
            ) from error
        networks.append(network.eval())
    return networks


def save_weights(state_dict: Mapping[str, torch.Tensor], path: Path) -> WeightsFile:
    """Write a network's weights atomically, with the kernels in float16.

    Args:
        state_dict: The network's state dict.
        path: A .safetensors file.

    Returns:
        The entry for `ModelConfig.weights`.

    Raises:
        InputError: `path` cannot be written.
    """
    # BatchNorm's vectors are small, and its variances can exceed the range of float16.
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in state_dict.items()
    }
    content = safetensors.torch.save(tensors)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return WeightsFile(path.name, hashlib.sha256(content).hexdigest())
