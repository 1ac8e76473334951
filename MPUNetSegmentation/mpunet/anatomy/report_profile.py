"""The interface of an anatomy's measurements, with the behaviour for a model that names none.

Slicer's process imports the profiles for its table. Each therefore imports what only a whole
report needs, and with it SimpleITK, when that runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from mpunet.analysis.findings import Findings, Headline, format_volume
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import (
    Measurement,
    compute_centroid,
    crop_to_foreground,
    to_point,
)
from mpunet.imaging.volume import Volume
from mpunet.models.config import Label, ModelConfig, Region, ReportKind
from mpunet.models.labels import get_region_mask

_MAX_HEADLINES = 4


class ReportProfile:
    """An anatomy's measurements and its part of the report.

    Attributes:
        report: The `report` in model.json that selects this profile.
        measurement_columns: Column titles by `Measurement` field, besides name, kind and volume.
        foreground_name: The name of all labels together, for a model without regions.
        uses_psa: The measurements take a PSA value.
        region_terminology: The Slicer terminology entry of a segment that combines labels.
    """

    report: ClassVar[ReportKind] = "volumes"
    measurement_columns: ClassVar[Mapping[str, str]] = {}
    foreground_name: ClassVar[str] = "All labels"
    uses_psa: ClassVar[bool] = False
    region_terminology: ClassVar[str] = ""

    def measure_labels(
        self,
        labels: Volume,
        segments: Sequence[Label],
        regions: Sequence[Region],
        psa: float | None = None,
    ) -> Iterator[Measurement]:
        """Measure a label map.

        Args:
            labels: uint8 values of `segments`; any other value counts as background.
            segments: The labels that can occur.
            regions: Unions of those labels.
            psa: The prostate-specific antigen in ng/mL, if known.

        Yields:
            A row for each segment, one for each region, then the anatomy's own. Each is computed
            on demand, so that the caller can stay responsive.
        """
        labels = crop_to_foreground(labels)
        for segment in segments:
            mask = select_labels(labels, [segment.value])
            yield self.measure_segment(segment.name, "segment", mask)
        for region in regions:
            yield self.measure_segment(region.name, "region", select_labels(labels, region.values))
        yield from self._measure_structures(labels, segments, psa)

    def measure_segment(self, name: str, kind: str, mask: Volume) -> Measurement:
        """Measure one segment or region.

        Args:
            name: The row's name.
            kind: "segment" or "region".
            mask: A boolean volume, which may be empty.

        Returns:
            One row of the measurement table.
        """
        volume_ml = mask.nonzero_ml
        centre = to_point(compute_centroid(mask)) if volume_ml else None
        return Measurement(name, kind, volume_ml, centre_lps=centre)

    def get_headlines(self, measurements: Sequence[Measurement]) -> list[Headline]:
        """Format the most important figures among the rows of `measure_labels`."""
        regions = [row for row in measurements if row.kind == "region"]
        rows = regions or [row for row in measurements if row.kind == "segment"]
        return [(row.name, format_volume(row.volume_ml)) for row in rows[:_MAX_HEADLINES]]

    def get_brain_mask(self, case: LabelledCase) -> Volume | None:
        """Return the boolean mask of a case's brain; None if its anatomy has none."""
        return case.brain_mask

    def list_report_columns(self, config: ModelConfig) -> list[str]:
        """Return the keys of `Findings.row` for a model, in the order of a table."""
        return []

    def analyse_case(self, case: LabelledCase, measurements: Sequence[Measurement]) -> Findings:
        """Compute the anatomy's part of a report.

        Args:
            case: The study and its labels.
            measurements: The rows of `measure_labels` for it.

        Returns:
            The figures, tables and key images.
        """
        return Findings(headlines=tuple(self.get_headlines(measurements)))

    def _measure_structures(
        self, labels: Volume, segments: Sequence[Label], psa: float | None
    ) -> Iterator[Measurement]:
        """Yield the rows that follow those of the segments and the regions."""
        return iter(())


def select_labels(labels: Volume, values: Sequence[int]) -> Volume:
    """Return the cropped, canonical mask of the voxels that have one of `values`."""
    return crop_to_foreground(Volume(get_region_mask(labels.array, values), labels.index_to_lps))
