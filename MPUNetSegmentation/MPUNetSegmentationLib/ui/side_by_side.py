"""The layout with one linked slice view for each sequence, apart from the user's own views."""

import math
from itertools import batched
from typing import Any

import slicer

from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.mrml.result_attributes import get_stored_metadata
from MPUNetSegmentationLib.mrml.sequence_nodes import get_aligned_nodes
from MPUNetSegmentationLib.ui import views

# By the number of views. Scenes store these ids and the views' names.
_LAYOUT_IDS = {view_count: 136_700 + view_count for view_count in range(1, 10)}
_VIEW_NAME = "MPUNet{index}"
_VIEW_GROUP = 1367  # views are linked only within their group
_VIEW_COLOR = "#A8C4E0"
_VIEW_DELAY_SECONDS = 0.04  # for pending events, between the creation of two views
_VIEW_XML = """<item><view class="vtkMRMLSliceNode" singletontag="{name}">
<property name="orientation" action="default">Axial</property>
<property name="viewcolor" action="default">{color}</property>
<property name="viewgroup" action="default">{group}</property>
</view></item>"""
_3D_VIEW_XML = '<item><view class="vtkMRMLViewNode" singletontag="1"/></item>'


def get_layout_node() -> Any:
    """Return the scene's vtkMRMLLayoutNode; None if Slicer has no main window."""
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def register_layouts() -> None:
    """Define the layouts, which a saved scene names but does not describe."""
    if layout_node := get_layout_node():
        for view_count, layout_id in _LAYOUT_IDS.items():
            layout_node.AddLayoutDescription(layout_id, _build_layout_xml(view_count))


def is_shown() -> bool:
    """Return whether the current layout is one of this module's."""
    layout_node = get_layout_node()
    return bool(layout_node and layout_node.GetViewArrangement() in _LAYOUT_IDS.values())


def get_layout_id(node: Any) -> int:
    """Return the layout for the result `node`, which has at least one aligned sequence."""
    register_layouts()
    return _LAYOUT_IDS[_count_views(node)]


def create_views(node: Any) -> Coroutine[None]:
    """Create the missing views for the result `node` in turn; a layout creates all at once."""
    for index in range(_count_views(node)):
        name = _VIEW_NAME.format(index=index)
        if not slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode"):
            view = slicer.mrmlScene.CreateNodeByClass("vtkMRMLSliceNode")
            view.UnRegister(None)  # the factory's reference
            view.SetName(name)
            view.SetLayoutName(name)
            view.SetLayoutColor(*(value / 255 for value in bytes.fromhex(_VIEW_COLOR[1:])))
            view.SetViewGroup(_VIEW_GROUP)
            view.SetDefaultOrientation("Axial")
            slicer.mrmlScene.AddNode(view)
            yield _VIEW_DELAY_SECONDS


def show_sequences(node: Any) -> Coroutine[None]:
    """Put each aligned sequence of the result `node` into a view, and link the views."""
    metadata = get_stored_metadata(node)
    titles = metadata.sequences if metadata else {}
    aligned_nodes = get_aligned_nodes(node).items()
    for logic, (key, volume_node) in zip(_list_slice_logics(), aligned_nodes, strict=False):
        logic.GetSliceNode().SetLayoutLabel(titles[key])
        composite_node = logic.GetSliceCompositeNode()
        with slicer.util.NodeModify(composite_node):
            views.set_layers(composite_node, node, volume_node)
            composite_node.SetDoPropagateVolumeSelection(False)  # the label names this volume
            composite_node.SetLinkedControl(True)
            composite_node.SetHotLinkedControl(True)
        yield 0


def fit_views(node: Any) -> Coroutine[None]:
    """Give all views one axial plane and one scale, which fit the reference of `node`."""
    logics = _list_slice_logics()
    first = logics[0].GetSliceNode()
    first.SetOrientationToAxial()
    yield from views.fit_views(node, logics[:1])
    width_mm, _, depth_mm = first.GetFieldOfView()
    for logic in logics[1:]:
        view = logic.GetSliceNode()
        width, height, _ = view.GetDimensions()
        with slicer.util.NodeModify(view):
            view.GetSliceToRAS().DeepCopy(first.GetSliceToRAS())
            view.SetXYZOrigin(0, 0, 0)
            view.SetFieldOfView(width_mm, width_mm * height / width, depth_mm)
            view.UpdateMatrices()
        yield 0


def list_other_slice_logics() -> list[Any]:
    """Return the logics of all slice views but those of this module's layouts."""
    own_logics = _list_slice_logics()
    logics = slicer.app.applicationLogic().GetSliceLogics() or ()
    return [logic for logic in logics if logic not in own_logics]


def _count_views(node: Any) -> int:
    return min(len(get_aligned_nodes(node)), len(_LAYOUT_IDS))


def _list_slice_logics() -> list[Any]:
    application = slicer.app.applicationLogic()
    names = (_VIEW_NAME.format(index=index) for index in range(len(_LAYOUT_IDS)))
    return list(filter(None, map(application.GetSliceLogicByLayoutName, names)))


def _build_layout_xml(view_count: int) -> str:
    items = [
        _VIEW_XML.format(name=_VIEW_NAME.format(index=index), group=_VIEW_GROUP, color=_VIEW_COLOR)
        for index in range(view_count)
    ]
    column_count = math.ceil(math.sqrt(view_count))
    if view_count % column_count:  # linked views have the same scale only if they are equally wide
        items.append(_3D_VIEW_XML)
    rows = "".join(
        f'<item><layout type="horizontal">{"".join(row)}</layout></item>'
        for row in batched(items, column_count)
    )
    return f'<layout type="vertical">{rows}</layout>'
