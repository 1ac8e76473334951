"""Renders a saved scene's slice view with Slicer's own renderer.

Usage: python -m support.host.render SCENE.mrb OUT.png
It runs as a separate process, since VTK crashes where there is no graphics driver.
"""

import sys

import slicer
import slicer.util
import vtk

from support.host.scene import set_up_scene
from support.host.views import VIEW_SIZE, LayoutManager


def render_scene(scene_path, png_path):
    application = set_up_scene()
    logic = LayoutManager(application).list_visible_views()[0]
    assert slicer.mrmlScene.ReadFromMRB(scene_path, False)
    view = logic.GetSliceNode()
    renderer, window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetSize(VIEW_SIZE, VIEW_SIZE)
    window.AddRenderer(renderer)
    interactor = vtk.vtkRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    mapper.SetInputConnection(logic.GetImageDataConnection())
    actor.SetMapper(mapper)
    actor.GetProperty().SetDisplayLocationToBackground()
    renderer.AddViewProp(actor)
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(application)
    factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager2D")
    managers = slicer.vtkMRMLDisplayableManagerGroup()
    managers.Initialize(factory, renderer)
    managers.SetMRMLDisplayableNode(view)
    window.Render()
    window_to_image, writer = vtk.vtkWindowToImageFilter(), vtk.vtkPNGWriter()
    window_to_image.SetInput(window)
    window_to_image.ReadFrontBufferOff()
    writer.SetInputConnection(window_to_image.GetOutputPort())
    writer.SetFileName(png_path)
    writer.Write()
    managers.SetMRMLDisplayableNode(None)
    window.Finalize()


if __name__ == "__main__":
    render_scene(*sys.argv[1:])
