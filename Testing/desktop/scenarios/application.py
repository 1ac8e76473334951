"""Operating Slicer's own dialogs and modules."""

import qt
import slicer

from scenarios.runner import sleep, wait_until
from scenarios.user_input import (
    answer_message_box,
    choose_path,
    click,
    drag,
    enter_text,
    find_button,
    trigger_menu_action,
    wait_for_dialog,
)


async def wait_for_main_window():
    await wait_until(lambda: not qt.QApplication.activeModalWidget())
    await sleep(0.5)


async def select_module(title):
    await click(find_button(slicer.util.moduleSelector(), "Module Finder"))
    dialog = await wait_for_dialog("qSlicerModuleFinderDialog")
    await enter_text(slicer.util.findChild(dialog, "FilterTitleSearchBox"), title)
    await wait_for_main_window()
    assert slicer.util.getModule(slicer.util.selectedModule()).title == title


async def add_data(path):
    """Load a file, or every file of a directory, through the Add Data dialog."""
    await trigger_menu_action("FileMenu", "FileAddDataAction")
    dialog = await wait_for_dialog("QDialog")
    # Not "Choose Directory", which takes t1.nii.gz and t2.nii.gz for slices of one volume.
    await click(find_button(dialog, "Choose File"))
    await choose_path(" ".join(f'"{file}"' for file in path.iterdir()) if path.is_dir() else path)
    await wait_until(lambda: slicer.util.findChild(dialog, "FileWidget").rowCount)
    await click(find_button(dialog, "OK"))
    await wait_for_main_window()


async def save_scene(path):
    """Save the scene and its data as one .mrb file."""
    await trigger_menu_action("FileMenu", "FileSaveSceneAction")
    dialog = await wait_for_dialog("QDialog")
    await click(slicer.util.findChild(dialog, "DataBundleButton"))
    slicer.util.findChild(dialog, "DirectoryButton").directory = str(path.parent)
    slicer.util.findChild(dialog, "FileWidget").item(0, 0).setText(path.name)
    await click(find_button(dialog, "Save"))
    await wait_for_main_window()
    assert path.exists()


async def close_scene():
    await trigger_menu_action("FileMenu", "FileCloseSceneAction")
    await sleep(0.3)
    if qt.QApplication.activeModalWidget():
        await answer_message_box("Close scene")
    await wait_until(lambda: not slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
    await wait_for_main_window()


async def paint_stroke(view_name):
    """In the open Segment Editor, paint a line from the centre of a slice view."""
    editor = slicer.modules.SegmentEditorWidget.editor
    await click(slicer.util.findChild(editor, "Paint"))
    view = slicer.app.layoutManager().sliceWidget(view_name).sliceView()
    x, y = view.width // 2, view.height // 2
    await drag(view, [qt.QPoint(x + 8 * step, y + 2 * step) for step in range(6)])
    await click(slicer.util.findChild(editor, "NULL"))


async def quit_application():
    await trigger_menu_action("FileMenu", "FileExitAction")
    await answer_message_box(("Exit", "OK"))  # with and without unsaved changes
