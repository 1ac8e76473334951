"""The panel's choice, for each segment that the user added, of the label that it counts as."""

from typing import Any

import qt
from slicer.i18n import tr as _

from mpunet.worker.metadata import ResultMetadata
from MPUNetSegmentationLib.mrml.edit_tracking import count_segment_as
from MPUNetSegmentationLib.mrml.segment_labels import list_added_segments


class AddedSegmentsSection:
    """Shows a combo box for each such segment.

    Args:
        frame: An empty widget with a grid layout.

    Attributes:
        combo_boxes: By segment id. Each has the object name "countAsComboBox_<id>".
    """

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.combo_boxes: dict[str, Any] = {}
        self._labels: list[Any] = []
        self._content: object = None
        self.clear()

    def clear(self) -> None:
        """Remove all rows."""
        for widget in (*self._labels, *self.combo_boxes.values()):
            widget.hide()
            self._frame.layout().removeWidget(widget)
            widget.deleteLater()
        self.combo_boxes, self._labels, self._content = {}, [], None
        self._frame.visible = False

    def show_segments(self, node: Any, metadata: ResultMetadata) -> None:
        """Update the rows from the result `node`, whose labels `metadata` describes."""
        matches = list_added_segments(node, metadata)
        names = {segment.id: segment.name for segment in matches}
        if (names, metadata.segments) != self._content:  # else an open popup would be closed
            self.clear()
            self._content = names, metadata.segments
            for segment_id, name in names.items():
                self._add_row(node, metadata, segment_id, name)
        for segment, value in matches.items():
            combo_box = self.combo_boxes[segment.id]
            combo_box.currentIndex = combo_box.findData(value or 0)
        self._frame.visible = bool(matches)

    def _add_row(self, node: Any, metadata: ResultMetadata, segment_id: str, name: str) -> None:
        label = qt.QLabel(_("Count {name} as:").format(name=name))
        label.textFormat, label.wordWrap = qt.Qt.PlainText, True
        combo_box = qt.QComboBox()
        combo_box.objectName = f"countAsComboBox_{segment_id}"
        combo_box.addItem(_("A separate structure"), 0)
        for segment in metadata.segments:
            combo_box.addItem(segment.name, segment.value)
        combo_box.connect(
            "activated(int)",
            lambda index: count_segment_as(node, segment_id, combo_box.itemData(index)),
        )
        layout, row = self._frame.layout(), len(self._labels)
        label.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        combo_box.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        for column, widget in enumerate((label, combo_box)):
            layout.addWidget(widget, row, column)
            layout.setColumnStretch(column, 1)
        self._labels.append(label)
        self.combo_boxes[segment_id] = combo_box
