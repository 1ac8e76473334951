"""Slicer's side of the worker protocol: the process, its requests and its events."""

import contextlib
import tempfile
from pathlib import Path

from mpunet.worker import protocol
from MPUNetSegmentationLib.execution import python_process

_ENTRY_POINT = Path(__file__).with_name("run_worker.py")
_LOG_FILE = "log.txt"


class WorkerClient:
    """Starts a worker process, and communicates with it without waiting for it.

    Attributes:
        directory: The exchange directory.
        pid: The interpreter's process id, once the worker has reported it.
        device: A description of the device that the worker last reported.
    """

    def __init__(self) -> None:
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="mpunet-", ignore_cleanup_errors=True
        )
        self.directory = Path(self._temporary_directory.name)
        self.pid: int | None = None
        self.device: str | None = None
        self._request_count = self._bytes_read = 0
        self._pending_events: list[protocol.RequestEvent] = []
        self._events_file = self.directory / protocol.EVENTS_FILE
        self._events_file.touch()
        self._log_file = self.directory / _LOG_FILE
        self._process = python_process.start_script(
            _ENTRY_POINT, str(self.directory), self._log_file
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def send_request(self, request: protocol.Request) -> int:
        """Send `request`, whose volumes have been written, and return the id of its events."""
        self._request_count += 1
        assert self._process.stdin
        with contextlib.suppress(OSError):  # the job that awaits the result reports a dead worker
            protocol.write_request(self.directory, self._request_count, request)
            self._process.stdin.write(b"%d\n" % self._request_count)
        return self._request_count

    def poll_events(self) -> None:
        """Read the new events, updating `pid` and `device`."""
        with contextlib.suppress(FileNotFoundError), self._events_file.open("rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if line.endswith(b"\n"):
                    self._bytes_read += len(line)
                    self._record_event(protocol.decode_event(line))

    def pop_events(self, request_id: int) -> list[protocol.RequestEvent]:
        """Return the new events of `request_id`, and discard those of other requests."""
        self.poll_events()
        events, self._pending_events = self._pending_events, []
        return [event for event in events if event.request_id == request_id]

    def read_log_tail(self) -> str:
        """Return the end of the worker's standard output and standard error."""
        return python_process.read_log_tail(self._log_file)

    def stop(self) -> None:
        """Kill the worker, and delete the exchange directory."""
        self.poll_events()
        python_process.kill_script(self._process, self.pid)
        self._temporary_directory.cleanup()

    def _record_event(self, event: protocol.Event) -> None:
        match event:
            case protocol.StartedEvent():
                self.pid = event.pid
            case protocol.ModelLoadedEvent():
                self.device = event.device
            case _:
                self._pending_events.append(event)
        if isinstance(event, protocol.ResultEvent) and event.metadata.device:
            self.device = event.metadata.device  # differs after a fallback from the GPU
