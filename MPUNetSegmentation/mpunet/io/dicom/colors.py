"""Conversion between sRGB and DICOM's 16-bit CIELab values.

The white point is D50, as DICOM PS3.3 C.10.7.1.1 requires; the matrix has Bradford's adaptation.
"""

from collections.abc import Sequence

import numpy as np

_RGB_TO_XYZ = np.array(
    [
        [0.4360747, 0.3850649, 0.1430804],
        [0.2225045, 0.7168786, 0.0606169],
        [0.0139322, 0.0971045, 0.7141733],
    ]
)
_RGB_TO_RELATIVE_XYZ = _RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True)
_COMPRESSED_XYZ_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_LAB_OFFSET = np.array([-16, 128, 128])
_LAB_SCALE = 0xFFFF / np.array([100, 255, 255])
_LINEAR_LIMIT = 6 / 29


def convert_rgb_to_cielab(color: Sequence[int]) -> list[int]:
    """Return the RecommendedDisplayCIELabValue of `color`, whose channels are in [0, 255]."""
    rgb = np.array(color) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = _RGB_TO_RELATIVE_XYZ @ linear
    compressed = np.where(xyz > _LINEAR_LIMIT**3, np.cbrt(xyz), xyz / 3 / _LINEAR_LIMIT**2 + 4 / 29)
    scaled = (_COMPRESSED_XYZ_TO_LAB @ compressed + _LAB_OFFSET) * _LAB_SCALE
    return [round(value) for value in np.clip(scaled, 0, 0xFFFF).tolist()]


def convert_cielab_to_rgb(values: Sequence[int]) -> tuple[int, int, int]:
    """Return the sRGB colour nearest to the RecommendedDisplayCIELabValue `values`."""
    compressed = np.linalg.solve(
        _COMPRESSED_XYZ_TO_LAB, np.array(values) / _LAB_SCALE - _LAB_OFFSET
    )
    xyz = np.where(
        compressed > _LINEAR_LIMIT, compressed**3, (compressed - 4 / 29) * 3 * _LINEAR_LIMIT**2
    )
    linear = np.clip(np.linalg.solve(_RGB_TO_RELATIVE_XYZ, xyz), 0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    red, green, blue = (round(255 * channel) for channel in rgb.tolist())
    return red, green, blue
