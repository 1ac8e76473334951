"""Supplying the training cases' voxels: from a GPU's memory if they fit, else from the disk."""

import numpy as np
import torch
from torch import Tensor

from mpunet.imaging.volume import Box
from mpunet.networks.tensors import to_tensor
from mpunet_training.data.cache import PreparedCase, PreparedDataset

_MAX_FREE_MEMORY_FRACTION = 0.25


class VoxelStore:
    """Reads boxes of cases. A GPU trains on a patch faster than the host can copy it.

    Args:
        dataset: Supplies the arrays.
        cases: The training cases, which are copied to a GPU in this order.
        device: The training device.

    Raises:
        InputError: An array to copy is missing or damaged.
    """

    def __init__(
        self, dataset: PreparedDataset, cases: list[PreparedCase], device: torch.device
    ) -> None:
        self._dataset = dataset
        self._resident: dict[str, tuple[Tensor, Tensor]] = {}
        if device.type != "cuda":
            return
        budget_bytes = _MAX_FREE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
        for case in cases:
            channels, labels = self.read_box(case, (slice(None),))
            budget_bytes -= channels.nbytes + labels.nbytes
            if budget_bytes < 0:
                break
            self._resident[case.key] = channels.to(device), labels.to(device)

    def read_box(self, case: PreparedCase, box: Box) -> tuple[Tensor, Tensor]:
        """Return the channels and the labels of `case` in `box`. They must not be modified."""
        if case.key in self._resident:
            channels, labels = self._resident[case.key]
            return channels[:, *box], labels[box]
        return (
            to_tensor(np.array(self._dataset.load_array(case, "channels")[:, *box])),
            to_tensor(np.array(self._dataset.load_array(case, "labels")[box])),
        )
