"""Recognising a CT scan, which no MRI sequence's slot can take."""

import numpy as np

from mpunet.imaging.study import Scan
from mpunet.utils.errors import CheckFailure

_SAMPLE_STEP = 4
_AIR_HU = (-1100, -900)
_SOFT_TISSUE_HU = (-150, 100)
_MIN_FRACTION = 0.03
_MAX_GAP_RATIO = 0.5
_MIN_MAXIMUM_HU = 200  # bone


def check_modality(key: str, scan: Scan) -> list[CheckFailure]:
    """Return a "not_mri" failure if the header or the voxel values of `scan` show a CT."""
    modality = scan.acquisition.modality if scan.acquisition else None
    if modality in (None, "", "MR") and not _has_hounsfield_units(scan):
        return []
    kind = modality if modality and modality != "MR" else "CT"
    cause = f"{scan.source} is a {kind} scan, not an MRI scan"
    return [CheckFailure("not_mri", cause, "provide the MRI scan", (key,), {"modality": kind})]


def _has_hounsfield_units(scan: Scan) -> bool:
    """Air and soft tissue form two peaks 1000 apart, with little between them."""
    sample = scan.volume.array[::2, ::_SAMPLE_STEP, ::_SAMPLE_STEP]
    if sample.min() > _AIR_HU[1]:  # spares most MRI scans the histogram
        return False
    counts, _ = np.histogram(sample, [*_AIR_HU, *_SOFT_TISSUE_HU, _MIN_MAXIMUM_HU, np.inf])
    air, gap, tissue, _, bone = counts / sample.size
    return bool(
        min(air, tissue) > _MIN_FRACTION and gap < _MAX_GAP_RATIO * (air + tissue) and bone > 0
    )
