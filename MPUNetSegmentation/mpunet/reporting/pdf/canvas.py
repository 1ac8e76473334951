"""Drawing text, rectangles and images on one A4 page."""

import io
import zlib
from typing import Literal

from PIL import Image

from mpunet.reporting.pdf.text import (
    BITMAP_ASCENT,
    BITMAP_HEIGHT,
    ENCODING,
    SUPERSCRIPT_SCALE,
    TextRun,
    measure_text,
    split_runs,
)

Color = tuple[int, int, int]

_A4_WIDTH, _A4_HEIGHT = 595.28, 841.89  # in points
_JPEG_QUALITY = 90
_SUPERSCRIPT_RISE = 0.33
_FIRST_IMAGE_OBJECT = 8


class Canvas:
    """A page whose origin is at the top left, with y running down.

    Args:
        scale: Points per unit. Below 1, the page holds more units and everything is smaller.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.width, self.height = _A4_WIDTH / scale, _A4_HEIGHT / scale
        self._operators = [f"{scale:.5f} 0 0 {scale:.5f} 0 {_A4_HEIGHT} cm"]
        self._images: list[bytes] = []

    def fill_rectangle(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        """Fill the rectangle whose top left corner is (`x`, `y`)."""
        box = f"{x:.2f} {-y - height:.2f} {width:.2f} {height:.2f}"
        self._operators.append(f"{_format_color(color)} {box} re f")

    def draw_text(
        self,
        x: float,
        baseline: float,
        text: str,
        size: float,
        color: Color,
        *,
        bold: bool = False,
        align: Literal["left", "right"] = "left",
    ) -> None:
        """Draw one line of any text, which starts or ends at `x`."""
        if align == "right":
            x -= measure_text(text, size, bold)
        self._operators.append(_format_color(color))
        for run in split_runs(text, bold):
            self._draw_run(x, baseline, run, size, bold)
            x += size * run.width

    def draw_image(
        self, x: float, y: float, width: float, height: float, image: Image.Image
    ) -> None:
        """Draw an RGB image whose top left corner is (`x`, `y`)."""
        jpeg = io.BytesIO()
        image.save(
            jpeg, "JPEG", quality=_JPEG_QUALITY, subsampling=0
        )  # keeps thin outlines' colour
        entries = "/ColorSpace /DeviceRGB /BitsPerComponent 8 /Filter /DCTDecode"
        self._draw_image_xobject((x, y, width, height), image, entries, jpeg.getvalue())

    def to_pdf(self, title: str, producer: str) -> bytes:
        """Return the content of the file, with `title` and `producer` as its only metadata."""
        images = (f"/I{i} {_FIRST_IMAGE_OBJECT + i} 0 R" for i in range(len(self._images)))
        font = "<< /Type /Font /Subtype /Type1 /BaseFont /{} /Encoding /WinAnsiEncoding >>"
        dictionaries = [
            "<< /Type /Catalog /Pages 2 0 R >>",
            "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {_A4_WIDTH} {_A4_HEIGHT}] /Contents 7 0 R"
            f" /Resources << /Font << /F0 4 0 R /F1 5 0 R >> "
            f"/XObject << {' '.join(images)} >> >> >>",
            font.format("Helvetica"),
            font.format("Helvetica-Bold"),
            f"<< /Title {_encode_string(title)} /Producer {_encode_string(producer)} >>",
        ]
        content = zlib.compress("\n".join(self._operators).encode("ascii"))
        objects = [
            *(dictionary.encode("ascii") for dictionary in dictionaries),
            _build_stream("/Filter /FlateDecode", content),
            *self._images,
        ]
        file, table = b"%PDF-1.5\n%\xe2\xe3\xcf\xd3\n", "0000000000 65535 f \n"
        for number, body in enumerate(objects, 1):
            table += f"{len(file):010} 00000 n \n"
            file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
        size = len(objects) + 1
        trailer = f"trailer\n<< /Size {size} /Root 1 0 R /Info 6 0 R >>\nstartxref\n{len(file)}\n"
        return file + f"xref\n0 {size}\n{table}{trailer}%%EOF\n".encode("ascii")

    def _draw_run(self, x: float, baseline: float, run: TextRun, size: float, bold: bool) -> None:
        if run.is_superscript:
            baseline, size = baseline - _SUPERSCRIPT_RISE * size, SUPERSCRIPT_SCALE * size
        state = ""
        if run.bitmap:
            box = x, baseline - BITMAP_ASCENT * size, run.width * size, BITMAP_HEIGHT * size
            entries = "/ImageMask true /Decode [1 0] /BitsPerComponent 1 /Filter /FlateDecode"
            self._draw_image_xobject(box, run.bitmap, entries, zlib.compress(run.bitmap.tobytes()))
            # Invisible glyphs of the same width keep the run selectable.
            state = f"3 Tr {100 * run.width / measure_text(run.glyphs, 1, bold):.1f} Tz "
        operator = (
            f"BT /F{bold:d} {size:.2f} Tf {state}{x:.2f} {-baseline:.2f} Td "
            f"<{run.glyphs.encode(ENCODING).hex()}> Tj ET"
        )
        if run.glyphs != run.text:
            operator = f"/Span << /ActualText {_encode_string(run.text)} >> BDC {operator} EMC"
        self._operators.append(f"q {operator} Q")

    def _draw_image_xobject(
        self, box: tuple[float, float, float, float], image: Image.Image, entries: str, data: bytes
    ) -> None:
        x, y, width, height = box
        matrix = f"{width:.2f} 0 0 {height:.2f} {x:.2f} {-y - height:.2f}"
        self._operators.append(f"q {matrix} cm /I{len(self._images)} Do Q")
        header = f"/Type /XObject /Subtype /Image /Width {image.width} /Height {image.height}"
        self._images.append(_build_stream(f"{header} {entries}", data))


def _format_color(color: Color) -> str:
    return " ".join(f"{channel / 255:.3f}" for channel in color) + " rg"


def _encode_string(text: str) -> str:
    return f"<feff{text.encode('utf-16-be', 'replace').hex()}>"


def _build_stream(entries: str, data: bytes) -> bytes:
    return b"<< %b /Length %d >>\nstream\n%b\nendstream" % (entries.encode(), len(data), data)
