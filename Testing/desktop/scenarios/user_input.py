"""Mouse and key events, delivered only where a user could deliver them."""

import qt
import slicer

from scenarios.runner import sleep, wait_until


def _post_mouse_event(widget, event_type, point, buttons):
    button = qt.Qt.NoButton if event_type == qt.QEvent.MouseMove else qt.Qt.LeftButton
    local, screen = qt.QPointF(point), qt.QPointF(widget.mapToGlobal(point))
    event = qt.QMouseEvent(event_type, local, screen, button, buttons, qt.Qt.NoModifier)
    qt.QCoreApplication.postEvent(widget, event)


def _find_receiver(widget, point):
    """Return the innermost widget at `point`, and the point in its coordinates."""
    assert widget.visible and widget.enabled, f"{widget} is hidden or disabled"
    window = widget.window()
    blocker = qt.QApplication.activePopupWidget() or qt.QApplication.activeModalWidget()
    assert blocker in (None, window), f"{blocker} blocks {widget}"
    screen_point = widget.mapToGlobal(point)
    receiver = window.childAt(window.mapFromGlobal(screen_point)) or window
    assert receiver == widget or widget.isAncestorOf(receiver), f"{receiver} covers {widget}"
    return receiver, receiver.mapFromGlobal(screen_point)


async def scroll_to(widget):
    ancestor = widget.parentWidget()
    while ancestor:
        if ancestor.inherits("QScrollArea"):
            ancestor.ensureWidgetVisible(widget)
        ancestor = ancestor.parentWidget()
    await sleep(0.1)


async def drag(widget, points):
    """Press at the first of `points`, move through the others, and release."""
    receiver, first = _find_receiver(widget, points[0])
    path = [first + point - points[0] for point in points]
    _post_mouse_event(receiver, qt.QEvent.MouseMove, first, qt.Qt.NoButton)
    _post_mouse_event(receiver, qt.QEvent.MouseButtonPress, first, qt.Qt.LeftButton)
    for point in path[1:]:
        await sleep(0.05)
        _post_mouse_event(receiver, qt.QEvent.MouseMove, point, qt.Qt.LeftButton)
    _post_mouse_event(receiver, qt.QEvent.MouseButtonRelease, path[-1], qt.Qt.NoButton)
    await sleep(0.15)


async def click(widget, point=None):
    await scroll_to(widget)
    if point is None:  # a check box responds only over its indicator and text
        x = 8 if widget.inherits("QCheckBox") else widget.width // 2
        point = qt.QPoint(x, widget.height // 2)
    await drag(widget, [point])


async def click_row(view, row, column=0):
    index = view.model().index(row, column, view.rootIndex())
    view.scrollTo(index)
    await click(view.viewport(), view.visualRect(index).center())


async def select_item(combo_box, text):
    """Open a combo box, and click the first item whose text starts with `text`."""
    items = [combo_box.itemText(row) for row in range(combo_box.count)]
    rows = [row for row, item in enumerate(items) if item.startswith(text)]
    assert rows, f"{text!r} is not among {items}"
    await click(combo_box)
    await sleep(0.6)  # a list ignores releases within the double-click interval of opening
    await click_row(combo_box.view(), rows[0])


async def trigger_menu_action(menu_name, action_name):
    window = slicer.util.mainWindow()
    menu, menu_bar = window.findChild(qt.QMenu, menu_name), window.menuBar()
    action = window.findChild(qt.QAction, action_name)
    if menu_bar.nativeMenuBar:  # macOS's is no Qt widget
        qt.QTimer.singleShot(0, action.trigger)
        return
    await click(menu_bar, menu_bar.actionGeometry(menu.menuAction()).center())
    await click(menu, menu.actionGeometry(action).center())


async def press_key(widget, key, text="", modifiers=qt.Qt.NoModifier):
    for event_type in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        qt.QCoreApplication.postEvent(widget, qt.QKeyEvent(event_type, key, modifiers, text))
    await sleep(0.1)


async def replace_text(widget, text):
    await click(widget)
    await press_key(widget, qt.Qt.Key_A, modifiers=qt.Qt.ControlModifier)
    await press_key(widget, 0, text)


async def enter_text(widget, text):
    await replace_text(widget, text)
    await press_key(widget, qt.Qt.Key_Return)


async def wait_for_dialog(class_name, timeout=30):
    def find_dialog():
        dialog = qt.QApplication.activeModalWidget()
        return dialog if dialog and dialog.inherits(class_name) else None

    return await wait_until(find_dialog, timeout)


def find_button(parent, text):
    """Return the first visible button under `parent` whose text starts with (any of) `text`."""
    buttons = [button for button in parent.findChildren(qt.QAbstractButton) if button.visible]
    matches = [button for button in buttons if button.text.replace("&", "").startswith(text)]
    assert matches, f"{text!r} is not among {[button.text for button in buttons]}"
    return matches[0]


async def answer_message_box(button_text):
    await click(find_button(await wait_for_dialog("QMessageBox"), button_text))


async def choose_path(path):
    """Enter `path` in the file dialog that is about to open."""
    dialog = await wait_for_dialog("QFileDialog")
    await replace_text(dialog.findChild(qt.QLineEdit, "fileNameEdit"), str(path))
    await sleep(0.5)
    if completer_popup := qt.QApplication.activePopupWidget():
        completer_popup.hide()
    buttons = dialog.findChild(qt.QDialogButtonBox, "buttonBox")
    await click(next(b for b in buttons.buttons() if buttons.buttonRole(b) == buttons.AcceptRole))
