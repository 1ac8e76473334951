"""The panel's inputs: the model, one selector for each of its sequences, and the options.

The parameter node holds the state, so that it is saved with the scene; the widgets only show it.
"""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mpunet.imaging.sequence_names import match_sequence_names
from mpunet.models.config import InputSequence
from mpunet.models.registry import Model, find_model, list_bundled_models
from mpunet.models.sequences import check_sequences
from mpunet.utils.errors import InputError
from MPUNetSegmentationLib.mrml.parameter_node import Option, ParameterNode
from MPUNetSegmentationLib.mrml.result_attributes import DERIVED_ATTRIBUTE
from MPUNetSegmentationLib.mrml.volume_nodes import (
    SCALAR_VOLUME_CLASS,
    check_volume_node,
    get_dicom_instance_uids,
    is_scalar_volume,
)
from MPUNetSegmentationLib.setup import sample_data

_CUSTOM_MODELS_SETTING = "MPUNetSegmentation/Models"
_SERIES_DESCRIPTION_TAG = "0008,103e"


class InputSection:
    """Binds the input widgets to the parameter node.

    Args:
        ui: The form's widgets by object name.
        parameters: The panel's state.

    Attributes:
        model: The selected model, or None if it is invalid.
        selectors: The qMRMLNodeComboBox of each of its sequence keys.
    """

    def __init__(self, ui: Any, parameters: ParameterNode) -> None:
        self.ui, self._parameters = ui, parameters
        self.model: Model | None = None
        self.selectors: dict[str, Any] = {}
        self._displayed_model_name: str | None = None
        self._model_error = ""
        self._updating_gui = False
        self._sequence_widgets: list[Any] = []
        self._check_boxes: dict[Option, Any] = {
            "Regions": ui.regionsCheckBox,
            "Uncertainty": ui.uncertaintyCheckBox,
            "CPU": ui.cpuCheckBox,
            "AnyExamination": ui.anyExaminationCheckBox,
        }
        custom_models = [path for path in _read_custom_models() if Path(path).is_dir()]
        for name in [*list_bundled_models(), *custom_models]:
            self._add_model_item(name)
        ui.modelComboBox.connect("activated(int)", self._on_model_activated)
        ui.sampleDataButton.connect("clicked()", self._on_sample_data_clicked)
        ui.addModelButton.connect("clicked()", self._on_add_model_clicked)
        for check_box in self._check_boxes.values():
            check_box.connect("toggled(bool)", self._on_option_toggled)

    @property
    def volumes(self) -> dict[str, Any]:
        """The selected volume nodes by sequence key."""
        return {key: node for key in self.selectors if (node := self._parameters.get_volume(key))}

    @property
    def options(self) -> dict[str, Any]:
        """The selected options, as keyword arguments of the logic."""
        return {
            "regions": self._parameters.get_option("Regions"),
            "uncertainty": self._parameters.get_option("Uncertainty"),
            "any_examination": self._parameters.get_option("AnyExamination"),
            "device": "cpu" if self._parameters.get_option("CPU") else "auto",
        }

    def get_validation_error(self) -> str:
        """Return why the inputs cannot be segmented, or "" if they can."""
        if not self.model:
            return self._model_error
        volumes = self.volumes
        try:
            check_sequences(volumes, self.model.config)
            for key, node in volumes.items():
                check_volume_node(key, node)
        except InputError as error:
            return str(error)
        if len({node.GetID() for node in volumes.values()}) < len(volumes):
            return _("One volume is chosen twice: give each sequence its own.")
        return ""

    def update_gui(self) -> None:
        """Update the widgets from the parameter node."""
        self._updating_gui = True
        try:
            if self._parameters.model_name != self._displayed_model_name:
                self._display_model(self._parameters.model_name)
            for key, selector in self.selectors.items():
                selector.setCurrentNode(self._parameters.get_volume(key))
            for option, check_box in self._check_boxes.items():
                check_box.checked = self._parameters.get_option(option)
            has_sample = self._parameters.model_name in sample_data.SAMPLE_NAMES
            self.ui.sampleDataButton.visible = has_sample and not list_scans()
        finally:
            self._updating_gui = False

    def clear_reference(self, node: Any) -> None:
        """Deselect `node` wherever it is selected."""
        for key, selected in self.volumes.items():
            if selected is node:
                self._parameters.set_volume(key, None)

    def select_volumes_by_name(self, eligible_nodes: list[Any] | None = None) -> None:
        """Fill each empty selector whose sequence matches the name of exactly one volume.

        Args:
            eligible_nodes: If provided, only these are selected. Ambiguity is still judged over
                the whole scene.
        """
        nodes = list_scans()
        names, selected = list(map(_get_descriptive_name, nodes)), self.volumes
        for key, indices in match_sequence_names(names, list(self.selectors)).items():
            if key not in selected and len(indices) == 1:
                node = nodes[indices[0]]
                eligible = eligible_nodes is None or node in eligible_nodes
                if eligible and node not in selected.values():
                    self._parameters.set_volume(key, node)

    def _add_model_item(self, name: str) -> None:
        if self.ui.modelComboBox.findData(name) < 0:
            bundled = name in list_bundled_models()
            title = _(find_model(name).config.title) if bundled else Path(name).name
            self.ui.modelComboBox.addItem(title, name)

    def _display_model(self, name: str) -> None:
        self._displayed_model_name = name
        self._add_model_item(name)
        self.ui.modelComboBox.currentIndex = self.ui.modelComboBox.findData(name)
        try:
            self.model = find_model(name)
        except InputError as error:
            self.model, self._model_error = None, str(error)
        config = self.model.config if self.model else None
        self.ui.intendedUseLabel.text = _(config.intended_use) if config else ""
        self.ui.regionsCheckBox.visible = bool(config and config.task.regions)
        self._replace_selectors(config.task.sequences if config else ())

    def _replace_selectors(self, sequences: tuple[InputSequence, ...]) -> None:
        layout = self.ui.sequencesFrame.layout()
        for widget in self._sequence_widgets:
            widget.hide()
            layout.removeWidget(widget)
            widget.deleteLater()
        self.selectors, self._sequence_widgets = {}, []
        for row, sequence in enumerate(sequences):
            label = qt.QLabel(f"{sequence.title}:")
            label.textFormat = qt.Qt.PlainText
            self.selectors[sequence.key] = selector = self._create_selector(sequence.key)
            layout.addWidget(label, row, 0)
            layout.addWidget(selector, row, 1)
            self._sequence_widgets += [label, selector]
        layout.setColumnStretch(1, 1)

    def _create_selector(self, key: str) -> Any:
        selector = slicer.qMRMLNodeComboBox()
        selector.objectName = f"{key}Selector"
        selector.nodeTypes = [SCALAR_VOLUME_CLASS]
        selector.showChildNodeTypes = selector.selectNodeUponCreation = False
        selector.addEnabled = selector.removeEnabled = False
        selector.noneEnabled = True
        selector.setMRMLScene(slicer.mrmlScene)
        # Not currentNodeChanged: a selector also emits that, with None, after a scene import.
        selector.connect(
            "nodeActivated(vtkMRMLNode*)", lambda node: self._on_volume_activated(key, node)
        )
        return selector

    def _on_volume_activated(self, key: str, node: Any) -> None:
        if not self._updating_gui:
            self._parameters.set_volume(key, node)

    def _on_option_toggled(self) -> None:
        if self._updating_gui:
            return
        with slicer.util.NodeModify(self._parameters.node):
            for option, check_box in self._check_boxes.items():
                self._parameters.set_option(option, check_box.checked)

    def _on_model_activated(self, index: int) -> None:
        self._select_model(self.ui.modelComboBox.itemData(index))

    def _on_sample_data_clicked(self) -> None:
        button = self.ui.sampleDataButton
        title, button.text = button.text, _("Downloading…")
        self.ui.inputsFrame.enabled = button.enabled = False
        try:
            sample_data.load_sample(self._parameters.model_name)
        except ConnectionError as error:
            slicer.util.errorDisplay(str(error))
        finally:
            self.ui.inputsFrame.enabled = button.enabled = True
            button.text = title

    def _on_add_model_clicked(self) -> None:
        caption = _("Choose an exported model's folder")
        directory = qt.QFileDialog.getExistingDirectory(None, caption)
        if not directory:
            return
        try:
            find_model(directory)
        except InputError as error:
            slicer.util.errorDisplay(str(error))
            return
        directories = dict.fromkeys([*_read_custom_models(), directory])
        qt.QSettings().setValue(_CUSTOM_MODELS_SETTING, "\n".join(directories))
        self._select_model(directory)

    def _select_model(self, name: str) -> None:
        self._parameters.model_name = name
        self.select_volumes_by_name()


def list_scans() -> list[Any]:
    """Return the scene's grey-scale volumes, without those that this module derived."""
    return [
        node
        for node in slicer.util.getNodesByClass(SCALAR_VOLUME_CLASS)
        if is_scalar_volume(node)
        and not node.GetHideFromEditors()
        and not node.GetAttribute(DERIVED_ATTRIBUTE)
    ]


def _read_custom_models() -> list[str]:
    return str(qt.QSettings().value(_CUSTOM_MODELS_SETTING) or "").splitlines()


def _get_descriptive_name(node: Any) -> str:
    """Return the name of `node`, followed by its DICOM SeriesDescription if it has one."""
    instance_uids = get_dicom_instance_uids(node)
    database = getattr(slicer, "dicomDatabase", None)
    if not instance_uids or not database:
        return str(node.GetName())
    return f"{node.GetName()} {database.instanceValue(instance_uids[0], _SERIES_DESCRIPTION_TAG)}"
