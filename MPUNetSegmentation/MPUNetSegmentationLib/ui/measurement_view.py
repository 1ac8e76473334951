"""The panel's headline figures and its table, which is a summary of the logic's rows."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

import qt
from slicer.i18n import tr as _

from mpunet.analysis.findings import Headline, format_volume_number
from mpunet.analysis.measurements import Diameter, Measurement, Point
from mpunet.anatomy.report_registry import get_report_profile
from MPUNetSegmentationLib.execution.measurement import Color, ResultMeasurements

_NAME_COLUMN, _SIZE_COLUMN, _VOLUME_COLUMN = range(3)
_MAX_VISIBLE_ROWS = 10
_ROW_PADDING_PIXELS = 7
_SWATCH_PIXELS = 12


@dataclass(frozen=True)
class _Row:
    title: str
    volume_ml: float
    size: str = ""
    color: Color | None = None
    centre_lps: Point | None = None
    diameters_lps: tuple[Diameter, ...] = ()


class MeasurementView:
    """Shows measurements in the form's headline label and table.

    Args:
        ui: The form's widgets by object name.
        on_row_clicked: Called with the row's position and its diameters.
    """

    def __init__(
        self, ui: Any, on_row_clicked: Callable[[Point, tuple[Diameter, ...]], object]
    ) -> None:
        self.ui, self._on_row_clicked = ui, on_row_clicked
        self._rows: list[_Row] = []
        table = ui.table
        table.columnCount = 3
        table.setHorizontalHeaderLabels([_("Structure"), _("Size (mm)"), _("mL")])
        header = table.horizontalHeader()
        header.highlightSections = False
        header.minimumSectionSize = table.fontMetrics().horizontalAdvance("00000.0")
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(_NAME_COLUMN, qt.QHeaderView.Stretch)
        row_pixels = table.fontMetrics().height() + _ROW_PADDING_PIXELS
        table.verticalHeader().minimumSectionSize = row_pixels
        table.verticalHeader().defaultSectionSize = row_pixels
        table.connect("cellClicked(int,int)", self._on_cell_clicked)
        table.connect("cellActivated(int,int)", self._on_cell_clicked)

    def clear(self) -> None:
        """Remove all figures."""
        self.ui.headlineLabel.text = ""
        self._show_rows([])

    def set_outdated(self, outdated: bool) -> None:
        """Grey out the figures while they are computed again, or stop doing so."""
        self.ui.table.enabled = self.ui.headlineLabel.enabled = not outdated

    def show_measurements(self, result: ResultMeasurements) -> None:
        """Replace the figures."""
        headlines = _select_headlines(result)
        self.ui.headlineLabel.text = _format_headlines(headlines)
        self._show_rows(_select_rows(result, {title for title, _text in headlines}))
        self.set_outdated(False)

    def _show_rows(self, rows: list[_Row]) -> None:
        table, self._rows = self.ui.table, rows
        table.clearSpans()
        table.rowCount = 0
        table.rowCount = len(rows)
        for index, row in enumerate(rows):
            for column, text in enumerate(
                (row.title, row.size, format_volume_number(row.volume_ml))
            ):
                item = qt.QTableWidgetItem(text)
                if column == _NAME_COLUMN:
                    item.setIcon(_create_swatch(row.color))
                    item.setToolTip(f"<p>{html.escape(row.title)}</p>")
                else:
                    item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                table.setItem(index, column, item)
            if not row.size:
                table.setSpan(index, _NAME_COLUMN, 1, 2)
        table.setColumnHidden(_SIZE_COLUMN, not any(row.size for row in rows))
        rows_pixels = min(len(rows), _MAX_VISIBLE_ROWS) * table.verticalHeader().defaultSectionSize
        header_pixels = table.horizontalHeader().sizeHint.height()
        table.setFixedHeight(header_pixels + rows_pixels + 2 * table.frameWidth)

    def _on_cell_clicked(self, index: int) -> None:
        row = self._rows[index]
        if row.centre_lps:
            self._on_row_clicked(row.centre_lps, row.diameters_lps)


def _select_headlines(result: ResultMeasurements) -> list[Headline]:
    """Leave the segments to the table, unless they are regions too or there is nothing else."""
    metadata = result.metadata
    headlines = get_report_profile(metadata.report).get_headlines(result.label_rows)
    names = {row.name for row in result.label_rows if row.kind == "segment"}
    names -= {region.name for region in metadata.regions}
    return [headline for headline in headlines if headline[0] not in names] or headlines


def _select_rows(result: ResultMeasurements, headline_titles: set[str]) -> list[_Row]:
    """Leave out the rows that repeat another: totals and regions of one label or in a headline."""
    repeated = headline_titles | {r.name for r in result.metadata.regions if len(r.values) == 1}
    rows = []
    for row in (*result.label_rows, *result.added_rows):
        if row.kind == "segment":
            color = result.colors.get(row.name)
            rows.append(_Row(row.name, row.volume_ml, color=color, centre_lps=row.centre_lps))
        elif row.kind == "region":
            if row.name not in repeated:
                rows.append(_Row(row.name, row.volume_ml, centre_lps=row.centre_lps))
        elif row.lesions is None:
            size = _format_size(row)
            rows.append(
                _Row(row.name, row.volume_ml, size, None, row.centre_lps, row.diameters_lps)
            )
            if row.ellipsoid_ml:
                title = _("By the ellipsoid formula")
                rows.append(_Row(title, row.ellipsoid_ml, "", None, row.centre_lps))
    return rows


def _format_size(row: Measurement) -> str:
    lengths_mm = row.longest_axial_mm, row.perpendicular_mm, row.width_mm, row.depth_mm
    texts = [f"{mm:.0f}" for mm in (*lengths_mm, row.height_mm) if mm is not None]
    return " \N{MULTIPLICATION SIGN} ".join(texts)


def _format_headlines(headlines: Sequence[Headline]) -> str:
    column_count = 3 if len(headlines) == 3 else 2
    rows = []
    for batch in batched(headlines, column_count):
        # Two rows, so that the figures stay level when a title wraps.
        titles = (html.escape(_(title)) for title, _text in batch)
        texts = (html.escape(text).replace(" ", "&nbsp;") for _title, text in batch)
        rows.append("".join(f'<td valign="bottom"><small>{title}</small></td>' for title in titles))
        rows.append("".join(f"<td><big><b>{text}</b></big></td>" for text in texts))
    return f'<table width="100%" cellspacing="1"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _create_swatch(color: Color | None) -> Any:
    """Return a square icon; without a colour, a transparent one that keeps the titles aligned."""
    pixmap = qt.QPixmap(_SWATCH_PIXELS, _SWATCH_PIXELS)
    pixmap.fill(qt.QColor(*color) if color else qt.QColor(0, 0, 0, 0))
    return qt.QIcon(pixmap)
