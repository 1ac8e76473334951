"""Conversion between numpy arrays and tensors.

DLPack is used because torch 2.2, the last for Slicer on macOS, has no other bridge to numpy 2.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack


def to_tensor(array: NDArray[np.generic]) -> torch.Tensor:
    """Return `array` as a CPU tensor, which shares its memory if it is contiguous and writable."""
    # Negative strides abort the process, and read-only arrays raise an error.
    return from_dlpack(np.require(array, requirements=["C", "W"]))


def to_array(tensor: torch.Tensor) -> NDArray[np.float32]:
    """Return `tensor` as a float32 array, which may be read-only."""
    return np.asarray(np.from_dlpack(tensor.detach().cpu().float().contiguous()), np.float32)
