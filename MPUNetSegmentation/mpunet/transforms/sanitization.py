"""Checking one scan's voxel values, and converting them to one representation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume, get_bounding_box
from mpunet.utils.errors import InputError, WarningRecord

_MAX_NON_FINITE_FRACTION = 0.02
_MIN_GREY_LEVELS = 16
_SAMPLE_VOXELS = 20_000


def estimate_background(array: NDArray[Any]) -> Any:
    """Return the median of the corners of a 3D `array`: around a masked scan, its fill value."""
    corners = np.sort(array[np.ix_(*[(0, -1)] * 3)], axis=None)
    return corners[len(corners) // 2]


def sanitize_volume(scan: Scan, masked: bool) -> tuple[Volume, list[WarningRecord]]:
    """Convert a scan to finite float32 values in canonical orientation.

    Args:
        scan: The scan as it was read.
        masked: The model takes masked scans: crop to the foreground and shift the background to 0.

    Returns:
        The volume, and a "non_finite_voxels" warning if voxels were filled in.

    Raises:
        InputError: The scan is blank, is a label map, or has too many non-finite voxels.
    """
    array, warnings = _replace_non_finite(scan)
    volume = Volume(array, scan.volume.index_to_lps)
    background = estimate_background(array)
    foreground = array != background
    if not foreground.any():
        raise InputError(f"{scan.source} is blank: provide the scan itself.")
    if masked:
        volume = volume.crop_to_box(get_bounding_box(foreground))
    volume = volume.to_canonical()
    sample = volume.array[:: max(len(volume.array) // 16, 1)]
    sample = sample[sample != background]
    level_count = len(np.unique(sample[:: max(len(sample) // _SAMPLE_VOXELS, 1)]))
    if level_count < _MIN_GREY_LEVELS:
        raise InputError(
            f"{scan.source} is a label map or nearly blank, with {level_count} grey level(s): "
            "provide the scan itself."
        )
    array = np.subtract(volume.array, background if masked else 0, dtype=np.float32, order="C")
    return Volume(array, volume.index_to_lps), warnings


def _replace_non_finite(scan: Scan) -> tuple[NDArray[Any], list[WarningRecord]]:
    array = scan.volume.array
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return array, []
    background = estimate_background(array)
    if finite.any() and not np.isfinite(background):
        # NaN is this scan's background value.
        minimum = array.min(where=finite, initial=np.inf)
        return np.where(finite, array, 0 if minimum > 0 else 1.01 * minimum - 1e-6), []
    count = finite.size - int(np.count_nonzero(finite))
    if count > _MAX_NON_FINITE_FRACTION * np.count_nonzero(array != background) or not finite.any():
        raise InputError(f"{scan.source} has {count} NaN or infinite voxels: export it again.")
    offsets = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    indices = np.clip(np.argwhere(~finite)[:, None] + offsets, 0, np.array(array.shape) - 1)
    neighbours = np.ma.masked_invalid(array[*indices.T])
    repaired = array.copy()
    repaired[~finite] = np.ma.median(neighbours, axis=0).filled(background)
    warning = WarningRecord(
        "non_finite_voxels",
        f"{scan.source} had {count} NaN or infinite voxels, filled in from their neighbours.",
        {"source": scan.source, "voxel_count": count},
    )
    return repaired, [warning]
