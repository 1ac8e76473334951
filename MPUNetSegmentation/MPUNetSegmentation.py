"""The scripted module's entry point. Slicer finds its four classes here, by name."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from MPUNetSegmentationLib.logic import MPUNetSegmentationLogic
from MPUNetSegmentationLib.mrml.edit_tracking import start_edit_tracking
from MPUNetSegmentationLib.self_test import MPUNetSegmentationTest
from MPUNetSegmentationLib.setup.sample_data import register_sample_data
from MPUNetSegmentationLib.setup.terminology import register_terminology
from MPUNetSegmentationLib.ui.side_by_side import register_layouts
from MPUNetSegmentationLib.ui.widget import MPUNetSegmentationWidget

__all__ = [
    "MPUNetSegmentation",
    "MPUNetSegmentationLogic",
    "MPUNetSegmentationTest",
    "MPUNetSegmentationWidget",
]


class MPUNetSegmentation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MPU-Net Segmentation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Segmentations", "Terminologies", "SampleData"]
        parent.contributors = ["SlicerMPUNet contributors"]
        parent.helpText = _(
            "Segments glioma regions or prostate zones in MRI. Choose a model and its volumes, "
            "then press Segment. Scans never leave this computer. For research only."
        )
        parent.acknowledgementText = _(
            "The network is MPU-Net (doi:10.21037/qims-22-1367). The bundled models were trained "
            "on public data (BraTS, NCI-ISBI 2013, Prostate158, PROSTATEx, PI-CAI) and are for "
            "research, not for commercial or diagnostic use."
        )
        for callback in (
            register_terminology,
            register_sample_data,
            register_layouts,
            start_edit_tracking,
        ):
            slicer.app.connect("startupCompleted()", callback)
