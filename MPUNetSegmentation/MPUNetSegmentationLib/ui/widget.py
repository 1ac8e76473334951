"""The module's panel."""

import functools
import html
from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from mpunet.utils.errors import InputError, OverridableInputError
from mpunet.worker.metadata import ResultMetadata
from MPUNetSegmentationLib.execution.job import SegmentationError
from MPUNetSegmentationLib.logic import MPUNetSegmentationLogic
from MPUNetSegmentationLib.mrml.loaded_labels import (
    SEGMENTATION_CLASS,
    find_metadata,
    get_result_metadata,
)
from MPUNetSegmentationLib.mrml.parameter_node import ParameterNode
from MPUNetSegmentationLib.mrml.volume_nodes import SCALAR_VOLUME_CLASS
from MPUNetSegmentationLib.ui.dependency_section import DependencySection
from MPUNetSegmentationLib.ui.input_section import InputSection, list_scans
from MPUNetSegmentationLib.ui.output_section import OutputSection
from MPUNetSegmentationLib.ui.result_section import ResultSection

_POLL_INTERVAL_MS = 500


class MPUNetSegmentationWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Connects the sections to the logic and the scene."""

    def __init__(self, parent: Any = None) -> None:
        # The mixin goes first: with no parent, the base class calls setup() at once.
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        form = slicer.util.loadUI(self.resourcePath("UI/MPUNetSegmentation.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        form.setMRMLScene(slicer.mrmlScene)
        self.logic = MPUNetSegmentationLogic()
        self._parameters = ParameterNode(self.logic.getParameterNode())
        self._new_nodes: list[Any] = []
        # The last run that `override_checks` would change, with the inputs that it had.
        self._overridable_run: tuple[Callable[..., object], object] | None = None
        self.inputs = InputSection(self.ui, self._parameters)
        self.results = ResultSection(self.ui, self._parameters)
        self.outputs = OutputSection(self.ui, self.logic, self._on_progress, self._update_gui)
        self.dependencies = DependencySection(
            self.ui, self._on_installation_started, self._on_installation_ended
        )
        self.ui.segmentButton.connect("clicked()", lambda: self._start_run(self._segment))
        self.ui.linkButton.connect("clicked()", self._on_link_clicked)
        self.ui.overrideButton.connect("clicked()", self._on_override_clicked)
        self.ui.cancelButton.connect("clicked()", self.logic.cancel)
        self._poll_timer = qt.QTimer()
        self._poll_timer.connect("timeout()", self._update_device_label)
        self._poll_timer.connect("timeout()", lambda: _reserve_height(form))
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_close_started)
        self.addObserver(scene, scene.EndCloseEvent, self._observe_parameter_node)
        self.addObserver(scene, scene.EndImportEvent, self._observe_parameter_node)
        self.addObserver(scene, scene.NodeAddedEvent, self._on_node_added)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._on_batch_process_ended)
        # Before the selectors, which would select an adjacent node, possibly another patient's.
        self.addObserver(
            scene, scene.NodeAboutToBeRemovedEvent, self._on_node_about_to_be_removed, priority=100
        )
        self._observe_parameter_node()
        self.inputs.select_volumes_by_name()

    def enter(self) -> None:
        self.dependencies.update_gui()
        self._update_gui()
        self._warm_up_worker()
        self._poll_timer.start(_POLL_INTERVAL_MS)

    def exit(self) -> None:
        self._poll_timer.stop()

    def cleanup(self) -> None:
        self.exit()
        self.removeObservers()
        self.logic.shut_down()
        self.dependencies.stop_installation()
        self.results.unbind_result()

    def _observe_parameter_node(self, caller: Any = None, event: Any = None) -> None:
        self.removeObservers(self._update_gui)
        self._parameters.node = self.logic.getParameterNode()
        self.addObserver(self._parameters.node, vtk.vtkCommand.ModifiedEvent, self._update_gui)
        self._new_nodes.clear()  # keeps the selection that an imported scene stores
        self._update_gui()
        # Again, because selectors that observe the same event later clear their selection.
        qt.QTimer.singleShot(0, self._update_gui)

    def _on_scene_close_started(self, caller: Any, event: Any) -> None:
        self.logic.cancel()
        self.results.review.leave_side_by_side()
        self._show_error("")

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, caller: Any, event: Any, node: Any) -> None:
        if node.IsA(SCALAR_VOLUME_CLASS) or node.IsA(SEGMENTATION_CLASS):
            self._new_nodes.append(node)
            # Deferred, because the node's name and voxels are set after it is added.
            qt.QTimer.singleShot(0, self._select_new_nodes)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_about_to_be_removed(self, caller: Any, event: Any, node: Any) -> None:
        self.inputs.clear_reference(node)
        self.results.clear_reference(node)
        if node.IsA(SCALAR_VOLUME_CLASS):  # a result may lose a sequence, the scene its last scan
            qt.QTimer.singleShot(0, self._update_gui)

    def _on_batch_process_ended(self, caller: Any, event: Any) -> None:
        qt.QTimer.singleShot(0, self._update_gui)

    def _select_new_nodes(self) -> None:
        nodes, self._new_nodes = self._new_nodes, []
        self.inputs.select_volumes_by_name(nodes)
        if any(node in nodes for node in list_scans()):
            self.results.review.leave_side_by_side()
        for node in nodes:
            is_free = not self._parameters.result and not self.logic.running
            if is_free and node.GetScene() and find_metadata(node):
                self._parameters.result = node
        self._update_gui()

    def _update_gui(self, caller: Any = None, event: Any = None) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        self.inputs.update_gui()
        self.results.update_gui()
        running = self.logic.running
        if self.dependencies.installing:
            validation_error = _("Packages are being installed.")
        elif self.dependencies.packages_missing:
            validation_error = _("Install the missing packages first.")
        else:
            validation_error = self.inputs.get_validation_error()
        self.ui.inputsFrame.enabled = self.ui.installButton.enabled = not running
        self.ui.progressFrame.visible = running
        tool_tip = _("Another run is active.") if running else validation_error
        for button in (self.ui.segmentButton, self.ui.linkButton):
            button.enabled = not tool_tip
            button.toolTip = f"<p>{html.escape(tool_tip)}</p>" if tool_tip else ""
        if self._overridable_run and self._overridable_run[1] != self._get_inputs():
            self._overridable_run = None
        self.ui.overrideButton.visible = bool(self._overridable_run and not tool_tip)
        self.outputs.update_gui(self.results.node, not (running or self.dependencies.installing))
        self.ui.validationLabel.text = validation_error
        self.ui.validationLabel.visible = bool(validation_error)

    def _get_inputs(self) -> object:
        return self._parameters.model_name, self.inputs.volumes, self._parameters.result

    def _warm_up_worker(self) -> None:
        if self.inputs.model and not self.dependencies.installing:
            self.logic.warm_up(self._parameters.model_name, self.inputs.options["device"])

    def _update_device_label(self) -> None:
        if worker := self.logic.worker:
            worker.poll_events()
            if worker.device:
                self.ui.deviceLabel.text = _("Device: {device}").format(device=worker.device)

    def _show_error(self, message: str) -> None:
        self.ui.errorLabel.text = message
        self.ui.errorLabel.visible = bool(message)

    def _on_installation_started(self) -> None:
        self.logic.shut_down()  # on Windows, a running worker locks PyTorch's files
        self._update_gui()

    def _on_installation_ended(self) -> None:
        self._update_gui()
        self._warm_up_worker()

    def _on_link_clicked(self) -> None:
        self._start_run(functools.partial(self._link, self._parameters.result))

    def _on_override_clicked(self) -> None:
        if self._overridable_run:
            self._start_run(self._overridable_run[0], override_checks=True)

    def _segment(self, **arguments: Any) -> None:
        self.logic.start(self._parameters.model_name, **self.inputs.options, **arguments)
        self.results.select_result(None)  # an older result could be mistaken for the new one

    def _link(self, node: Any, **arguments: Any) -> None:
        any_examination = self.inputs.options["any_examination"]
        self.logic.link(
            node, self._parameters.model_name, any_examination=any_examination, **arguments
        )

    def _start_run(self, run: Callable[..., object], **options: Any) -> None:
        self._show_error("")
        self._overridable_run = None
        on_error = functools.partial(self._on_error, run)
        try:
            run(
                on_done=functools.partial(self._on_done, run),
                on_error=on_error,
                on_progress=self._on_progress,
                **options,
                **self.inputs.volumes,
            )
        except (InputError, SegmentationError) as error:
            on_error(error)
        self._update_gui()

    def _on_progress(self, stage: str, progress: float) -> None:
        self.ui.progressBar.format = stage
        self.ui.progressBar.value = round(100 * progress)

    def _on_done(self, run: Callable[..., object], node: Any) -> None:
        self.results.select_result(node)
        metadata = get_result_metadata(node)
        # Linking cannot restore a sequence that a run left out of the labels.
        if metadata.dropped_sequences and (run == self._segment or not metadata.device):
            self._offer_override(run, _("Run again with every sequence"))
        elif run == self._segment and _has_removed_faint_finding(metadata):
            self._offer_override(run, _("Run again, and keep the faint finding"))
        self._update_device_label()
        self._update_gui()

    def _on_error(self, run: Callable[..., object], error: Exception) -> None:
        self._show_error(str(error))
        if isinstance(error, OverridableInputError):
            self._offer_override(run, _("The scans are right: continue anyway"))
        self._update_gui()

    def _offer_override(self, run: Callable[..., object], title: str) -> None:
        if "override_checks" not in self.inputs.selectors:  # else that keyword is a sequence
            self.ui.overrideButton.text = title
            self._overridable_run = run, self._get_inputs()


def _reserve_height(form: Any) -> None:
    """Keep wrapped text from overlapping: Slicer caches a re-entered module's height for width."""
    form.minimumHeight = form.heightForWidth(form.width)


def _has_removed_faint_finding(metadata: ResultMetadata) -> bool:
    records = metadata.get_warning_records()
    return any(record.code == "faint_finding" and record.values["removed"] for record in records)
