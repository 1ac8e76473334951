import io

import numpy as np
import pytest
from PIL import Image

from mpunet.reporting.pdf import text as pdf_text
from mpunet.reporting.pdf.canvas import Canvas
from support.reports import extract_pdf_text, requires_poppler, run_poppler

pytestmark = requires_poppler


def draw_line(text, bold=False):
    canvas = Canvas()
    canvas.draw_text(50, 100, text, 12, (0, 0, 0), bold=bold)
    return canvas.to_pdf(text, "test")


def measure_ink_width(pdf):
    image = Image.open(io.BytesIO(run_poppler(pdf, "pdftoppm", "-gray", "-r", "72", "-")))
    return np.ptp(np.flatnonzero((np.array(image) < 200).any(axis=0)))


@pytest.mark.parametrize(
    "text", ["Müller (1) \\ <2> 5 mm²", "Wałęsa", "Иванов, Иван", "山田太郎", "10⁻⁶"]
)
def test_any_text_can_be_extracted(text):
    assert extract_pdf_text(draw_line(text)).replace(" ", "") == text.replace(" ", "")


def test_control_characters_and_surrogates_become_spaces():
    assert extract_pdf_text(draw_line("one\ntwo\x00three\udcfffour")) == "one two three four"


@pytest.mark.parametrize("bold", [False, True])
def test_measured_width_matches_the_rendered_text(bold):
    for start in (33, 80):
        text = "H" + "".join(map(chr, range(start, start + 47))) + "éH"
        width = pdf_text.measure_text(text, 12, bold)
        assert measure_ink_width(draw_line(text, bold)) == pytest.approx(width, abs=3.5)


def test_other_script_is_drawn_with_a_system_font():
    (run,) = pdf_text.split_runs("Иванов", bold=False)
    if run.bitmap is None:
        pytest.skip("no system font has Cyrillic")
    assert measure_ink_width(draw_line(run.text)) == pytest.approx(12 * run.width, abs=3)


def test_word_that_no_font_has_does_not_affect_its_neighbours():
    runs = pdf_text.split_runs("Иванов, \U00050000", bold=False)
    assert [run.text for run in runs] == ["Иванов", ", ", "\U00050000"]


def test_character_that_no_font_has_becomes_a_question_mark():
    (run,) = pdf_text.split_runs("\U00050000", bold=False)
    assert (run.glyphs, run.bitmap) == ("?", None)


@pytest.mark.parametrize("text", ["a long sentence " * 20, "W" * 200, "山田" * 60])
def test_wrapped_lines_fit_and_keep_the_text(text):
    lines = pdf_text.wrap_text(text, 10, 150)
    assert max(pdf_text.measure_text(line, 10) for line in lines) < 151
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
