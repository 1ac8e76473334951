"""Measuring and wrapping text for a PDF.

Helvetica needs no embedding, but has only the characters of Windows-1252. Others are drawn with one
of the system's fonts, as bitmaps.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

ENCODING = "cp1252"
BITMAP_EM_PIXELS = 96
BITMAP_ASCENT, BITMAP_HEIGHT = 1.1, 1.5  # in em
SUPERSCRIPT_SCALE = 0.65

# Adobe's advance widths of the characters 32 to 126 in thousandths of an em: regular, then bold.
_ASCII_WIDTHS = [
    [int(width) for width in widths.split()]
    for widths in (
        """278 278 355 556 556 889 667 191 333 333 389 584 278 333 278 278 556 556 556 556 556 556
        556 556 556 556 278 278 584 584 584 556 1015 667 667 722 722 667 611 778 722 278 500 667
        556 833 722 778 667 778 722 667 611 722 667 944 667 667 611 278 278 278 469 556 333 556
        556 500 556 556 278 556 556 222 222 500 222 833 556 556 556 556 333 500 278 556 500 722
        500 500 500 334 260 334 584""",
        """278 333 474 556 556 889 722 238 333 333 389 584 278 333 278 278 556 556 556 556 556 556
        556 556 556 556 333 333 584 584 584 611 975 722 722 722 722 667 611 778 722 278 556 722
        611 833 722 778 667 778 722 667 611 722 667 944 667 667 611 333 278 333 584 556 333 556
        611 556 611 556 333 611 611 278 278 556 278 889 611 611 611 611 389 556 333 611 556 778
        556 556 500 389 280 389 584""",
    )
]
_OTHER_WIDTHS = {"\N{MULTIPLICATION SIGN}": 584, "²": 333, "·": 278, "ß": 611, "ø": 611, "Ø": 778}
_DEFAULT_WIDTH = 1000

_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_ENCODABLE = re.escape(bytes(range(32, 256)).decode(ENCODING, "ignore"))
# Spaces and commas within another script stay in its run, which may be written right to left.
_RUN = re.compile(rf"(⁻[⁰¹²³⁴⁵⁶⁷⁸⁹]+)|([{_ENCODABLE}]+)|((?:[ ,]*[^{_ENCODABLE}])+)")
# pillow finds these by name in the font directories of Windows, macOS and Linux.
_SYSTEM_FONTS = (
    *("arial.ttf", "Arial.ttf", "LiberationSans-Regular.ttf", "DejaVuSans.ttf"),
    *("Arial Unicode.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "Nirmala.ttf", "Nirmala.ttc"),
    *("LeelawUI.ttf", "NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf", "FreeSerif.ttf"),
)
_UNASSIGNED_CHARACTER = "\U000effff"


@dataclass(frozen=True, eq=False)
class TextRun:
    """Characters that are drawn in one way.

    Attributes:
        text: What a reader extracts.
        glyphs: What Helvetica shows; question marks for characters that it lacks.
        width: In em.
        is_superscript: `glyphs` are raised, and scaled by SUPERSCRIPT_SCALE.
        bitmap: A 1-bit image to show in place of `glyphs`.
    """

    text: str
    glyphs: str
    width: float
    is_superscript: bool = False
    bitmap: Image.Image | None = None


def split_runs(text: str, bold: bool) -> list[TextRun]:
    """Split one line of any text into runs; control characters become spaces."""
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", unicodedata.normalize("NFC", text))
    runs = []
    for exponent, encodable, other in _RUN.findall(text):
        if exponent:
            glyphs = exponent.translate(_SUPERSCRIPTS)
            width = SUPERSCRIPT_SCALE * _measure_glyphs(glyphs, bold)
            runs.append(TextRun(exponent, glyphs, width, is_superscript=True))
        elif encodable:
            runs.append(TextRun(encodable, encodable, _measure_glyphs(encodable, bold)))
        elif not _render_bitmap(other) and len(parts := re.split(r"([ ,]+)", other)) > 1:
            runs += [run for part in parts for run in split_runs(part, bold)]  # several scripts
        else:
            glyphs, bitmap = "?" * len(other), _render_bitmap(other)
            width = bitmap.width / BITMAP_EM_PIXELS if bitmap else _measure_glyphs(glyphs, bold)
            runs.append(TextRun(other, glyphs, width, bitmap=bitmap))
    return runs


def measure_text(text: str, size: float, bold: bool = False) -> float:
    """Return the width of one line, in the unit of the font `size`."""
    return size * sum(run.width for run in split_runs(text, bold))


def wrap_text(text: str, size: float, max_width: float, bold: bool = False) -> list[str]:
    """Break text into lines of at most `max_width`, at spaces or else within a word."""
    lines, remaining = [""], max_width
    for word in text.split():
        fits = measure_text(word, size, bold) <= max_width
        for index, part in enumerate([word] if fits else word):
            separator = " " if lines[-1] and not index else ""
            width = measure_text(separator + part, size, bold)
            if width <= remaining:
                lines[-1] += separator + part
                remaining -= width
            else:
                lines.append(part)
                remaining = max_width - measure_text(part, size, bold)
    return lines


def _measure_glyphs(glyphs: str, bold: bool) -> float:
    total = 0
    for glyph in glyphs:
        index = ord(unicodedata.normalize("NFD", glyph)[0]) - 32  # an accent adds no width
        is_ascii = index < len(_ASCII_WIDTHS[bold])
        total += (
            _ASCII_WIDTHS[bold][index] if is_ascii else _OTHER_WIDTHS.get(glyph, _DEFAULT_WIDTH)
        )
    return total / 1000


@functools.lru_cache(maxsize=256)
def _render_bitmap(text: str) -> Image.Image | None:
    """Draw `text` with the first system font that has all its characters, if there is one."""
    for font in filter(None, map(_load_system_font, _SYSTEM_FONTS)):
        missing_glyph = _draw_text(_UNASSIGNED_CHARACTER, font).tobytes()
        if all(_draw_text(c, font).tobytes() != missing_glyph for c in set(text) - {" "}):
            return _draw_text(text, font)
    return None


def _draw_text(text: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    size = max(round(font.getlength(text)), 1), round(BITMAP_HEIGHT * BITMAP_EM_PIXELS)
    image = Image.new("1", size)
    ImageDraw.Draw(image).text((0, BITMAP_ASCENT * BITMAP_EM_PIXELS), text, 1, font, "ls")
    return image


@functools.cache
def _load_system_font(name: str) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype(name, BITMAP_EM_PIXELS)
    except OSError:
        return None
