"""The layout of the report's page."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mpunet.analysis.findings import Findings, KeyImage, Table, format_volume
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.reporting.key_images import choose_default_key_images, render_key_image
from mpunet.reporting.pdf.canvas import Canvas, Color
from mpunet.reporting.pdf.text import measure_text, wrap_text

_TEXT, _MUTED, _ACCENT = (25, 30, 36), (92, 100, 110), (20, 70, 115)
_RULE, _PANEL, _WHITE, _BLACK = (205, 211, 218), (239, 243, 247), (255, 255, 255), (0, 0, 0)
_ALERT, _ALERT_PANEL = (150, 70, 0), (255, 245, 224)

_MARGIN, _GAP, _COLUMN_GAP, _IMAGE_GAP = 36.0, 10.0, 22.0, 2.0
_BODY_SIZE, _SMALL_SIZE, _ROW_HEIGHT, _LINE_SPACING = 8.5, 7.0, 12.0, 1.3
_IMAGES_PER_ROW = 3
_MAX_ASPECT_RATIO = 1.4
_SCALE_STEP = 0.94
_MAX_VOLUME_ROWS = 24

_ORIGIN_TEXTS = {
    "automatic": "automatic, not edited",
    "edited": "semi-automatic (edited after segmentation)",
    "unknown": "of unknown origin; they may have been edited or drawn by hand",
}
_TIMES = " \N{MULTIPLICATION SIGN} "


def render_report_page(
    case: LabelledCase, findings: Findings, document: Mapping[str, Any]
) -> bytes:
    """Lay out a report on one page.

    The key images take the height that the text leaves. If that is too little, all is scaled down.

    Args:
        case: The study and its labels, for the images and the colours.
        findings: The anatomy's tables and key images.
        document: From `Report.to_dict`; the page has no other text about the case.

    Returns:
        The content of the PDF file.
    """
    key_images = findings.key_images or choose_default_key_images(case)
    row_count, scale = math.ceil(len(key_images) / _IMAGES_PER_ROW), 1.0
    while True:
        draft = _Page(Canvas(scale), case, findings, document)
        draft.draw_text_above()
        draft.draw_text_below()
        image_height = draft.get_free_height() / row_count - _IMAGE_GAP
        if image_height >= draft.image_width * scale / _MAX_ASPECT_RATIO:
            break
        scale *= _SCALE_STEP
    page = _Page(Canvas(scale), case, findings, document)
    page.draw_text_above()
    page.draw_images(key_images, min(image_height, page.image_width))
    page.draw_text_below()
    return page.canvas.to_pdf(page.title, "{name} {version}".format_map(document["software"]))


class _Page:
    """Draws the sections from the top down."""

    def __init__(
        self, canvas: Canvas, case: LabelledCase, findings: Findings, document: Mapping[str, Any]
    ) -> None:
        self.canvas, self._case, self._findings, self._document = canvas, case, findings, document
        self.title = f"{document['model']['title']}: segmentation report"
        self._y, self._width = _MARGIN, canvas.width - 2 * _MARGIN
        self.image_width = (self._width + _IMAGE_GAP) / _IMAGES_PER_ROW - _IMAGE_GAP

    def get_free_height(self) -> float:
        return self.canvas.height - _MARGIN - _GAP - self._y

    def draw_text_above(self) -> None:
        self._draw_header()
        self._draw_headlines()
        self._draw_warnings()

    def draw_images(self, key_images: Sequence[KeyImage], height: float) -> None:
        for index, key_image in enumerate(key_images):
            row, column = divmod(index, _IMAGES_PER_ROW)
            x = _MARGIN + column * (self.image_width + _IMAGE_GAP)
            y = self._y + row * (height + _IMAGE_GAP)
            image = render_key_image(self._case, key_image, self.image_width / height)
            exact_height = self.image_width * image.height / image.width
            self.canvas.draw_image(x, y, self.image_width, exact_height, image)
            title = self._document["series"][key_image.sequence]["title"]
            caption = f"{title}, {key_image.caption or key_image.plane}"
            caption = _truncate_text(caption, _SMALL_SIZE, self.image_width - 8)
            self.canvas.fill_rectangle(x, y, measure_text(caption, _SMALL_SIZE) + 8, 12, _BLACK)
            self.canvas.draw_text(x + 4, y + 8.7, caption, _SMALL_SIZE, _WHITE)
        self._y = y + height + _GAP

    def draw_text_below(self) -> None:
        findings, half = self._findings, (self._width - _COLUMN_GAP) / 2
        # A list of names and values fits below the volumes; a table needs the page's width.
        is_narrow = findings.details is not None and not findings.details.columns
        top = self._y
        self._draw_table(self._build_volume_table(), _MARGIN, half, colors=self._get_colors())
        if findings.details and is_narrow:
            self._draw_table(findings.details, _MARGIN, half)
        if findings.summary:
            bottom, self._y = self._y, top
            self._draw_table(findings.summary, _MARGIN + half + _COLUMN_GAP, half)
            self._y = max(self._y, bottom)
        if findings.details and not is_narrow:
            self._draw_table(findings.details, _MARGIN, self._width, text_column_count=2)
        self._draw_table(self._build_series_table(), _MARGIN, self._width, text_column_count=2)
        model = self._document["model"]
        software = "{name} {version}".format_map(self._document["software"])
        credit = (
            f"Model: {model['title']}, version {model['version']}. {model['intended_use']} "
            f"Created on {self._document['created']} with {software}, which is no medical device."
        )
        for paragraph in filter(None, (findings.method, credit)):
            self._draw_paragraph(paragraph, _SMALL_SIZE, _MUTED)
            self._y += 2

    def _draw_header(self) -> None:
        canvas, notice = self.canvas, self._document["notice"].upper()
        right, notice_width = _MARGIN + self._width, measure_text(notice, _BODY_SIZE, True) + 16
        title = _truncate_text(self.title, 16, self._width - notice_width - _GAP, bold=True)
        canvas.draw_text(_MARGIN, self._y + 13, title, 16, _ACCENT, bold=True)
        canvas.fill_rectangle(right - notice_width, self._y - 1, notice_width, 17, _ACCENT)
        canvas.draw_text(
            right - 8, self._y + 10.5, notice, _BODY_SIZE, _WHITE, bold=True, align="right"
        )
        canvas.fill_rectangle(_MARGIN, self._y + 21, self._width, 1, _ACCENT)
        self._y += 26
        patient, origin = self._document["patient"], _ORIGIN_TEXTS[self._document["label_origin"]]
        for name, text in (("Patient", patient or "not named"), ("Labels", origin)):
            canvas.draw_text(_MARGIN, self._y + _BODY_SIZE, name, _BODY_SIZE, _TEXT, bold=True)
            self._draw_paragraph(text, _BODY_SIZE, _TEXT, indent=38)
        self._y += 6

    def _draw_headlines(self) -> None:
        headlines, height, gap, padding = self._findings.headlines, 36, 5, 8
        width = (self._width + gap) / max(len(headlines), 3) - gap
        for index, (title, text) in enumerate(headlines):
            x, text_width = _MARGIN + index * (width + gap), width - 2 * padding
            self.canvas.fill_rectangle(x, self._y, width, height, _PANEL)
            title = _truncate_text(title, _SMALL_SIZE + 0.5, text_width)
            self.canvas.draw_text(x + padding, self._y + 12, title, _SMALL_SIZE + 0.5, _MUTED)
            size = min(13, text_width / measure_text(text, 1, True))
            self.canvas.draw_text(x + padding, self._y + 28, text, size, _TEXT, bold=True)
        self._y += height + 7

    def _draw_warnings(self) -> None:
        messages, indent = [w["message"] for w in self._document["warnings"]], 50
        if not messages:
            return
        lines = [wrap_text(text, _BODY_SIZE, self._width - 2 * _GAP - indent) for text in messages]
        height = sum(len(x) * _BODY_SIZE * _LINE_SPACING + 2 for x in lines) + 7
        self.canvas.fill_rectangle(_MARGIN, self._y, self._width, height, _ALERT_PANEL)
        self._y += 4
        for message_lines in lines:
            baseline = self._y + _BODY_SIZE
            self.canvas.draw_text(_MARGIN + 8, baseline, "Warning", _BODY_SIZE, _ALERT, bold=True)
            self._draw_lines(message_lines, _BODY_SIZE, _TEXT, indent)
            self._y += 2
        self._y += 10

    def _draw_paragraph(self, text: str, size: float, color: Color, indent: float = 0) -> None:
        self._draw_lines(wrap_text(text, size, self._width - indent), size, color, indent)

    def _draw_lines(self, lines: Sequence[str], size: float, color: Color, indent: float) -> None:
        for line in lines:
            self.canvas.draw_text(_MARGIN + indent, self._y + size, line, size, color)
            self._y += size * _LINE_SPACING

    def _draw_table(
        self,
        table: Table,
        left: float,
        width: float,
        *,
        text_column_count: int = 1,
        colors: Mapping[str, Color] | None = None,
    ) -> None:
        """Draw equally wide columns after a wider first one; those with figures align right."""
        canvas, count = self.canvas, len(table.rows[0])
        column_width = width / (count + 0.6)
        edges = [left, *(left + width - column_width * i for i in reversed(range(count)))]
        indent = 12 if colors else 0

        def draw_cell(index: int, text: str, size: float, color: Color, baseline: float) -> None:
            start = edges[index] + (0 if index else indent)
            text = _truncate_text(text, size, edges[index + 1] - start)
            if index < text_column_count:
                canvas.draw_text(start, baseline, text, size, color)
            else:
                canvas.draw_text(edges[index + 1], baseline, text, size, color, align="right")

        canvas.draw_text(left, self._y + 9, table.title, _BODY_SIZE + 0.5, _ACCENT, bold=True)
        for index, title in enumerate(table.columns):
            draw_cell(index, title, _SMALL_SIZE + 0.5, _MUTED, self._y + 9)
        canvas.fill_rectangle(left, self._y + 12.5, width, 0.6, _ACCENT)
        self._y += 13
        for row in table.rows:
            if colors and row[0] in colors:
                canvas.fill_rectangle(left, self._y + 2.7, 7, 7, colors[row[0]])
            for index, text in enumerate(row):
                draw_cell(index, text, _BODY_SIZE, _TEXT, self._y + 9)
            self._y += _ROW_HEIGHT
            canvas.fill_rectangle(left, self._y, width, 0.3, _RULE)
        self._y += _GAP - 2

    def _get_colors(self) -> dict[str, Color]:
        return {segment.name: segment.color for segment in self._case.segments}

    def _build_volume_table(self) -> Table:
        volumes = list(self._document["volumes_ml"].items())
        volumes += [
            (f"{e['name']} (added)", e["volume_ml"]) for e in self._document["extra_segments"]
        ]
        rows = [(name, format_volume(volume_ml)) for name, volume_ml in volumes[:_MAX_VOLUME_ROWS]]
        if len(volumes) > len(rows):
            rows.append((f"{len(volumes) - len(rows)} more in the JSON report", ""))
        return Table("Volumes", tuple(rows))

    def _build_series_table(self) -> Table:
        rows = []
        for key, series in self._document["series"].items():
            number = "" if series["series_number"] is None else f"{series['series_number']}: "
            rows.append(
                (
                    series["title"]
                    + (" (reference)" if key == self._document["reference"] else ""),
                    number + series["description"],
                    _TIMES.join(map(str, series["size"])),
                    _TIMES.join(f"{mm:.3g}" for mm in series["spacing_mm"]) + " mm",
                )
            )
        return Table("Series used", tuple(rows), ("", "", "Matrix", "Voxel size"))


def _truncate_text(text: str, size: float, max_width: float, bold: bool = False) -> str:
    if measure_text(text, size, bold) <= max_width:
        return text
    return next(filter(None, wrap_text(text, size, max_width - size, bold))) + "…"
