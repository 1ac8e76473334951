"""The process that segments and writes for Slicer, so that torch and its failures stay out."""

import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from mpunet.utils.errors import InputError
from mpunet.utils.process import tune_allocator
from mpunet.worker import protocol

if TYPE_CHECKING:
    from mpunet.worker.handlers import RequestHandler


class WorkerServer:
    """Reads requests one at a time, and reports their errors.

    Args:
        directory: The exchange directory, which is deleted on exit.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._handler: RequestHandler | None = None

    def serve_requests(self) -> None:
        """Run until standard input closes, as it does when Slicer exits in any way."""
        tune_allocator()
        try:
            self._send_event(protocol.StartedEvent(os.getpid()))
            for line in sys.stdin:
                self._handle_request(int(line))
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)

    def _handle_request(self, request_id: int) -> None:
        try:
            # Imported here, so that Slicer learns the pid first, and the cause if an import fails.
            from mpunet.worker.handlers import RequestHandler

            self._handler = self._handler or RequestHandler(self.directory, self._send_event)
            self._handler.handle_request(
                request_id, protocol.pop_request(self.directory, request_id)
            )
        except InputError as error:
            types = protocol.INPUT_ERROR_TYPES.items()
            kind = next(kind for kind, error_type in types if isinstance(error, error_type))
            self._send_event(protocol.InputErrorEvent(request_id, str(error), kind))
        except Exception as error:
            message = _format_error(error)
            self._send_event(protocol.FailureEvent(request_id, message, traceback.format_exc()))

    def _send_event(self, event: protocol.Event) -> None:
        with (self.directory / protocol.EVENTS_FILE).open("ab") as file:
            file.write(protocol.encode_message(event))


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return "The computer ran out of memory: close other programs, or crop the volumes."
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, ImportError) or any(frame.name == "<module>" for frame in frames):
        return f"PyTorch or safetensors is missing or broken ({error}): install it again."
    return f"The run failed ({type(error).__name__}: {error})."
