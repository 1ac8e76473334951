"""The codes that the module adds to Slicer's terminologies."""

import logging
from pathlib import Path

import slicer

_TERMINOLOGY_FILE = Path(__file__).parents[2] / "Resources" / "Terminology" / "MPUNet.term.json"


def register_terminology() -> None:
    """Load the codes of the prostate's zones, which Slicer's own terminologies lack."""
    if not slicer.modules.terminologies.logic().LoadTerminologyFromFile(str(_TERMINOLOGY_FILE)):
        logging.error("%s could not be loaded: install the extension again.", _TERMINOLOGY_FILE)
