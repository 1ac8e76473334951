"""Operating the panel through simulated user input."""

import time

from PyQt5 import QtCore, QtTest


def click_button(button):
    assert button.enabled and button.visible
    QtTest.QTest.mouseClick(button.raw, QtCore.Qt.LeftButton)


def click_check_box(check_box):
    assert check_box.enabled and check_box.visible
    indicator = QtCore.QPoint(8, check_box.height // 2)
    QtTest.QTest.mouseClick(check_box.raw, QtCore.Qt.LeftButton, pos=indicator)


def wait_for_views(host, panel):
    return host.wait_until(lambda: not panel.results.review.updating_views)


def click_row(host, panel, name):
    table = panel.ui.table.raw
    (item,) = table.findItems(name, QtCore.Qt.MatchExactly)
    position = table.visualItemRect(item).center()
    QtTest.QTest.mouseClick(table.viewport(), QtCore.Qt.LeftButton, pos=position)
    wait_for_views(host, panel)


def select_item(widget, text):
    """Select the item `text` of a QComboBox or a qMRMLNodeComboBox."""
    combo = getattr(widget.raw, "combo", widget.raw)
    index = combo.findText(text)
    assert index >= 0
    combo.setCurrentIndex(index)
    combo.activated.emit(index)


def open_panel(host):
    panel = host.get_widget()
    panel.enter()
    host.process_events()
    return panel


def get_selected_names(panel):
    """Return each selector's node name, or None, by sequence key."""
    nodes = {key: selector.currentNode() for key, selector in panel.inputs.selectors.items()}
    return {key: node and node.GetName() for key, node in nodes.items()}


def run_segmentation(host, panel):
    """Click Segment, wait for a table or an error, and return the longest block in CPU seconds."""
    run_seconds = click_and_wait(host, panel, panel.ui.segmentButton)
    table, error = panel.ui.table, panel.ui.errorLabel
    table_seconds = host.wait_until(lambda: error.visible or (table.visible and table.rowCount))
    return max(run_seconds, table_seconds, wait_for_views(host, panel))


def click_and_wait(host, panel, button):
    """Click a button that starts a job, and return the longest block in CPU seconds."""
    start_time = time.process_time()
    click_button(button)
    click_seconds = time.process_time() - start_time
    return max(click_seconds, host.wait_until(lambda: not panel.logic.running))


def read_table(host, panel):
    """Wait until the table is up to date, and return (size, volume) by name."""
    table = panel.ui.table
    host.wait_until(lambda: table.enabled and table.rowCount)
    rows = [
        [table.item(row, column).text() for column in range(table.columnCount)]
        for row in range(table.rowCount)
    ]
    return {row[0]: row[1:] for row in rows}
