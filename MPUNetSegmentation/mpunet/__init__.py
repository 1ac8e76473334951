"""MPU-Net segmentation of multi-sequence MRI.

The heavy modules load on first use, so that Slicer can read a model's config without torch. For
the same reason the subpackages' `__init__` files import nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mpunet.utils.errors import InputError, OverridableInputError
from mpunet.version import __version__

if TYPE_CHECKING:
    from mpunet.pipeline import Segmenter, segment
    from mpunet.reporting.api import report
    from mpunet.reporting.case_report import Report
    from mpunet.reporting.export_api import export
    from mpunet.result import Result

__all__ = [
    "InputError",
    "OverridableInputError",
    "Report",
    "Result",
    "Segmenter",
    "__version__",
    "export",
    "report",
    "segment",
]

_MODULE_BY_NAME = {
    "Report": "reporting.case_report",
    "Result": "result",
    "Segmenter": "pipeline",
    "export": "reporting.export_api",
    "report": "reporting.api",
    "segment": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"mpunet.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'mpunet' has no attribute '{name}'")
