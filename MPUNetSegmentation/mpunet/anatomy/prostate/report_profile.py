"""The measurements of a gland."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from mpunet.analysis.findings import Findings, Headline, format_volume
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import (
    Measurement,
    compute_centroid,
    split_connected_components,
    to_point,
)
from mpunet.anatomy.prostate.diameters import measure_gland_diameters
from mpunet.anatomy.report_profile import ReportProfile, select_labels
from mpunet.imaging.volume import Volume
from mpunet.models.config import Label, ModelConfig

_ELLIPSOID_FACTOR = 0.52  # as PI-RADS v2.1 rounds pi / 6


class ProstateReportProfile(ReportProfile):
    """One gland with its PI-RADS diameters and PSA density, and each zone's ADC."""

    report = "gland"
    measurement_columns: ClassVar[Mapping[str, str]] = {
        "width_mm": "Left-right (mm)",
        "depth_mm": "Front-back (mm)",
        "height_mm": "Head-foot (mm)",
        "psa_density": "PSA density (ng/mL/mL)",
        "ellipsoid_ml": "Ellipsoid (mL)",
    }
    foreground_name = "Whole gland"
    uses_psa = True

    def get_headlines(self, measurements: Sequence[Measurement]) -> list[Headline]:
        """Give the gland's volume, its PSA density if known, and its zones."""
        gland = next((row for row in measurements if row.kind == "gland"), None)
        headlines = [(self.foreground_name, format_volume(gland.volume_ml if gland else 0))]
        if gland and gland.psa_density:
            headlines.append(("PSA density", f"{gland.psa_density:.3f} ng/mL/mL"))
        return headlines + super().get_headlines(measurements)[:2]

    def list_report_columns(self, config: ModelConfig) -> list[str]:
        from mpunet.anatomy.prostate.findings import list_gland_columns

        return list_gland_columns(config)

    def analyse_case(self, case: LabelledCase, measurements: Sequence[Measurement]) -> Findings:
        from mpunet.anatomy.prostate.findings import analyse_gland

        return analyse_gland(case, measurements, self.get_headlines(measurements))

    def _measure_structures(
        self, labels: Volume, segments: Sequence[Label], psa: float | None
    ) -> Iterator[Measurement]:
        """Yield the whole gland, unless it is empty."""
        mask = select_labels(labels, [segment.value for segment in segments])
        volume_ml = mask.nonzero_ml
        if not volume_ml:
            return
        largest = next(split_connected_components(mask)[1])  # an edit may leave stray voxels
        diameters = measure_gland_diameters(largest)
        width_mm, depth_mm, height_mm = (math.dist(*diameter) for diameter in diameters)
        yield Measurement(
            self.foreground_name,
            "gland",
            volume_ml,
            width_mm=width_mm,
            depth_mm=depth_mm,
            height_mm=height_mm,
            psa_density=psa / volume_ml if psa else None,
            ellipsoid_ml=_ELLIPSOID_FACTOR * width_mm * depth_mm * height_mm / 1000,
            centre_lps=to_point(compute_centroid(largest)),
            diameters_lps=diameters,
        )
