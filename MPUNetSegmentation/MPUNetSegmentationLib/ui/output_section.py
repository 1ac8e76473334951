"""The panel's buttons that write files: the table, the report and the exports."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mpunet.io.output_formats import MAX_MARGIN_MM, MissingSeriesError, find_output_format
from mpunet.utils.errors import InputError
from MPUNetSegmentationLib.execution.job import ProgressCallback, SegmentationError
from MPUNetSegmentationLib.execution.output_job import Output
from MPUNetSegmentationLib.logic import MPUNetSegmentationLogic
from MPUNetSegmentationLib.mrml.sequence_nodes import is_linked

# By format name, a title that fits the combo box.
_FORMAT_TITLES = {
    "rtstruct": "RTSTRUCT",
    "seg": "DICOM SEG",
    "pdf.dcm": "DICOM PDF",
    "stl": "STL",
    "seg.nrrd": "Slicer .seg.nrrd",
    "nrrd": "NRRD label map",
}
_DIRECTORY_SETTING = "MPUNetSegmentation/OutputDirectory"
_STATUS_STYLE = "padding: 6px; border: 1px solid {color}; border-left: 5px solid {color};"


class OutputSection:
    """Binds the output widgets to the logic.

    Args:
        ui: The form's widgets by object name.
        logic: Writes the files.
        on_progress: Called with the worker's progress.
        on_state_changed: Called when writing starts and when it ends.
    """

    def __init__(
        self,
        ui: Any,
        logic: MPUNetSegmentationLogic,
        on_progress: ProgressCallback,
        on_state_changed: Callable[[], object],
    ) -> None:
        self.ui, self._logic = ui, logic
        self._on_progress, self._on_state_changed = on_progress, on_state_changed
        self._node: Any = None
        self._last_write: Callable[..., object] | None = None
        for name, title in _FORMAT_TITLES.items():
            ui.formatComboBox.addItem(_(title), name)
        ui.marginSpinBox.maximum = MAX_MARGIN_MM
        ui.formatComboBox.connect("activated(int)", self._update_margin)
        ui.saveButton.connect("clicked()", self._on_save_table_clicked)
        ui.reportButton.connect("clicked()", self._on_report_clicked)
        ui.exportButton.connect("clicked()", self._on_export_clicked)
        ui.withImagesButton.connect("clicked()", self._on_with_images_clicked)

    def update_gui(self, node: Any, can_run: bool) -> None:
        """Bind the widgets to the result `node`, which may be None; `can_run` enables them."""
        if node is not self._node:
            self._node, self._last_write = node, None
            self.ui.patientCheckBox.checked = False
            self._show_status("")
        self.ui.outputFrame.enabled = bool(can_run and node and is_linked(node))
        self._update_margin()

    def _update_margin(self) -> None:
        output_format = find_output_format(self.ui.formatComboBox.currentData)
        self.ui.marginSpinBox.enabled = output_format.allows_overlap

    def _on_save_table_clicked(self) -> None:
        path, _is_confirmed = _choose_file(_("Save the table"), "volumes", {".csv": "CSV"})
        if path:
            try:
                self._logic.save_measurements(self._node, path)
            except InputError as error:
                slicer.util.errorDisplay(str(error))

    def _on_report_clicked(self) -> None:
        formats = {".pdf": "PDF", ".json": "JSON", ".csv": "CSV"}
        path, is_confirmed = _choose_file(_("Save the report"), "report", formats)
        if path:
            name_patient = self.ui.patientCheckBox.checked
            self._start(self._logic.save_report, path, is_confirmed, name_patient=name_patient)

    def _on_export_clicked(self) -> None:
        output_format = find_output_format(self.ui.formatComboBox.currentData)
        formats = {output_format.suffix: output_format.title}
        path, is_confirmed = _choose_file(_("Export the result"), "result", formats)
        if path:
            margin_mm = self.ui.marginSpinBox.value if output_format.allows_overlap else 0.0
            self._start(self._logic.export, path, is_confirmed, margin_mm=margin_mm)

    def _on_with_images_clicked(self) -> None:
        if self._last_write:
            self._run(functools.partial(self._last_write, with_images=True))

    def _start(
        self, method: Callable[..., object], path: Path, overwrite: bool, **options: Any
    ) -> None:
        self._last_write = functools.partial(
            method, self._node, path, overwrite=overwrite, **options
        )
        self._run(self._last_write)

    def _run(self, write: Callable[..., object]) -> None:
        self._show_status(_("Writing…"))
        try:
            write(on_done=self._on_done, on_error=self._on_error, on_progress=self._on_progress)
        except (InputError, SegmentationError) as error:
            self._on_error(error)
        self._on_state_changed()

    def _on_done(self, output: Output) -> None:
        directory = output.paths[0].parent
        names = dict.fromkeys(path.relative_to(directory).parts[0] for path in output.paths)
        message = _("Saved {names} in {directory}").format(
            names=", ".join(names), directory=directory
        )
        color = "#d99000" if output.warnings else "#30a050"
        self._show_status("\n".join([message, *output.warnings]), color)
        self._on_state_changed()

    def _on_error(self, error: Exception) -> None:
        lacks_series = isinstance(error, MissingSeriesError)
        series_message = _(
            "A DICOM export must refer to a DICOM series. This scan was not loaded from one, "
            "its files are gone, or it has been moved or resampled."
        )
        self._show_status(series_message if lacks_series else str(error), "#d03030")
        self.ui.withImagesButton.visible = lacks_series
        self._on_state_changed()

    def _show_status(self, message: str, color: str = "gray") -> None:
        label = self.ui.outputLabel
        label.text, label.visible = message, bool(message)
        label.styleSheet = _STATUS_STYLE.format(color=color)
        self.ui.withImagesButton.visible = False


def _choose_file(caption: str, stem: str, titles: dict[str, str]) -> tuple[Path | None, bool]:
    """Ask for a file name with one of the suffixes in `titles`, by default the first.

    Returns:
        The path, or None if cancelled; and whether the user has agreed to replace that file.
    """
    # One filter, because PythonQt does not return the selected one.
    patterns = " ".join(f"*{suffix}" for suffix in titles)
    file_filter = f"{', '.join(titles.values())} ({patterns})"
    directory = Path(qt.QSettings().value(_DIRECTORY_SETTING) or Path.home())
    suffix = next(iter(titles))
    name = qt.QFileDialog.getSaveFileName(
        None, caption, str(directory / (stem + suffix)), file_filter
    )
    if not name:
        return None, False
    path = Path(name)
    qt.QSettings().setValue(_DIRECTORY_SETTING, str(path.parent))
    if path.name.lower().endswith(tuple(titles)):
        return path, path.exists()
    # "plan.dcm" becomes "plan.rtstruct.dcm". The dialog did not ask about replacing that file.
    last_suffix = re.escape(Path(f"name{suffix}").suffix)
    return path.with_name(re.sub(f"(?i){last_suffix}$", "", path.name) + suffix), False
