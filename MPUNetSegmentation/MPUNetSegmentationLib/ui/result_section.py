"""The panel's result: its figures, which are updated after each edit, and its warnings."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from mpunet.anatomy.report_registry import get_report_profile
from mpunet.worker.metadata import ResultMetadata
from MPUNetSegmentationLib.execution.coroutines import CoroutineRunner
from MPUNetSegmentationLib.execution.measurement import ResultMeasurements, measure_result
from MPUNetSegmentationLib.mrml.loaded_labels import find_metadata
from MPUNetSegmentationLib.mrml.parameter_node import ParameterNode
from MPUNetSegmentationLib.mrml.result_attributes import get_psa, set_psa
from MPUNetSegmentationLib.mrml.sequence_nodes import is_linked
from MPUNetSegmentationLib.ui.added_segments import AddedSegmentsSection
from MPUNetSegmentationLib.ui.measurement_view import MeasurementView
from MPUNetSegmentationLib.ui.review_section import ReviewSection

_DEBOUNCE_MS = 300


class ResultSection(VTKObservationMixin):
    """Binds the result widgets to the node that the parameter node references.

    Args:
        ui: The form's widgets by object name.
        parameters: The panel's state.

    Attributes:
        node: The displayed and observed vtkMRMLSegmentationNode. None if nothing is selected, or
            labels that can be measured only once they are linked.
    """

    def __init__(self, ui: Any, parameters: ParameterNode) -> None:
        super().__init__()
        self.ui, self._parameters = ui, parameters
        self.node: Any = None
        self._metadata: ResultMetadata | None = None
        self.review = ReviewSection(ui)
        self.added_segments = AddedSegmentsSection(ui.addedSegmentsFrame)
        self._view = MeasurementView(ui, self.review.show_target)
        self._runner: CoroutineRunner[ResultMeasurements] | None = None
        self._debounce_timer = qt.QTimer()
        self._debounce_timer.setSingleShot(True)
        self._debounce_timer.connect("timeout()", self._start_measurement)
        # Not currentNodeChanged: a selector also emits that, with None, after a scene import.
        ui.resultSelector.connect("nodeActivated(vtkMRMLNode*)", self._on_result_activated)
        ui.psaSpinBox.connect("valueChanged(double)", self._on_psa_changed)

    def select_result(self, node: Any) -> None:
        """Select `node`, which may be None, and show it in the slice views if it is a result."""
        self._parameters.result = node
        self.update_gui()
        if self.node:
            self.review.show_result()

    def clear_reference(self, node: Any) -> None:
        """Deselect `node` if it is selected."""
        if node is self._parameters.result:
            self.unbind_result()
            self._parameters.result = None

    def update_gui(self) -> None:
        """Update the widgets from the parameter node."""
        ui, selected = self.ui, self._parameters.result
        ui.resultSelector.setCurrentNode(selected)
        metadata = find_metadata(selected) if selected else None
        node = selected if metadata else None
        ui.resultFrame.visible = node is not None
        ui.linkFrame.visible = bool(selected and not is_linked(selected))
        ui.linkLabel.text = (
            _("To compare sequences, report or export, select this result's scans above.")
            if node
            else _("To measure these labels, select their model and their scans above.")
        )
        if node is not self.node or metadata != self._metadata:
            self.unbind_result()
            if metadata:
                self._bind_result(node, metadata)
        self.review.update_gui()

    def unbind_result(self) -> None:
        """Stop observing, measuring and showing the result."""
        self._stop_measurement()
        self.removeObservers()
        self.node = self._metadata = None
        self.ui.show3DButton.setSegmentationNode(None)
        self.ui.originLabel.text = ""
        self._show_warning("")
        self.review.set_result(None)
        self.added_segments.clear()
        self._view.clear()

    def _bind_result(self, node: Any, metadata: ResultMetadata) -> None:
        self.ui.psaFrame.visible = get_report_profile(metadata.report).uses_psa
        self.ui.psaSpinBox.value = get_psa(node) or 0
        self.node, self._metadata = node, metadata
        self.ui.show3DButton.setSegmentationNode(node)
        self.review.set_result(node)
        for event in (
            slicer.vtkSegmentation.SourceRepresentationModified,
            slicer.vtkSegmentation.SegmentAdded,
            slicer.vtkSegmentation.SegmentRemoved,
            slicer.vtkSegmentation.SegmentModified,
            slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
        ):
            self.addObserver(node, event, self._invalidate_measurements)
        self._start_measurement()

    def _on_result_activated(self, node: Any) -> None:
        if node is not self._parameters.result:
            self.select_result(node)

    def _on_psa_changed(self, psa: float) -> None:
        if self.node:
            set_psa(self.node, psa)
            self._invalidate_measurements()

    def _invalidate_measurements(self, caller: Any = None, event: Any = None) -> None:
        self._stop_measurement()
        self._view.set_outdated(True)
        self._debounce_timer.start(_DEBOUNCE_MS)

    def _start_measurement(self) -> None:
        self.review.clear_target()
        coroutine = measure_result(self.node)
        self._runner = CoroutineRunner(coroutine, self._show_measurements, self._show_warning)

    def _stop_measurement(self) -> None:
        self._debounce_timer.stop()
        if self._runner:
            self._runner.stop()

    def _show_warning(self, message: str | Exception) -> None:
        self.ui.warningLabel.text = str(message)
        self.ui.warningLabel.visible = bool(message)

    def _show_measurements(self, result: ResultMeasurements) -> None:
        warnings = [*result.warnings, *result.metadata.warnings]
        if not any(row.volume_ml for row in result.label_rows):
            warnings.insert(0, _("Nothing was found."))
        self._show_warning("\n".join(warnings))
        self.ui.originLabel.text = _format_origin(result)
        self.added_segments.show_segments(self.node, result.metadata)
        self._view.show_measurements(result)


def _format_origin(result: ResultMeasurements) -> str:
    metadata = result.metadata
    sentences = [
        {
            "automatic": _("Automatic, not edited."),
            "edited": _("Edited: semi-automatic."),
            "unknown": _("Not known whether edited."),
        }[result.origin]
    ]
    if metadata.sequences:
        sentences.append(_("From {names}.").format(names=", ".join(metadata.sequences.values())))
    return " ".join(sentences)
