"""What all requests to the worker share: sending volume nodes, and awaiting the answer."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from mpunet.imaging.volume import Transform, Volume, convert_ras_lps
from mpunet.worker import protocol
from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.execution.worker_client import WorkerClient
from MPUNetSegmentationLib.mrml.geometry import get_ijk_to_ras
from MPUNetSegmentationLib.mrml.volume_nodes import (
    format_source_name,
    get_volume,
    needs_resampling,
    resample_to_reference,
)

ProgressCallback = Callable[[str, float], object]

_POLL_INTERVAL_SECONDS = 0.02


class SegmentationError(RuntimeError):
    """A run failed or was stopped, although its inputs are valid."""


class CancelledError(SegmentationError):
    """A run was cancelled, or one of its inputs was removed or changed."""


@dataclass(frozen=True)
class SentVolume:
    """A volume as the worker received it, and the node on whose grid it lies."""

    volume: Volume
    grid_node: Any

    @property
    def world_to_parent(self) -> Transform:
        """Undoes the parent transforms of `grid_node`, as they were when it was sent."""
        index_to_parent = convert_ras_lps(get_ijk_to_ras(self.grid_node))
        return np.asarray(index_to_parent @ np.linalg.inv(self.volume.index_to_lps))


class Job[T]:
    """One request to the worker. Subclasses validate their arguments on construction.

    Args:
        nodes: The volume nodes to send, by sequence key.
        on_progress: Called with the stage's name and the progress, from 0 to 1.

    Attributes:
        worker_idle: False while the worker may have this job's request or volumes.
    """

    def __init__(self, nodes: Mapping[str, Any], on_progress: ProgressCallback | None) -> None:
        self.nodes, self.worker_idle = nodes, True
        self._on_progress = on_progress or (lambda stage, progress: None)
        self._initial_geometry = {key: _get_geometry(node) for key, node in nodes.items()}

    def run(self, worker: WorkerClient) -> Coroutine[T]:
        """Run the job. The scene is not changed unless the worker succeeds.

        Args:
            worker: A running worker that no other job is using.

        Returns:
            A coroutine with the job's result.

        Raises:
            InputError: The engine rejected the request.
            CancelledError: An input was removed from the scene, or its grid changed.
            SegmentationError: The worker failed or exited.
        """
        coroutine = self._execute(worker)
        while True:
            self._check_inputs_unchanged()
            try:
                yield next(coroutine)
            except StopIteration as stop:
                result: T = stop.value
                return result

    def _execute(self, worker: WorkerClient) -> Coroutine[T]:
        raise NotImplementedError

    def _send_volume(self, worker: WorkerClient, name: str, volume: Volume) -> Coroutine[None]:
        self.worker_idle = False
        for _chunk in protocol.write_volume_chunks(worker.directory, name, volume):
            yield 0

    def _send_scans(
        self, worker: WorkerClient, reference_key: str
    ) -> Coroutine[dict[str, SentVolume]]:
        self.worker_idle = False
        self._on_progress(_("Starting"), 0.0)
        reference = self.nodes.get(reference_key, next(iter(self.nodes.values())))
        sent = {}
        for key, node in self.nodes.items():
            if needs_resampling(node, reference):
                volume = yield from resample_to_reference(node, reference)
                sent[key] = SentVolume(volume, reference)
            else:
                sent[key] = SentVolume(get_volume(node), node)
            yield from self._send_volume(worker, key, sent[key].volume)
        return sent

    def _await_answer(self, worker: WorkerClient, request: protocol.Request) -> Coroutine[Any]:
        """Send `request`, and return its ResultEvent or OutputEvent."""
        request_id = worker.send_request(request)
        while True:
            was_alive = worker.alive  # before polling, so that no last event is lost
            for event in worker.pop_events(request_id):
                match event:
                    case protocol.ProgressEvent():
                        self._on_progress(_(event.stage), event.progress)
                        yield 0
                    case protocol.InputErrorEvent():
                        self.worker_idle = True
                        raise protocol.INPUT_ERROR_TYPES[event.kind](event.message)
                    case protocol.FailureEvent():
                        logging.error(event.traceback)
                        raise SegmentationError(event.message)
                    case _:
                        self.worker_idle = True
                        return event
            if not was_alive:
                logging.error("MPU-Net's worker exited. End of its log: %s", worker.read_log_tail())
                raise SegmentationError(_format_exit_message(worker))
            yield _POLL_INTERVAL_SECONDS

    def _check_inputs_unchanged(self) -> None:
        for key, node in self.nodes.items():
            if node.GetScene() is None or _get_geometry(node) != self._initial_geometry[key]:
                message = _("{source} was removed or changed, so the run was stopped.")
                raise CancelledError(message.format(source=format_source_name(node)))


def _format_exit_message(worker: WorkerClient) -> str:
    if worker.pid is None:
        message = _("The segmentation process could not start (exit code {code}). {output}")
    elif worker.device is None:
        message = _(
            "The segmentation process ended before it had loaded PyTorch and the model (exit code "
            "{code}). If this recurs, install PyTorch again. {output}"
        )
    else:
        return _(
            "The segmentation process ended unexpectedly, most likely for lack of memory: close "
            "other programs and try again."
        )
    last_line = worker.read_log_tail().strip().rpartition("\n")[2]
    return message.format(code=worker.exit_code, output=last_line).strip()


def _get_geometry(node: Any) -> object:
    image = node.GetImageData()
    return image and image.GetDimensions(), get_ijk_to_ras(node).tolist()
