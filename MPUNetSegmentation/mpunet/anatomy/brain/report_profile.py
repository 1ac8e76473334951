"""The measurements of a tumour: its lesions, and those that enhance."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import ClassVar

from mpunet.analysis.findings import Findings, Headline, format_diameters, format_volume
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import (
    Measurement,
    create_diameter_measurement,
    find_axial_diameters,
    split_connected_components,
)
from mpunet.anatomy.brain.rano import (
    ENHANCING_KIND,
    MAX_LISTED_LESIONS,
    find_enhancing_values,
    measure_enhancing_lesions,
    select_largest_lesion,
)
from mpunet.anatomy.report_profile import ReportProfile, select_labels
from mpunet.imaging.volume import Volume
from mpunet.models.config import Label, ModelConfig
from mpunet.models.terminology import MASS_TERMINOLOGY


class GliomaReportProfile(ReportProfile):
    """Lesions with their diameters; in a brain, also their location."""

    report = "lesions"
    measurement_columns: ClassVar[Mapping[str, str]] = {
        "longest_axial_mm": "Longest axial (mm)",
        "perpendicular_mm": "Perpendicular (mm)",
        "lesions": "Lesions",
        "product_mm2": "Product (mm2)",
        "measurable": "Measurable",
    }
    region_terminology = MASS_TERMINOLOGY

    def measure_segment(self, name: str, kind: str, mask: Volume) -> Measurement:
        """Add the diameters of the largest connected component."""
        volume_ml = mask.nonzero_ml
        if not volume_ml:
            return Measurement(name, kind, volume_ml)
        diameters = find_axial_diameters(next(split_connected_components(mask)[1]))
        return create_diameter_measurement(name, kind, volume_ml, diameters)

    def get_headlines(self, measurements: Sequence[Measurement]) -> list[Headline]:
        """Give the outermost and the innermost region, and the largest measurable lesion."""
        regions = [row for row in measurements if row.kind == "region"]
        if regions:
            headlines = [(r.name, format_volume(r.volume_ml)) for r in (regions[0], regions[-1])]
        else:
            headlines = super().get_headlines(measurements)[:2]
        if row := select_largest_lesion([r for r in measurements if r.kind == ENHANCING_KIND]):
            diameters = format_diameters(row.longest_axial_mm, row.perpendicular_mm)
            headlines.append(("RANO diameters", diameters if row.measurable else "Not measurable"))
        return headlines

    def get_brain_mask(self, case: LabelledCase) -> Volume | None:
        from mpunet.anatomy.brain.findings import get_brain_mask

        return get_brain_mask(case)

    def list_report_columns(self, config: ModelConfig) -> list[str]:
        from mpunet.anatomy.brain.findings import list_tumour_columns

        return list_tumour_columns(config)

    def analyse_case(self, case: LabelledCase, measurements: Sequence[Measurement]) -> Findings:
        from mpunet.anatomy.brain.findings import analyse_tumour

        return analyse_tumour(case, measurements, self.get_headlines(measurements))

    def _measure_structures(
        self, labels: Volume, segments: Sequence[Label], psa: float | None
    ) -> Iterator[Measurement]:
        """Yield the lesion count, each lesion, then each enhancing lesion, largest first."""
        mask = select_labels(labels, [segment.value for segment in segments])
        count, lesions = split_connected_components(mask)
        yield Measurement("All lesions", "lesion", mask.nonzero_ml, lesions=count)
        for number, lesion in enumerate(islice(lesions, MAX_LISTED_LESIONS), 1):
            diameters = find_axial_diameters(lesion)
            name = f"Lesion {number}"
            yield create_diameter_measurement(name, "lesion", lesion.nonzero_ml, diameters)
        if enhancing_values := find_enhancing_values(segments):
            yield from measure_enhancing_lesions(select_labels(labels, enhancing_values))
