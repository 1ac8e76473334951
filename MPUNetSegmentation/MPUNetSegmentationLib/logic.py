"""The module's API, for Slicer's console and for the panel. It needs no widget."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from mpunet.analysis.measurements import Measurement
from mpunet.io.output_formats import check_margin, get_output_format
from mpunet.models.registry import ModelName, find_model
from mpunet.reporting.csv import write_csv
from mpunet.reporting.measurement_table import build_measurement_table
from mpunet.utils.errors import InputError
from mpunet.worker.protocol import SegmentRequest
from MPUNetSegmentationLib.execution.coroutines import Coroutine, CoroutineRunner, run_blocking
from MPUNetSegmentationLib.execution.job import (
    CancelledError,
    Job,
    ProgressCallback,
    SegmentationError,
)
from MPUNetSegmentationLib.execution.measurement import measure_result
from MPUNetSegmentationLib.execution.output_job import Output, OutputJob
from MPUNetSegmentationLib.execution.study_jobs import LinkJob, SegmentationJob
from MPUNetSegmentationLib.execution.worker_client import WorkerClient
from MPUNetSegmentationLib.mrml import edit_tracking
from MPUNetSegmentationLib.mrml.loaded_labels import get_result_metadata
from MPUNetSegmentationLib.mrml.result_attributes import set_psa
from MPUNetSegmentationLib.mrml.sequence_nodes import get_aligned_nodes
from MPUNetSegmentationLib.setup import dependencies

ErrorCallback = Callable[[Exception], object]


class MPUNetSegmentationLogic(ScriptedLoadableModuleLogic):
    """Runs one job at a time, in a worker process that is reused between runs.

    Attributes:
        idle_seconds: The timeout after which an idle worker is stopped, to free its memory.
        worker: None until it is needed, and after it has been stopped.
    """

    idle_seconds: float = 300

    def __init__(self) -> None:
        super().__init__()
        self.worker: WorkerClient | None = None
        self._job: Job[Any] | None = None
        self._runner: CoroutineRunner[Any] | None = None
        self._on_error: ErrorCallback = logging.error
        self._idle_timer = qt.QTimer()
        self._idle_timer.setSingleShot(True)
        self._idle_timer.connect("timeout()", self._stop_worker)
        edit_tracking.start_edit_tracking()

    @property
    def running(self) -> bool:
        return self._job is not None

    def segment(self, model: ModelName, **arguments: Any) -> Any:
        """Segment volume nodes, blocking until the result is in the scene.

        Args:
            model: A bundled model's name, or an exported model's path.
            **arguments: The volume nodes by sequence key, of which None is ignored, and:
                name: The new node's name. By default it is derived from the reference volume's.
                regions: Add the nested regions as overlapping segments.
                uncertainty: Add an uncertainty volume.
                device: "auto", "cpu" or "cuda".
                any_examination: Allow DICOM series of different patients or studies.
                override_checks: Keep doubtful sequences, and lift an OverridableInputError.
                on_progress: Called with the stage's name and the progress, from 0 to 1.

        Returns:
            A new vtkMRMLSegmentationNode. Its warnings are logged.

        Raises:
            InputError: The model or a volume is invalid.
            SegmentationError: Another run is active, a package is missing, or the run failed.
        """
        node = self._run_job(SegmentationJob(find_model(model), **arguments))
        for warning in self.warnings(node):
            logging.warning(warning)
        return node

    def start(
        self,
        model: ModelName,
        *,
        on_done: Callable[[Any], object],
        on_error: ErrorCallback = logging.error,
        **arguments: Any,
    ) -> None:
        """Segment without blocking. Exactly one callback is called later, from the event loop.

        Args:
            model: As for `segment`.
            on_done: Called with the new vtkMRMLSegmentationNode.
            on_error: Called with the exception that ended the run.
            **arguments: As for `segment`.

        Raises:
            InputError: The model or a node is invalid. Errors in voxel values go to `on_error`.
            SegmentationError: Another run is active, or a package is missing.
        """
        self._run_job(SegmentationJob(find_model(model), **arguments), on_done, on_error)

    def link(
        self,
        node: Any,
        model: ModelName,
        /,
        *,
        on_done: Callable[[Any], object] | None = None,
        on_error: ErrorCallback = logging.error,
        **arguments: Any,
    ) -> Any:
        """Make a result of loaded labels, by checking and aligning their scans.

        Args:
            node: A segmentation node, or a label map node with the model's label values.
            model: As for `segment`.
            on_done: If provided, the call does not block, and ends as `start` does.
            on_error: As for `start`.
            **arguments: The volume nodes, `any_examination`, `override_checks` and `on_progress`,
                as for `segment`.

        Returns:
            The result: `node` itself, or a new segmentation for a label map. None with `on_done`.

        Raises:
            InputError: The labels do not belong to the model or the volumes, or as `segment`.
            SegmentationError: As `segment`.
        """
        return self._run_job(LinkJob(node, find_model(model), **arguments), on_done, on_error)

    def cancel(self) -> None:
        """Stop the job that runs without blocking, if any. Its `on_error` gets a CancelledError."""
        if self._runner:
            self._runner.stop()
            self._on_error(CancelledError(_("Cancelled.")))

    def warm_up(self, model: ModelName, device: str = "auto") -> None:
        """Have the worker load PyTorch and a model, unless it is busy or a package is missing.

        Args:
            model: As for `segment`.
            device: As for `segment`.

        Raises:
            InputError: `model` is invalid.
        """
        if not self.running and not dependencies.list_missing_packages():
            self._ensure_worker().send_request(
                SegmentRequest(str(find_model(model).directory), device)
            )
            self._start_idle_timer()

    def shut_down(self) -> None:
        """Cancel, and stop the worker. The next run starts a new one."""
        self.cancel()
        self._stop_worker()

    def warnings(self, node: Any) -> tuple[str, ...]:
        """Return the warnings stored with a result.

        Args:
            node: A result of `segment` or `start`.

        Raises:
            InputError: `node` is not such a result.
        """
        return get_result_metadata(node).warnings

    def measure(self, node: Any, psa: float | None = None) -> list[Measurement]:
        """Measure a result, including the user's edits.

        Args:
            node: A result, or a loaded segmentation with a bundled model's segments.
            psa: The prostate-specific antigen in ng/mL, which is then stored with `node`.

        Returns:
            A row for each segment, region and lesion, or the gland.

        Raises:
            InputError: `node` is not such a result.
        """
        if psa is not None:
            set_psa(node, psa)
        return run_blocking(measure_result(node)).rows

    def save_measurements(self, node: Any, path: str | os.PathLike[str]) -> None:
        """Write the rows of `measure` as CSV.

        Args:
            node: A result of `segment` or `start`.
            path: The output file.

        Raises:
            InputError: `node` is not such a result, or `path` cannot be written.
        """
        columns, rows = build_measurement_table(
            self.measure(node), get_result_metadata(node).report
        )
        write_csv(Path(path), columns, rows)

    def get_aligned_volumes(self, node: Any) -> dict[str, Any]:
        """Return by sequence key the volume nodes that overlay the result `node`."""
        return get_aligned_nodes(node)

    def get_dropped_sequences(self, node: Any) -> dict[str, str]:
        """Return by sequence key why a volume was not used for the result `node`."""
        return get_result_metadata(node).dropped_sequences

    def count_as(self, node: Any, segment_id: str, label: str | None) -> None:
        """Count a segment as one of the model's labels, in measurements, reports and exports.

        Args:
            node: As for `measure`.
            segment_id: The segment's id.
            label: The label's name; None for a separate structure.

        Raises:
            InputError: There is no such segment or label.
        """
        values = {None: 0} | {s.name: s.value for s in get_result_metadata(node).segments}
        if label not in values:
            message = _("label must be one of {names}, got {label!r}.")
            raise InputError(message.format(names=list(values), label=label))
        if not node.GetSegmentation().GetSegment(segment_id):
            message = _("segment_id must be one of {ids}, got {id!r}.")
            segment_ids = list(node.GetSegmentation().GetSegmentIDs())
            raise InputError(message.format(ids=segment_ids, id=segment_id))
        edit_tracking.count_segment_as(node, segment_id, values[label])

    def save_report(
        self,
        node: Any,
        path: str | os.PathLike[str],
        *,
        name_patient: bool = False,
        overwrite: bool = False,
        on_done: Callable[[Output], object] | None = None,
        on_error: ErrorCallback = logging.error,
        on_progress: ProgressCallback | None = None,
    ) -> Output | None:
        """Write the report of a result, including the user's edits.

        Args:
            node: A result of `segment`, `start` or `link`.
            path: A .pdf, .json or .csv file.
            name_patient: Print the DICOM patient's name and ID.
            overwrite: Replace a file that is not our own unedited output for this study.
            on_done: If provided, the call does not block, and ends as `start` does.
            on_error: As for `start`.
            on_progress: As for `segment`.

        Returns:
            What was written; None with `on_done`.

        Raises:
            InputError: `node` is not such a result, or `path` cannot be written.
            SegmentationError: As `segment`.
        """
        job = OutputJob(
            node, path, on_progress, is_report=True, name_patient=name_patient, overwrite=overwrite
        )
        return self._run_job(job, on_done, on_error)

    def export(
        self,
        node: Any,
        path: str | os.PathLike[str],
        *,
        margin_mm: float = 0.0,
        with_images: bool = False,
        overwrite: bool = False,
        on_done: Callable[[Output], object] | None = None,
        on_error: ErrorCallback = logging.error,
        on_progress: ProgressCallback | None = None,
    ) -> Output | None:
        """Export a result, including the user's edits, in the coordinates of its scan's file.

        Args:
            node: A result of `segment`, `start` or `link`.
            path: Its suffix selects the format, which cannot be NIfTI.
            margin_mm: If not 0, add a structure of all labels expanded by this margin.
            with_images: For DICOM of a scan that is not DICOM, write it as a new series too.
            overwrite: As for `save_report`, as are the callbacks.

        Returns:
            What was written; None with `on_done`.

        Raises:
            InputError: `node` is not such a result, or `path` cannot be written.
            SegmentationError: As `segment`.
        """
        output_format = get_output_format(Path(path))
        if output_format.suffix.startswith(".nii"):  # the engine writes it with nibabel
            message = _("{path} cannot be written in Slicer: use .nrrd, or Slicer's own export.")
            raise InputError(message.format(path=path))
        check_margin(margin_mm, output_format)
        options = {"margin_mm": float(margin_mm), "with_images": with_images}
        job = OutputJob(node, path, on_progress, is_report=False, overwrite=overwrite, **options)
        return self._run_job(job, on_done, on_error)

    def _run_job[T](
        self,
        job: Job[T],
        on_done: Callable[[T], object] | None = None,
        on_error: ErrorCallback = logging.error,
    ) -> T | None:
        """Run `job` to its end; or, with `on_done`, start it."""

        def wrap_callback(callback: Callable[[Any], object]) -> Callable[[Any], None]:
            def end_job_and_call(value: Any) -> None:
                self._end_job()
                callback(value)

            return end_job_and_call

        coroutine = self._begin_job(job)
        if on_done:
            self._on_error = wrap_callback(on_error)
            self._runner = CoroutineRunner(coroutine, wrap_callback(on_done), self._on_error)
            return None
        try:
            return run_blocking(coroutine)
        finally:
            self._end_job()

    def _begin_job[T](self, job: Job[T]) -> Coroutine[T]:
        if self.running:
            raise SegmentationError(_("Another run is active: wait for it, or cancel it."))
        if dependencies.list_missing_packages():
            raise SegmentationError(dependencies.format_missing_packages_message())
        coroutine = job.run(self._ensure_worker())
        self._job = job
        self._idle_timer.stop()
        return coroutine

    def _end_job(self) -> None:
        if self._job and not self._job.worker_idle:
            self._stop_worker()
        self._job = self._runner = None
        self._start_idle_timer()

    def _start_idle_timer(self) -> None:
        self._idle_timer.start(round(1000 * self.idle_seconds))

    def _ensure_worker(self) -> WorkerClient:
        if not self.worker or not self.worker.alive:
            self._stop_worker()
            self.worker = WorkerClient()
        return self.worker

    def _stop_worker(self) -> None:
        if self.worker:
            self.worker.stop()
            self.worker = None
