"""The job that writes a report or an export of a result, as it is now."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from mpunet.utils.errors import InputError
from mpunet.worker import protocol
from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.execution.job import Job, ProgressCallback
from MPUNetSegmentationLib.execution.worker_client import WorkerClient
from MPUNetSegmentationLib.mrml import segment_labels, sequence_nodes
from MPUNetSegmentationLib.mrml.geometry import get_world_to_parent_lps
from MPUNetSegmentationLib.mrml.loaded_labels import get_result_metadata
from MPUNetSegmentationLib.mrml.result_attributes import SOURCE_ROLE, get_psa
from MPUNetSegmentationLib.mrml.scan_files import describe_scans
from MPUNetSegmentationLib.mrml.volume_nodes import check_volume_node, needs_resampling


@dataclasses.dataclass(frozen=True)
class Output:
    """The files of a report or an export, the named one first, and what to check in them."""

    paths: tuple[Path, ...]
    warnings: tuple[str, ...]


class OutputJob(Job[Output]):
    """Sends a result with its aligned sequences, and has the worker write it.

    Args:
        node: A result that is linked to its scans.
        path: The output file.
        on_progress: As for `Job`.
        **options: `is_report` and the other options of an OutputRequest.

    Raises:
        InputError: `node` is not such a result.
    """

    def __init__(
        self,
        node: Any,
        path: str | os.PathLike[str],
        on_progress: ProgressCallback | None,
        **options: Any,
    ) -> None:
        self._node, self._metadata, self._options = node, get_result_metadata(node), options
        self._path = Path(path).expanduser().absolute()  # the worker has its own working directory
        nodes = sequence_nodes.get_aligned_nodes(node)
        if not sequence_nodes.is_linked(node):
            message = _("'{name}' is not linked to its scans: load and link them first.")
            raise InputError(message.format(name=node.GetName()))
        if needs_resampling(node, node.GetNodeReference(SOURCE_ROLE)):
            message = _(
                "A non-linear transform lies between '{name}' and its scan: harden it first."
            )
            raise InputError(message.format(name=node.GetName()))
        for key, volume_node in nodes.items():
            check_volume_node(key, volume_node)
        super().__init__(nodes, on_progress)

    def _execute(self, worker: WorkerClient) -> Coroutine[Output]:
        node, metadata = self._node, self._metadata
        state = segment_labels.read_labels(node, metadata)
        if state.overlap_error:
            raise state.overlap_error
        world_to_scan = get_world_to_parent_lps(node.GetNodeReference(SOURCE_ROLE))
        input_nodes = sequence_nodes.get_input_nodes(node)
        yield from self._send_volume(worker, protocol.LABELS_VOLUME, state.labels)
        extra_segments = []
        for index, extra in enumerate(segment_labels.read_extra_segments(node, metadata)):
            extra_segments.append(extra.label)
            name = protocol.EXTRA_SEGMENT_VOLUME.format(index=index)
            yield from self._send_volume(worker, name, extra.mask)
        yield from self._send_scans(worker, metadata.reference)
        scans = yield from describe_scans(input_nodes)
        request = protocol.OutputRequest(
            path=str(self._path),
            metadata=metadata,
            scans=scans,
            origin=state.origin,
            world_to_scan=world_to_scan.tolist(),
            psa=get_psa(node),
            extra_segments=tuple(extra_segments),
            **self._options,
        )
        event = yield from self._await_answer(worker, request)
        return Output(tuple(map(Path, event.paths)), event.warnings)
