"""The parts of desktop Slicer that slicer-core lacks. Dialogs are recorded, not shown."""

import functools
import importlib
import sys
import tempfile
import time
import types

import slicer
import slicer.util
from PyQt5 import QtCore, QtGui, QtWidgets

from support.host import pythonqt, scene, scripted_module, views, widgets

MODULE_NAME = "MPUNetSegmentation"
PANEL_WIDTH = 400
FOUR_UP_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView


class Host:
    def __init__(self):
        self.qt_application = QtWidgets.QApplication([])
        self.qt_application.setOrganizationName("host")
        self.qt_application.setFont(QtGui.QFont("DejaVu Sans", 9))
        self.settings_directory = tempfile.TemporaryDirectory()
        QtCore.QSettings.setPath(
            QtCore.QSettings.NativeFormat, QtCore.QSettings.UserScope, self.settings_directory.name
        )
        self.application_logic = scene.set_up_scene()
        self.layout_manager = views.LayoutManager(self.application_logic)
        self.widget, self.sample_sources, self.startup_callbacks = None, [], []
        self.reset()
        self._install_modules()
        # Slicer prints an error in a slot and continues, where PyQt would abort.
        sys.excepthook = lambda error_type, error, traceback: self.errors.append(error)
        self.module = importlib.import_module(MODULE_NAME)
        self.module_info = types.SimpleNamespace(path=self.module.__file__)
        getattr(self.module, MODULE_NAME)(self.module_info)
        for callback in self.startup_callbacks:
            callback()

    def reset(self):
        if self.widget:
            self.widget.cleanup()
            self.widget.parent.deleteLater()
            self.process_events()
        slicer.mrmlScene.Clear(0)
        QtCore.QSettings().clear()
        self.widget, self.errors, self.dialogs, self.editor_state = None, [], [], {}
        self.dicom_files, self.sample_files = {}, {}  # by SOPInstanceUID; by sample name
        self.layout_manager.layout_logic.GetLayoutNode().SetViewArrangement(FOUR_UP_LAYOUT)
        self.dialog_result, self.file_dialog_path, self.selected_module = True, "", None

    def get_widget(self):
        if not self.widget:
            parent = QtWidgets.QWidget()
            QtWidgets.QVBoxLayout(parent)
            self.widget = getattr(self.module, f"{MODULE_NAME}Widget")(pythonqt.wrap(parent))
            self.widget.setup()
            parent.resize(PANEL_WIDTH, 400)
            parent.show()
        return self.widget

    def process_events(self):
        self.qt_application.processEvents()
        self.qt_application.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        if self.errors:
            raise self.errors.pop()

    def wait_until(self, condition, timeout_seconds=120):
        """Run the event loop until `condition()`, and return its longest block in CPU seconds."""
        deadline, max_blocked_seconds = time.monotonic() + timeout_seconds, 0
        while True:
            started = time.process_time()
            self.process_events()
            max_blocked_seconds = max(max_blocked_seconds, time.process_time() - started)
            if condition():
                return max_blocked_seconds
            assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
            time.sleep(0.005)

    def set_editor_source(self, node):
        """Do what the Segment Editor does for a new source volume, and for each new effect."""
        self.editor_state["source"] = node
        for logic in self.application_logic.GetSliceLogics():
            layers = logic.GetSliceCompositeNode()
            if node.GetID() not in (layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()):
                layers.SetBackgroundVolumeID(node.GetID())
                layers.SetForegroundVolumeID(None)

    def _record_dialog(self, text, **options):
        self.dialogs.append(text)
        return self.dialog_result

    def _connect_signal(self, signal, slot):
        assert signal == "startupCompleted()"
        self.startup_callbacks.append(slot)

    def _install_modules(self):
        namespace = types.SimpleNamespace
        qt = pythonqt.install_qt()
        qt.QFileDialog = namespace(
            getExistingDirectory=pythonqt.wrap_function(lambda *_: str(self.file_dialog_path)),
            getSaveFileName=pythonqt.wrap_function(lambda *_: str(self.file_dialog_path)),
        )

        def sample_data_logic(log_message):
            # A download that fails is only logged.
            return namespace(
                downloadSamples=lambda name: [
                    scene.load_volume(path) for path in self.sample_files.get(name, ())
                ]
            )

        sample_data_logic.registerCustomSampleDataSource = lambda **entry: (
            self.sample_sources.append(entry)
        )
        slicer.dicomDatabase = namespace(
            isOpen=True,
            fileForInstance=lambda uid: str(self.dicom_files.get(uid, "")),
            instanceValue=lambda uid, tag: "",
        )
        sys.modules["SampleData"] = namespace(SampleDataLogic=sample_data_logic)
        sys.modules["slicer.i18n"] = namespace(tr=lambda text: text, translate=lambda _, text: text)
        sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
        slicer.qMRMLNodeComboBox = pythonqt.PythonQtClass(widgets.qMRMLNodeComboBox)
        slicer.app = namespace(
            connect=self._connect_signal,
            applicationLogic=lambda: self.application_logic,
            layoutManager=lambda: self.layout_manager,
            pauseRender=lambda: None,
            resumeRender=lambda: None,
            testingEnabled=lambda: False,
            setOverrideCursor=lambda cursor: None,
            restoreOverrideCursor=lambda: None,
        )
        editor = namespace(
            setSegmentationNode=lambda node: self.editor_state.update(segmentation=node),
            setSourceVolumeNode=self.set_editor_source,
        )
        util = slicer.util
        util.loadUI = lambda path: pythonqt.wrap(widgets.load_form(path))
        util.errorDisplay = util.infoDisplay = util.confirmOkCancelDisplay = self._record_dialog
        util.loadVolume, util.saveNode = scene.load_volume, scene.save_node
        util.loadSegmentation = scene.load_segmentation
        util.loadLabelVolume = scene.load_label_volume
        util.selectModule = lambda name: setattr(self, "selected_module", name)
        util.getModuleWidget = {"SegmentEditor": namespace(editor=editor)}.__getitem__
        util.getModuleLogic = lambda name: {MODULE_NAME: self.get_widget}[name]().logic


@functools.cache
def start_host():
    """Return the process's only Host."""
    return Host()
