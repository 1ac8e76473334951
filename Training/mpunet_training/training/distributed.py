"""Data-parallel training under torchrun. Without it, there is one process."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from mpunet.networks.devices import choose_device


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def all_gather[T](self, value: T) -> list[T]:
        """Wait for all processes, and return each one's `value` in the order of their ranks."""
        values: list[Any] = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def wrap_network(self, network: nn.Module) -> nn.Module:
        """Return `network`, in DistributedDataParallel if there are several processes."""
        if self.world_size == 1:
            return network
        # Raised for 1x1x1 kernels, whose strides differ only along axes of size 1.
        warnings.filterwarnings("ignore", "Grad strides do not match")
        return nn.parallel.DistributedDataParallel(network)


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    """Join torchrun's process group, if there is one, for the duration of the block.

    Args:
        device_name: The value of --device.

    Yields:
        This process's device and rank.

    Raises:
        InputError: The requested device is unavailable.
    """
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield DistributedContext(choose_device(device_name))
        return
    if device_name != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    device = choose_device(device_name)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
