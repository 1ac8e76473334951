"""Saving and loading a run's checkpoints."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch

from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError

CheckpointName = Literal["best", "last"]


def get_checkpoint_path(run_directory: Path, name: CheckpointName) -> Path:
    """Return the path of the checkpoint `name` in `run_directory`."""
    return run_directory / f"{name}.pt"


def save_checkpoint(run_directory: Path, name: CheckpointName, checkpoint: dict[str, Any]) -> None:
    """Write a checkpoint atomically.

    Args:
        run_directory: The run's directory.
        name: The checkpoint to replace.
        checkpoint: Tensors and plain Python values.

    Raises:
        InputError: The file cannot be written.
    """
    path = get_checkpoint_path(run_directory, name)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(checkpoint, file)


def load_checkpoint(run_directory: Path, name: CheckpointName) -> dict[str, Any] | None:
    """Read a checkpoint onto the CPU, without unpickling arbitrary objects.

    Args:
        run_directory: The run's directory.
        name: The checkpoint to read.

    Returns:
        The checkpoint, or None if it has not been written.

    Raises:
        InputError: The file is damaged.
    """
    path = get_checkpoint_path(run_directory, name)
    if not path.exists():
        return None
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is damaged: restore it from a copy, or delete it.") from error
    return checkpoint
