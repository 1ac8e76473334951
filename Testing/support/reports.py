"""Labelled cases for the report's tests, and an independent reader of its page."""

import shutil
import subprocess

import pytest

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.anatomy.brain.atlas import load_brain_atlas
from mpunet.imaging.volume import Volume
from mpunet.models.registry import find_model
from support.studies import create_study

requires_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler-utils")


def create_case(model_name, volumes, labels, **fields):
    """Return a case whose reference is the first of `volumes`, with labels of unknown origin."""
    model = find_model(model_name)
    defaults = {
        "model": model,
        "study": create_study(volumes),
        "reference": next(iter(volumes)),
        "segments": model.config.task.labels,
        "origin": "unknown",
    }
    return LabelledCase(labels=labels, **defaults | fields)


def create_template_case(labels):
    """Return the atlas's own template as a head, with `labels` in MNI space."""
    atlas = load_brain_atlas()
    template, brain = (
        Volume(a, atlas.grid.index_to_lps) for a in (atlas.template, atlas.brain > 0.5)
    )
    return create_case("brain", {"t1ce": template}, labels, brain_mask=brain)


def run_poppler(pdf, *command):
    """Return what a poppler command prints for a PDF's content. It must report no syntax error."""
    process = subprocess.run(command, input=pdf, capture_output=True, check=True)
    assert b"Error" not in process.stderr
    return process.stdout


def extract_pdf_text(pdf):
    """Return the text on the page, with single spaces."""
    return " ".join(
        run_poppler(pdf, "pdftotext", "-enc", "UTF-8", "-raw", "-", "-").decode().split()
    )
