"""Enhancing lesions, measured by the RANO criteria."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from mpunet.analysis.chords import find_inner_diameters
from mpunet.analysis.measurements import (
    Measurement,
    create_diameter_measurement,
    split_connected_components,
)
from mpunet.imaging.volume import Volume
from mpunet.models.config import Label

ENHANCING_KIND = "enhancing lesion"
MAX_LISTED_LESIONS = 20
# A sphere of 4.6 mm. Irregular enhancement leaves dozens of smaller fragments.
MIN_ENHANCING_ML = 0.05

_MIN_DIAMETER_MM = 10.0
_MIN_SLICE_COUNT = 2
_ENHANCING_NAME = re.compile(r"(?<!non[-_ ])(?<![a-z])enhancing", re.IGNORECASE)


def find_enhancing_values(segments: Sequence[Label]) -> list[int]:
    """Return the values of the labels whose name says "enhancing", and not "non-enhancing"."""
    return [segment.value for segment in segments if _ENHANCING_NAME.search(segment.name)]


def get_min_diameter(mask: Volume) -> float:
    """Return the diameter in mm from which a lesion is measurable, given the axial spacing."""
    return max(_MIN_DIAMETER_MM, _MIN_SLICE_COUNT * float(mask.to_canonical().grid.spacing_mm[0]))


def select_largest_lesion(lesions: Sequence[Measurement]) -> Measurement | None:
    """Return the row with the largest product, a measurable one if there is any."""
    return max(lesions, key=lambda row: (row.measurable, row.product_mm2), default=None)


def measure_enhancing_lesions(mask: Volume) -> Iterator[Measurement]:
    """Measure each connected component of the enhancing tissue.

    Args:
        mask: A boolean volume in canonical orientation, which may be empty.

    Yields:
        Up to MAX_LISTED_LESIONS rows for those of at least MIN_ENHANCING_ML, largest first.
    """
    min_diameter_mm = get_min_diameter(mask)
    _, components = split_connected_components(mask)
    lesions = takewhile(lambda component: component.nonzero_ml >= MIN_ENHANCING_ML, components)
    for number, lesion in enumerate(islice(lesions, MAX_LISTED_LESIONS), 1):
        diameters = find_inner_diameters(lesion, min_diameter_mm)
        longest_mm, perpendicular_mm = (math.dist(*diameter) for diameter in diameters)
        # Rounded as the page prints it, so that "10.0 mm" is never called too small.
        is_wide = round(perpendicular_mm, 1) >= round(min_diameter_mm, 1)
        yield dataclasses.replace(
            create_diameter_measurement(
                f"Enhancing lesion {number}", ENHANCING_KIND, lesion.nonzero_ml, diameters
            ),
            product_mm2=longest_mm * perpendicular_mm,
            measurable=is_wide and len(lesion.array) >= _MIN_SLICE_COUNT,
        )
