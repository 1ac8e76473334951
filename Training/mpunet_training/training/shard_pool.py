"""Dividing a batch among threads. On a CPU that scales better than dividing each operation."""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


class ShardPool:
    """Worker threads that share torch's threads equally.

    Args:
        device: The training device. A GPU has one shard.
        batch_size: The number of patches, of which each shard gets equally many.
    """

    def __init__(self, device: torch.device, batch_size: int) -> None:
        thread_count = torch.get_num_threads()
        self.shard_count = math.gcd(thread_count, batch_size) if device.type == "cpu" else 1
        self._executor = ThreadPoolExecutor(self.shard_count)
        if self.shard_count > 1:
            barrier = threading.Barrier(self.shard_count)

            def configure_worker(_: int) -> None:
                torch.get_num_threads()  # or a thread's first operation would reset the count
                torch.set_num_threads(thread_count // self.shard_count)
                barrier.wait()

            self.map(configure_worker, range(self.shard_count))
            torch.set_num_threads(thread_count)  # it is also the default for new threads

    def map[T](self, function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
        """Call `function` as the built-in `map` does, and return the results in order."""
        map_function = self._executor.map if self.shard_count > 1 else map
        return list(map_function(function, *arguments))
