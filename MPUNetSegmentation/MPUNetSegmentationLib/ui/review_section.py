"""The panel's view controls: the displayed sequence, the side-by-side layout and the overlay."""

import logging
from collections import deque
from typing import Any

import slicer
import vtk
from slicer.util import VTKObservationMixin

from mpunet.analysis.measurements import Diameter, Point
from MPUNetSegmentationLib.execution.coroutines import Coroutine, CoroutineRunner
from MPUNetSegmentationLib.mrml.result_attributes import SOURCE_ROLE, get_stored_metadata
from MPUNetSegmentationLib.mrml.sequence_nodes import get_aligned_nodes
from MPUNetSegmentationLib.ui import side_by_side, views
from MPUNetSegmentationLib.ui.diameter_lines import DiameterLines

_LAYOUT_DELAY_SECONDS = 0.05  # for Qt to size the views of a new layout


class ReviewSection(VTKObservationMixin):
    """Binds the view controls to a result.

    Slicer reslices and renders a view whenever it is changed, so the views are changed one at a
    time, from the event loop.

    Args:
        ui: The form's widgets by object name.

    Attributes:
        lines: The diameters of the row that was last clicked.
    """

    def __init__(self, ui: Any) -> None:
        super().__init__()
        self.ui, self.lines = ui, DiameterLines()
        self._node: Any = None
        self._target: tuple[Point, tuple[Diameter, ...]] | None = None
        self._pending_updates: deque[Coroutine[None]] = deque()
        self._runner: CoroutineRunner[None] | None = None
        self._previous_layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        ui.sequenceComboBox.connect("activated(int)", self._on_sequence_activated)
        ui.sideBySideButton.connect("clicked(bool)", self._on_side_by_side_clicked)
        ui.outlineCheckBox.connect("clicked(bool)", self._on_overlay_clicked)
        ui.fillCheckBox.connect("clicked(bool)", self._on_overlay_clicked)
        ui.show3DButton.connect("clicked(bool)", self._on_show_3d_clicked)
        ui.editButton.connect("clicked()", self._on_edit_clicked)

    @property
    def updating_views(self) -> bool:
        return self._runner is not None

    def set_result(self, node: Any) -> None:
        """Bind the controls to the segmentation `node`, or to None, and leave the views alone."""
        self.removeObservers()
        self._stop_view_updates()
        self.lines.clear()
        self._node, self._target = node, None
        self.ui.sequenceComboBox.clear()
        if node:
            for observed in filter(None, (node.GetDisplayNode(), side_by_side.get_layout_node())):
                self.addObserver(observed, vtk.vtkCommand.ModifiedEvent, self.update_gui)
            self.update_gui()

    def update_gui(self, caller: Any = None, event: Any = None) -> None:
        """Update the controls from the result and the layout."""
        if not self._node:
            return
        ui, metadata = self.ui, get_stored_metadata(self._node)
        keys, combo_box = list(get_aligned_nodes(self._node)), ui.sequenceComboBox
        if metadata and keys != [combo_box.itemData(index) for index in range(combo_box.count)]:
            combo_box.clear()
            for key in keys:
                combo_box.addItem(metadata.sequences[key], key)
            combo_box.currentIndex = combo_box.findData(metadata.reference)
        is_shown = side_by_side.is_shown()
        ui.sideBySideButton.checked = is_shown
        ui.sideBySideButton.enabled = is_shown or bool(keys and side_by_side.get_layout_node())
        combo_box.enabled = bool(keys) and not is_shown
        if display := self._node.GetDisplayNode():
            ui.outlineCheckBox.checked = display.GetVisibility2DOutline()
            ui.fillCheckBox.checked = display.GetVisibility2DFill()

    def show_result(self) -> None:
        """Show the result over its sequences, and jump to it."""
        self._update_views(self._show_result())

    def show_target(self, point_lps: Point, diameters_lps: tuple[Diameter, ...]) -> None:
        """Jump to `point_lps`, and draw `diameters_lps` in place of any earlier ones."""
        self._target = point_lps, diameters_lps
        self._update_views(self._show_target(point_lps, diameters_lps))

    def clear_target(self) -> None:
        """Remove the diameters, which an edit or another result makes obsolete."""
        if self._target:
            self._target = None
            self._update_views(self._clear_lines())

    def leave_side_by_side(self) -> None:
        """Restore the user's layout at once, since these views show only a result's scans."""
        if side_by_side.is_shown():
            self._stop_view_updates()
            side_by_side.get_layout_node().SetViewArrangement(self._previous_layout)

    def _update_views(self, coroutine: Coroutine[None]) -> None:
        """Run `coroutine` after those that are pending."""
        self._pending_updates.append(coroutine)
        if not self._runner:
            self._runner = CoroutineRunner(
                self._run_pending_updates(), self._stop_view_updates, self._stop_view_updates
            )

    def _run_pending_updates(self) -> Coroutine[None]:
        while self._pending_updates:
            yield from self._pending_updates.popleft()

    def _stop_view_updates(self, error: Exception | None = None) -> None:
        if self._runner:
            self._runner.stop()
        self._runner = None
        self._pending_updates.clear()
        if error:
            logging.error("The slice views could not be updated.", exc_info=error)

    def _show_result(self) -> Coroutine[None]:
        views.hide_other_results(self._node)
        yield 0
        if side_by_side.is_shown():
            yield from self._set_side_by_side(bool(get_aligned_nodes(self._node)))
        yield from self._show_layers()
        yield from views.fit_views(self._node, side_by_side.list_other_slice_logics())
        yield from self._jump_to_target()

    def _show_target(
        self, point_lps: Point, diameters_lps: tuple[Diameter, ...]
    ) -> Coroutine[None]:
        yield from self._clear_lines()
        yield from views.jump_to_point(point_lps, diameters_lps)
        for diameter in diameters_lps:
            self.lines.add(diameter)
            yield 0

    def _clear_lines(self) -> Coroutine[None]:
        self.lines.clear()
        yield 0

    def _jump_to_target(self) -> Coroutine[None]:
        if self._target:
            yield from views.jump_to_point(*self._target)
        elif point_lps := views.find_central_point(self._node):
            yield from views.jump_to_point(point_lps)

    def _show_layers(self) -> Coroutine[None]:
        volume_node = get_aligned_nodes(self._node).get(self.ui.sequenceComboBox.currentData)
        if volume_node := volume_node or self._node.GetNodeReference(SOURCE_ROLE):
            for logic in side_by_side.list_other_slice_logics():
                views.set_layers(logic.GetSliceCompositeNode(), self._node, volume_node)
                yield 0
        if side_by_side.is_shown():
            yield from side_by_side.show_sequences(self._node)

    def _set_side_by_side(self, shown: bool) -> Coroutine[None]:
        layout_node = side_by_side.get_layout_node()
        if not side_by_side.is_shown():
            self._previous_layout = layout_node.GetViewArrangement()
        if shown:
            yield from side_by_side.create_views(self._node)
        layout_id = side_by_side.get_layout_id(self._node) if shown else self._previous_layout
        with slicer.util.RenderBlocker():
            layout_node.SetViewArrangement(layout_id)
            if display := self._node.GetDisplayNode():
                display.SetVisibility2DFill(not shown)  # a fill hides the contrast being compared
        yield _LAYOUT_DELAY_SECONDS
        if shown:
            yield from side_by_side.show_sequences(self._node)
            yield from side_by_side.fit_views(self._node)
            yield from self._jump_to_target()

    def _on_sequence_activated(self) -> None:
        self._update_views(self._show_layers())

    def _on_side_by_side_clicked(self, checked: bool) -> None:
        self._update_views(self._set_side_by_side(checked))

    def _on_overlay_clicked(self) -> None:
        self._node.CreateDefaultDisplayNodes()
        display = self._node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            display.SetVisibility2DOutline(self.ui.outlineCheckBox.checked)
            display.SetVisibility2DFill(self.ui.fillCheckBox.checked)

    def _on_show_3d_clicked(self, checked: bool) -> None:
        if checked:
            views.center_3d_views()

    def _on_edit_clicked(self) -> None:
        views.open_segment_editor(self._node)
        self._update_views(self._show_layers())  # the editor may have shown another volume
