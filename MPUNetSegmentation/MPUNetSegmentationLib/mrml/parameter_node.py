"""The panel's state. Scenes store these names and values: never change one."""

from typing import Any, Literal

from mpunet.models.registry import list_bundled_models

Option = Literal["Regions", "Uncertainty", "CPU", "AnyExamination"]

_MODEL_PARAMETER = "Model"
_RESULT_ROLE = "Result"
_VOLUME_ROLE_PREFIX = "Volume."


class ParameterNode:
    """Typed access to the module's parameter node. slicer-core lacks `parameterNodeWrapper`.

    Attributes:
        node: The vtkMRMLScriptedModuleNode, to be replaced when a scene is closed or imported.
    """

    def __init__(self, node: Any) -> None:
        self.node = node

    @property
    def model_name(self) -> str:
        """A bundled model's name, or an exported model's path."""
        return str(self.node.GetParameter(_MODEL_PARAMETER) or list_bundled_models()[0])

    @model_name.setter
    def model_name(self, name: str) -> None:
        self.node.SetParameter(_MODEL_PARAMETER, name)

    @property
    def result(self) -> Any:
        """The selected vtkMRMLSegmentationNode, or None."""
        return self.node.GetNodeReference(_RESULT_ROLE)

    @result.setter
    def result(self, node: Any) -> None:
        self._set_reference(_RESULT_ROLE, node)

    def get_volume(self, key: str) -> Any:
        """Return the volume node selected for the sequence `key`, or None."""
        return self.node.GetNodeReference(_VOLUME_ROLE_PREFIX + key)

    def set_volume(self, key: str, node: Any) -> None:
        """Select `node`, which may be None, for the sequence `key`."""
        self._set_reference(_VOLUME_ROLE_PREFIX + key, node)

    def get_option(self, option: Option) -> bool:
        """Return whether `option` is enabled. By default it is not."""
        return bool(self.node.GetParameter(option) == "true")

    def set_option(self, option: Option, enabled: bool) -> None:
        """Store whether `option` is enabled."""
        self.node.SetParameter(option, "true" if enabled else "false")

    def _set_reference(self, role: str, node: Any) -> None:
        self.node.SetNodeReferenceID(role, node.GetID() if node else None)
