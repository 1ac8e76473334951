"""The jobs that check and align a study: segmenting it, and linking existing labels to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from mpunet.imaging.study import check_same_dicom_study
from mpunet.models.registry import Model
from mpunet.models.sequences import check_sequences
from mpunet.worker import protocol
from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.execution.job import CancelledError, Job, ProgressCallback, SentVolume
from MPUNetSegmentationLib.execution.worker_client import WorkerClient
from MPUNetSegmentationLib.mrml import loaded_labels, result_nodes, sequence_nodes
from MPUNetSegmentationLib.mrml.scan_files import describe_scans
from MPUNetSegmentationLib.mrml.volume_nodes import (
    check_volume_node,
    format_source_name,
    get_dicom_study_id,
)


class _StudyJob(Job[Any]):
    """Its result is a vtkMRMLSegmentationNode that references its aligned sequences.

    Args:
        model: The model whose checks apply.
        arguments: Volume nodes by sequence key, of which None is ignored, and `override_checks`.
        any_examination: Allow DICOM series of different patients or studies.
        on_progress: As for `Job`.

    Raises:
        InputError: The nodes are not a valid study for `model`.
    """

    def __init__(
        self,
        model: Model,
        arguments: Mapping[str, Any],
        any_examination: bool,
        on_progress: ProgressCallback | None,
    ) -> None:
        nodes = {key: node for key, node in arguments.items() if node is not None}
        # Not a named parameter, because a stored model may have a sequence of this name.
        is_option = "override_checks" not in model.config.task.sequence_keys
        override_checks = is_option and bool(nodes.pop("override_checks", False))
        self._model = model
        self._options = {
            "any_examination": bool(any_examination),
            "override_checks": override_checks,
        }
        check_sequences(nodes, model.config)
        for key, node in nodes.items():
            check_volume_node(key, node)
        if not any_examination:  # the worker also checks series that are not in the database
            check_same_dicom_study(
                (format_source_name(node), get_dicom_study_id(node)) for node in nodes.values()
            )
        super().__init__(nodes, on_progress)

    def _create_aligned_nodes(
        self, event: protocol.ResultEvent, sent: Mapping[str, SentVolume]
    ) -> Coroutine[dict[str, Any]]:
        """Return each sequence's own node if it needs no moving, else a copy outside the scene."""
        world_to_parent, aligned_nodes = sent[event.metadata.reference].world_to_parent, {}
        for key in event.metadata.sequences:
            transform = np.array(event.transforms.get(key, np.eye(4)))
            aligned_nodes[key] = yield from sequence_nodes.create_aligned_node(
                self.nodes[key], sent[key].volume, transform, world_to_parent
            )
        return aligned_nodes


class SegmentationJob(_StudyJob):
    """Segments volume nodes into a new node. Its arguments are those of the logic's `segment`."""

    def __init__(
        self,
        model: Model,
        *,
        name: str | None = None,
        regions: bool = False,
        uncertainty: bool = False,
        device: str = "auto",
        any_examination: bool = False,
        on_progress: ProgressCallback | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(model, arguments, any_examination, on_progress)
        self._name, self._device = name, device
        self._adds_regions, self._adds_uncertainty = regions, uncertainty

    def _execute(self, worker: WorkerClient) -> Coroutine[Any]:
        sent = yield from self._send_scans(worker, self._model.config.task.reference)
        scans = yield from describe_scans(self.nodes)
        request = protocol.SegmentRequest(
            str(self._model.directory), self._device, scans, **self._options
        )
        event = yield from self._await_answer(worker, request)
        labels = protocol.pop_volume(worker.directory, protocol.LABELS_VOLUME)
        uncertainty = protocol.pop_volume(worker.directory, protocol.UNCERTAINTY_VOLUME)
        aligned_nodes = yield from self._create_aligned_nodes(event, sent)
        metadata, source = event.metadata, sent[event.metadata.reference].grid_node
        to_parent = sent[metadata.reference].world_to_parent
        name = self._name or f"{source.GetName()} {metadata.model_title}"
        node = result_nodes.add_segmentation_node(
            name,
            metadata,
            labels.apply_transform(to_parent),
            source,
            "automatic",
            self._adds_regions,
        )
        sequence_nodes.link_sequences(node, source, self.nodes, aligned_nodes)
        if self._adds_uncertainty:
            result_nodes.add_uncertainty_node(node, uncertainty.apply_transform(to_parent), source)
        return node


class LinkJob(_StudyJob):
    """Links loaded labels to their scans. Its arguments are those of the logic's `link`."""

    def __init__(
        self,
        labels_node: Any,
        model: Model,
        /,
        *,
        any_examination: bool = False,
        on_progress: ProgressCallback | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(model, arguments, any_examination, on_progress)
        self._labels_node = labels_node
        self._metadata, self._labels = loaded_labels.read_loaded_labels(labels_node, model)

    def _execute(self, worker: WorkerClient) -> Coroutine[Any]:
        sent = yield from self._send_scans(worker, self._model.config.task.reference)
        yield from self._send_volume(worker, protocol.LABELS_VOLUME, self._labels)
        scans = yield from describe_scans(self.nodes)
        request = protocol.AlignRequest(self._metadata, scans, **self._options)
        event = yield from self._await_answer(worker, request)
        aligned_nodes = yield from self._create_aligned_nodes(event, sent)
        if self._labels_node.GetScene() is None:
            message = _("'{name}' was removed, so the run was stopped.")
            raise CancelledError(message.format(name=self._labels_node.GetName()))
        source = sent[event.metadata.reference].grid_node
        node = loaded_labels.convert_to_result(
            self._labels_node, self._model, event.metadata, source
        )
        sequence_nodes.link_sequences(node, source, self.nodes, aligned_nodes)
        return node
