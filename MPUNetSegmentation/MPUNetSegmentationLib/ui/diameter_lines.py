"""Drawing a measurement's diameters, as locked markups that are not saved with the scene."""

import math
from typing import Any

import slicer

from mpunet.analysis.measurements import Diameter

_COLOR = (1.0, 0.9, 0.0)


class DiameterLines:
    """The lines of at most one measurement.

    Attributes:
        nodes: The vtkMRMLMarkupsLineNode of each diameter.
    """

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def add(self, diameter_lps: Diameter) -> None:
        """Draw a diameter, whose ends are in world coordinates, with its length."""
        node = slicer.vtkMRMLMarkupsLineNode()
        node.SetName("MPU-Net diameter")
        node.HideFromEditorsOn()
        node.SaveWithSceneOff()
        # Slicer's own labels of crossing lines overlap. Text extends to the patient's left in
        # axial views, so at that end it covers the least of the lesion.
        texts = "", f"  {math.dist(*diameter_lps):.0f} mm"
        with slicer.util.RenderBlocker():
            slicer.mrmlScene.AddNode(node)  # first, since the line's length needs the scene's units
            for index, (left, posterior, superior) in enumerate(sorted(diameter_lps)):
                node.AddControlPoint(-left, -posterior, superior)
                node.SetNthControlPointLabel(index, texts[index])
            node.LockedOn()
            node.CreateDefaultDisplayNodes()
            display = node.GetDisplayNode()
            with slicer.util.NodeModify(display):
                display.SaveWithSceneOff()
                display.SetSelectedColor(*_COLOR)
                display.PropertiesLabelVisibilityOff()
                display.PointLabelsVisibilityOn()
                display.SetGlyphScale(1.5)
                display.SetLineThickness(0.4)
        self.nodes.append(node)

    def clear(self) -> None:
        """Remove the lines from the scene."""
        nodes, self.nodes = self.nodes, []
        for node in nodes:
            scene = node.GetScene()
            if scene and not scene.IsClosing():
                with slicer.util.RenderBlocker():
                    scene.RemoveNode(node)
