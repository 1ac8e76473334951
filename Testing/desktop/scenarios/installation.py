"""Installing the archive through the Extensions Manager, then the packages, and the self-test."""

import os
import sys
from importlib.metadata import version

import qt
import slicer

from scenarios.application import select_module
from scenarios.panel import MODULE_TITLE, get_panel
from scenarios.runner import DIRECTORY, read_log, wait_until
from scenarios.user_input import (
    answer_message_box,
    choose_path,
    click,
    find_button,
    trigger_menu_action,
    wait_for_dialog,
)


async def install_archive():
    (archive,) = DIRECTORY.glob(f"*-{slicer.app.majorVersion}.{slicer.app.minorVersion}-*.zip")
    await trigger_menu_action("ViewMenu", "ViewExtensionsManagerAction")
    dialog = await wait_for_dialog("qSlicerExtensionsManagerDialog")
    await click(dialog.findChild(qt.QToolButton, "InstallFromFileButton"))
    await choose_path(archive)
    await wait_until(lambda: slicer.app.extensionsManagerModel().isExtensionInstalled("MPUNet"))


async def restart_application():
    dialog = await wait_for_dialog("qSlicerExtensionsManagerDialog", timeout=5)
    await click(find_button(dialog, "Restart"))
    await answer_message_box("OK")


async def open_module():
    await select_module(MODULE_TITLE)
    assert str(DIRECTORY) in slicer.modules.mpunetsegmentation.path.replace("/", os.sep)
    assert get_panel().ui.sampleDataButton.visible
    get_panel().reloadCollapsibleButton.hide()  # users see none, so neither do the screenshots


async def install_dependencies():
    panel = get_panel()
    versions = {name: version(name) for name in ("numpy", "scipy", "SimpleITK")}
    if panel.dependencies.packages_missing:
        await click(panel.ui.installButton)
        await answer_message_box("OK")
        await wait_until(lambda: panel.dependencies.installing)
        await wait_until(lambda: not panel.dependencies.installing, timeout=3000)
    await wait_until(lambda: "Device" in panel.ui.deviceLabel.text, timeout=180)
    assert versions == {name: version(name) for name in versions}
    assert "torch" not in sys.modules


async def reload_and_test():
    section = get_panel().reloadCollapsibleButton
    section.show()
    if section.collapsed:
        await click(section, qt.QPoint(20, 10))
    await click(find_button(section, "Reload and Test"))
    await wait_until(lambda: "Test passed" in read_log(), timeout=180)
    await wait_until(lambda: not qt.QApplication.activeModalWidget())
