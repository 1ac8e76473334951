"""MRML and Slicer's module logics, without the application."""

import tempfile
import types

import slicer
import vtk

_live_references = []


def set_up_scene():
    """Create `slicer.mrmlScene`, once per process, and return the application logic."""
    vtk.vtkLogger.SetStderrVerbosity(vtk.vtkLogger.VERBOSITY_OFF)
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetSliceLogics(vtk.vtkCollection())
    color_logic = application.GetColorLogic()
    color_logic.SetMRMLScene(scene)
    color_logic.AddDefaultColorNodes()
    application.SetModuleLogic("Colors", color_logic)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    slicer.modules = types.SimpleNamespace()
    for name in ("Volumes", "Markups", "Terminologies", "Segmentations", "SubjectHierarchy"):
        suffix = "Logic" if name in ("Volumes", "Markups") else "ModuleLogic"
        logic = getattr(slicer, f"vtkSlicer{name}{suffix}")()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        setattr(
            slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic)
        )
    cache_directory = tempfile.TemporaryDirectory()
    cache, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(cache_directory.name)
    io_manager.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(io_manager)
    _live_references.extend([cache_directory, application])
    return application


def load_volume(path, properties=None):
    name = (properties or {}).get("name") or str(path).rpartition("/")[2].partition(".")[0]
    node = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name, 0)
    if node is None:
        raise RuntimeError(f"Failed to load node from file: {path}")
    return node


def load_label_volume(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "labels", 1)


def load_segmentation(path):
    return slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))


def save_node(node, path):
    storage = node.CreateDefaultStorageNode()
    storage.UnRegister(None)
    storage.SetFileName(path)
    return bool(storage.WriteData(node))
