"""The test behind Slicer's "Reload and Test" button and CTest. It downloads nothing."""

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from mpunet.imaging.volume import convert_ras_lps
from MPUNetSegmentationLib.logic import MPUNetSegmentationLogic
from MPUNetSegmentationLib.setup import dependencies

_MIN_DICE = 0.7


class MPUNetSegmentationTest(ScriptedLoadableModuleTest):
    def test_phantom_glioma_is_segmented(self) -> None:
        from mpunet.imaging.phantom import generate_head_phantom

        if dependencies.list_missing_packages():
            self.skipTest(dependencies.format_missing_packages_message())
        self.delayDisplay("Segmenting a synthetic head")
        volumes, ground_truth = generate_head_phantom()
        ijk_to_ras = convert_ras_lps(ground_truth.index_to_lps)
        logic = MPUNetSegmentationLogic()
        # The scene is the user's, so it is not cleared: only these nodes are removed afterwards.
        nodes = {
            key: slicer.util.addVolumeFromArray(volume.array, ijk_to_ras, f"Synthetic {index}")
            for index, (key, volume) in enumerate(volumes.items())
        }
        try:
            nodes["result"] = result = logic.segment("brain", **nodes)
            masks = [
                slicer.util.arrayFromSegmentBinaryLabelmap(result, segment_id, nodes["t1ce"])
                for segment_id in result.GetSegmentation().GetSegmentIDs()
            ]
        finally:
            logic.shut_down()
            for node in nodes.values():
                slicer.mrmlScene.RemoveNode(node)
        predicted, expected = np.any(masks, axis=0), ground_truth.array != 0
        dice = 2 * np.sum(predicted & expected) / (predicted.sum() + expected.sum())
        self.assertEqual(len(masks), 3)
        self.assertGreater(dice, _MIN_DICE)
        self.delayDisplay("Test passed")
