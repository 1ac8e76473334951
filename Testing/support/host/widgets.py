"""Slicer's and CTK's widgets that the panel uses, with their real names and defaults."""

import io
import sys
import types
from xml.etree import ElementTree

import slicer
from PyQt5 import QtCore, QtWidgets, uic


def define_property(value_type, name, default):
    def set_value(self, value):
        self.__dict__[f"_{name}"] = value
        self.refresh()

    return QtCore.pyqtProperty(
        value_type, lambda self: self.__dict__.get(f"_{name}", default), set_value
    )


class DesignerWidget:
    """PyQt's form loader sets properties through setters, which PythonQt would not offer."""

    def refresh(self):
        pass

    def __getattr__(self, name):
        target = name[3:4].lower() + name[4:]
        if (
            _loading_form
            and name.startswith("set")
            and self.metaObject().indexOfProperty(target) >= 0
        ):
            return lambda value: self.setProperty(target, value)
        raise AttributeError(name)


_loading_form = False


class qMRMLWidget(QtWidgets.QWidget):
    INVOKABLE = ("setMRMLScene",)
    SIGNALS = ("mrmlSceneChanged(vtkMRMLScene*)",)
    mrmlSceneChanged = QtCore.pyqtSignal(object)

    def setMRMLScene(self, scene):
        self.mrmlSceneChanged.emit(scene)


class ctkCollapsibleButton(DesignerWidget, QtWidgets.QWidget):
    INVOKABLE = ()
    text = define_property(str, "text", "")
    collapsed = define_property(bool, "collapsed", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, 24, 0, 0)
        self.header = QtWidgets.QPushButton(self)

    def refresh(self):
        self.header.setText(f"{'▸' if self.collapsed else '▾'} {self.text}")
        self.setMaximumHeight(24 if self.collapsed else 16777215)

    def resizeEvent(self, event):
        self.header.resize(self.width(), 24)
        self.header.raise_()


class qMRMLSegmentationShow3DButton(QtWidgets.QPushButton):
    INVOKABLE = ("setSegmentationNode",)

    def __init__(self, parent=None):
        super().__init__("Show 3D", parent, checkable=True)
        self.node = None
        self.clicked.connect(self.toggle_surface)

    def setSegmentationNode(self, node):
        self.node = node
        self.setEnabled(node is not None)

    def toggle_surface(self, checked):
        getattr(self.node, f"{'Create' if checked else 'Remove'}ClosedSurfaceRepresentation")()


class qMRMLNodeComboBox(DesignerWidget, QtWidgets.QWidget):
    """Like the real one, it selects an adjacent node when its current node is removed, and loses
    its selection when a scene has been imported or closed."""

    INVOKABLE = ("setMRMLScene", "currentNode", "setCurrentNode", "nodeCount", "addAttribute")
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)", "nodeActivated(vtkMRMLNode*)")
    nodeActivated = QtCore.pyqtSignal(object)
    currentNodeChanged = QtCore.pyqtSignal(object)
    nodeTypes = define_property("QStringList", "nodeTypes", [])
    noneEnabled = define_property(bool, "noneEnabled", False)
    addEnabled = define_property(bool, "addEnabled", True)
    removeEnabled = define_property(bool, "removeEnabled", True)
    showChildNodeTypes = define_property(bool, "showChildNodeTypes", True)
    selectNodeUponCreation = define_property(bool, "selectNodeUponCreation", True)
    currentNodeID = QtCore.pyqtProperty(str, lambda self: self.node.GetID() if self.node else "")

    def __init__(self, parent=None):
        super().__init__(parent, enabled=False)
        self.scene, self.node, self.nodes, self.attributes = None, None, [], []
        self.combo = QtWidgets.QComboBox()
        # The real one elides long names.
        self.combo.setSizeAdjustPolicy(self.combo.AdjustToMinimumContentsLengthWithIcon)
        self.combo.activated.connect(lambda index: self._activate_node(self.nodes[index]))
        QtWidgets.QHBoxLayout(self).addWidget(self.combo)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def setMRMLScene(self, scene):
        self.scene = scene
        events = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent
        tags = [scene.AddObserver(event, lambda *_: self.refresh()) for event in events]
        # qMRMLSceneModel rebuilds its rows at these events, after batch processing has ended.
        events = scene.EndImportEvent, scene.EndCloseEvent
        tags += [scene.AddObserver(event, lambda *_: self._select_node(None)) for event in events]
        self.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags])
        self.setEnabled(True)
        self.refresh()

    def addAttribute(self, node_type, name):
        self.attributes.append(name)
        self.refresh()

    def nodeCount(self):
        return len(self.nodes) - self.noneEnabled

    def currentNode(self):
        return self.node

    def setCurrentNode(self, node):
        # The real one selects another node through a key event, which also activates it.
        if node and node in self.nodes and node is not self.node:
            self._activate_node(node)
        else:
            self._select_node(node)

    def _activate_node(self, node):
        self._select_node(node)
        self.nodeActivated.emit(node)

    def _select_node(self, node):
        node = node if node in self.nodes else None
        changed, self.node = node is not self.node, node
        self.combo.clear()
        self.combo.addItems([n.GetName() if n else "None" for n in self.nodes])
        self.combo.setCurrentIndex(self.nodes.index(node) if node in self.nodes else -1)
        if changed:
            self.currentNodeChanged.emit(node)

    def refresh(self):
        if self.scene:
            previous_index = max(self.combo.currentIndex(), 0)
            self.nodes = [None] * self.noneEnabled + [
                node
                for class_name in self.nodeTypes
                for node in slicer.util.getNodesByClass(class_name)
                if (self.showChildNodeTypes or node.GetClassName() == class_name)
                and all(map(node.GetAttribute, self.attributes))
            ]
            adjacent_node = (
                self.nodes[min(previous_index, len(self.nodes) - 1)] if self.nodes else None
            )
            self._select_node(self.node if self.node in self.nodes else adjacent_node)


def load_form(path):
    global _loading_form
    for widget_class in (
        qMRMLWidget,
        ctkCollapsibleButton,
        qMRMLSegmentationShow3DButton,
        qMRMLNodeComboBox,
    ):
        sys.modules[widget_class.__name__] = types.SimpleNamespace(
            **{widget_class.__name__: widget_class}
        )
    form = ElementTree.parse(path).getroot()
    connections = form.find("connections")
    form.remove(connections)  # PyQt cannot resolve MRML's types
    _loading_form = True
    try:
        root = uic.loadUi(io.BytesIO(ElementTree.tostring(form)))
    finally:
        _loading_form = False
    for connection in connections:
        sender, signal, receiver, slot = (element.text for element in connection[:4])
        assert sender == root.objectName() and signal in root.SIGNALS
        target = getattr(root.findChild(QtCore.QObject, receiver), slot.partition("(")[0])
        getattr(root, signal.partition("(")[0]).connect(target)
    return root
