"""Replaying a function as a CUDA graph: launching its small kernels takes longer than they run."""

from collections.abc import Callable

import torch
from torch import Tensor

# cuDNN chooses its algorithms in the first calls, which a graph cannot capture.
_WARMUP_CALL_COUNT = 3


class CudaGraphRunner:
    """Calls a function directly a few times, then captures it and only replays it."""

    def __init__(self) -> None:
        self._call_count = 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def call_function(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Compute `function(*inputs)`.

        Args:
            function: The same in every call, as are its control flow and the addresses of the
                tensors that it reads besides `inputs`.
            inputs: Of the same shapes in every call.

        Returns:
            The output. The next call overwrites it, and any gradients that `function` created.
        """
        self._call_count += 1
        if self._call_count <= _WARMUP_CALL_COUNT:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                output = function(*inputs)
            torch.cuda.synchronize()
            return output
        if self._call_count == _WARMUP_CALL_COUNT + 1:
            self._inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = function(*self._inputs)
        for captured, tensor in zip(self._inputs, inputs, strict=True):
            captured.copy_(tensor)
        self._graph.replay()
        return self._output
