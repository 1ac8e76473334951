"""The script that Slicer runs at start-up, and again after the restart that installing needs."""

import os
import pkgutil
import sys
from pathlib import Path

import qt
import slicer

sys.path.append(str(Path(__file__).parents[1]))

from scenarios import installation
from scenarios.application import quit_application
from scenarios.runner import DIRECTORY, record_event, run_steps
from scenarios.steps import REAL_DATA_STEPS, STEPS

record_event(pid=os.getpid())
qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)
slicer.util.setDataProbeVisible(False)
slicer.util.mainWindow().setGeometry(0, 0, 1400, 1000)
if hasattr(slicer.modules, "mpunetsegmentation"):
    names = [name for name in STEPS if name not in REAL_DATA_STEPS or (DIRECTORY / "head").exists()]
    run_steps([pkgutil.resolve_name(f"scenarios.{name}") for name in names], quit_application)
else:
    run_steps([installation.install_archive], installation.restart_application)
