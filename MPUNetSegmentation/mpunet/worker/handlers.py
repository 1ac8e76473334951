"""What the worker does for each kind of request."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.study import check_same_dicom_study
from mpunet.io.case_loading import align_labelled_case
from mpunet.io.label_readers import choose_label_reference, resample_to_scan
from mpunet.models.registry import find_model
from mpunet.pipeline import Segmenter
from mpunet.worker import cases, protocol
from mpunet.worker.metadata import ResultMetadata, create_metadata


class RequestHandler:
    """Answers requests, and keeps the last model loaded.

    Args:
        directory: The exchange directory.
        send_event: Passes an event to Slicer.
    """

    def __init__(self, directory: Path, send_event: Callable[[protocol.Event], None]) -> None:
        self.directory, self._send_event = directory, send_event
        self._segmenter: Segmenter | None = None
        self._device = ""

    def handle_request(self, request_id: int, request: protocol.Request) -> None:
        """Send the events that answer `request`, or raise the error that prevents that."""

        def send_progress(stage: str, progress: float) -> None:
            self._send_event(protocol.ProgressEvent(request_id, stage, progress))

        match request:
            case protocol.SegmentRequest() if not request.scans:
                self._get_segmenter(request.model, request.device)
            case protocol.SegmentRequest():
                self._send_result(request_id, *self._segment_study(request, send_progress))
            case protocol.AlignRequest():
                send_progress("Checking", 0.3)
                self._send_result(request_id, *self._align_study(request))
            case protocol.OutputRequest():
                send_progress("Writing", 0.3)
                self._send_event(protocol.OutputEvent(request_id, *self._write_output(request)))

    def _get_segmenter(self, model: str, device: str) -> Segmenter:
        segmenter = self._segmenter
        if not segmenter or (segmenter.model, self._device) != (find_model(model), device):
            segmenter = Segmenter(model, device)
            # Waits for torch: on Windows, imports can hang while another thread reads a pipe.
            self._send_event(protocol.ModelLoadedEvent(segmenter.predictor.device_name))
            self._segmenter, self._device = segmenter, device
        return segmenter

    def _segment_study(
        self, request: protocol.SegmentRequest, progress: Callable[[str, float], None]
    ) -> tuple[ResultMetadata, LabelledCase]:
        study = cases.pop_study(self.directory, request.scans)
        segmenter = self._get_segmenter(request.model, request.device)
        result = segmenter.segment_scans(
            study, request.any_examination, progress, override_checks=request.override_checks
        )
        protocol.write_volume(self.directory, protocol.LABELS_VOLUME, result.cropped_labels)
        protocol.write_volume(
            self.directory, protocol.UNCERTAINTY_VOLUME, result.cropped_uncertainty
        )
        metadata = dataclasses.replace(
            create_metadata(segmenter.model, result.segments),
            device=result.device,
            certainty=result.certainty,
        )
        case = result.to_labelled_case()
        return cases.describe_case(metadata, case, request.scans), case

    def _align_study(self, request: protocol.AlignRequest) -> tuple[ResultMetadata, LabelledCase]:
        study, metadata = cases.pop_study(self.directory, request.scans), request.metadata
        mask = protocol.pop_volume(self.directory, protocol.LABELS_VOLUME)
        study = {key: scan for key, scan in study.items() if key not in metadata.dropped_sequences}
        if not request.any_examination:
            check_same_dicom_study((scan.source, scan.dicom_study_id) for scan in study.values())
        model = find_model(metadata.model)
        reference = choose_label_reference(mask.grid, study, model.config.task)
        case = LabelledCase(
            model=model,
            study=study,
            reference=reference,
            labels=resample_to_scan(mask, study[reference], cases.LABELS_SOURCE),
            segments=metadata.segments,
            origin="unknown",
        )
        case = align_labelled_case(case, override_checks=request.override_checks)
        return cases.describe_case(metadata, case, request.scans), case

    def _write_output(
        self, request: protocol.OutputRequest
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the paths that were written, and the warnings' messages."""
        from mpunet.reporting.case_report import build_report
        from mpunet.reporting.export import export_case

        case, path = cases.pop_case(self.directory, request), Path(request.path)
        if request.is_report:
            build_report(case, patient=request.name_patient).save(path, overwrite=request.overwrite)
            return (request.path,), ()
        export = export_case(
            cases.transform_case(case, np.array(request.world_to_scan)),
            path,
            margin_mm=request.margin_mm,
            with_images=request.with_images,
            overwrite=request.overwrite,
        )
        return tuple(map(str, export.paths)), tuple(record.message for record in export.warnings)

    def _send_result(self, request_id: int, metadata: ResultMetadata, case: LabelledCase) -> None:
        transforms = {key: matrix.tolist() for key, matrix in case.transforms.items()}
        self._send_event(protocol.ResultEvent(request_id, metadata, transforms))
