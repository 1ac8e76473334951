"""The part of Slicer's layout manager that needs no widgets: a slice logic for each view."""

from types import SimpleNamespace

import slicer
import vtk

VIEW_SIZE = 480


class LayoutManager:
    threeDViewCount = 1

    def __init__(self, application):
        self.centering_count = 0
        self.application, scene = application, slicer.mrmlScene
        self.link_logic = slicer.vtkMRMLSliceLinkLogic()
        self.link_logic.SetMRMLApplicationLogic(application)
        self.link_logic.SetMRMLScene(scene)
        scene.AddObserver(scene.NodeAddedEvent, self._on_node_added)
        self.layout_logic = slicer.vtkMRMLLayoutLogic()
        self.layout_logic.SetMRMLScene(scene)
        scene.AddObserver(scene.EndCloseEvent, self._resize_views)

    def mrmlSliceLogics(self):
        return self.application.GetSliceLogics()

    def threeDWidget(self, index):
        view = SimpleNamespace(resetFocalPoint=self._count_centering)
        return SimpleNamespace(threeDView=lambda: view)

    def _count_centering(self):
        self.centering_count += 1

    def list_visible_views(self):
        """Return the slice logics of the current layout."""
        nodes = self.layout_logic.GetViewNodes()
        return [self.application.GetSliceLogic(n) for n in nodes if n.IsA("vtkMRMLSliceNode")]

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_added(self, caller, event, node):
        if node.IsA("vtkMRMLSliceNode") and not self.application.GetSliceLogic(node):
            logic = slicer.vtkMRMLSliceLogic()
            logic.SetMRMLApplicationLogic(self.application)
            logic.SetMRMLScene(slicer.mrmlScene)
            logic.SetSliceNode(node)
            logic.ResizeSliceNode(VIEW_SIZE, VIEW_SIZE)
            self.application.GetSliceLogics().AddItem(logic)

    def _resize_views(self, caller, event):
        for logic in self.application.GetSliceLogics():
            logic.ResizeSliceNode(VIEW_SIZE, VIEW_SIZE)
