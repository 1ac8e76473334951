"""Opening a model's predictor, here or in a child process. This module does not import torch.

Importing torch takes as long as reading and checking a study, and holds the GIL. A command that
segments one study therefore gives torch a process of its own.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from mpunet.networks import server
from mpunet.utils.errors import InputError

if TYPE_CHECKING:  # the child starts before NumPy loads
    import numpy as np
    from numpy.typing import NDArray

    from mpunet.models.registry import Model
    from mpunet.networks.prediction import Prediction
    from mpunet.networks.predictor import Predictor

type AnyPredictor = Predictor | RemotePredictor


class NetworkProcess:
    """A child process that runs `server`. Threads take turns to use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", server.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )

    def send_request(self, request: object, progress: Callable[[float], None]) -> Any:
        """Return the final reply to `request`, after passing the fractions to `progress`.

        Raises:
            InputError: The process has ended. An exception that it sends is raised too.
        """
        with self._lock:
            try:
                server.send_message(cast(BinaryIO, self._process.stdin), request)
                while isinstance(reply := pickle.load(cast(BinaryIO, self._process.stdout)), float):
                    progress(reply)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise InputError(
                    f"PyTorch's process ended with status {self._process.wait()}: "
                    "check the free memory, and that PyTorch is installed."
                ) from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        """End the process at once, so that an error need not wait for torch to load."""
        self._process.kill()
        with self._lock, suppress(OSError), self._process:  # closes the pipes, and waits
            pass


class RemotePredictor:
    """A `Predictor` in a `NetworkProcess`.

    Args:
        process: Loads the model before this returns.
        model: From `find_model`.
        device_name: "auto", "cpu" or "cuda".
    """

    def __init__(self, process: NetworkProcess, model: "Model", device_name: str) -> None:
        self.config, self._process, self._key = model.config, process, (model, device_name)
        self.device_name: str = process.send_request(self._key, lambda _: None)[0]

    def predict(
        self,
        channels: "NDArray[np.floating]",
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> "Prediction":
        """As `Predictor.predict`."""
        self.device_name, prediction = self._process.send_request((*self._key, channels), progress)
        return cast("Prediction", prediction)


_active_process: NetworkProcess | None = None


@contextmanager
def use_network_process() -> Iterator[None]:
    """Start a `NetworkProcess` for `open_predictor`. Its predictors do not outlive the context."""
    global _active_process
    _active_process = process = NetworkProcess()
    try:
        yield
    finally:
        _active_process = None
        process.kill()


def open_predictor(model: "Model", device_name: str) -> AnyPredictor:
    """As `load_predictor`, but within `use_network_process` the networks run in that process."""
    if _active_process:
        return RemotePredictor(_active_process, model, device_name)
    from mpunet.networks.predictor import load_predictor

    return load_predictor(model, device_name)
