"""Measuring the current segments of a result, which the user may have edited."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

from mpunet.analysis.labelled_case import LabelOrigin
from mpunet.analysis.measurements import Measurement
from mpunet.anatomy.report_registry import get_report_profile
from mpunet.models.terminology import get_segment_id
from mpunet.worker.metadata import ResultMetadata
from MPUNetSegmentationLib.execution.coroutines import Coroutine, run_in_thread
from MPUNetSegmentationLib.mrml import segment_labels
from MPUNetSegmentationLib.mrml.loaded_labels import get_result_metadata
from MPUNetSegmentationLib.mrml.result_attributes import get_psa

Color = tuple[int, int, int]


@dataclass(frozen=True)
class ResultMeasurements:
    """The state of a result at one time.

    Attributes:
        warnings: About the segments as they are now; `metadata` has those of the run.
        label_rows: The rows of the model's labels, regions and structures, as a report has them.
        added_rows: A row for each of the user's segments that counts as no label.
        derived_rows: A row for each segment that is a copy of a region, or a margin.
        colors: By the name of a segment's row.
    """

    metadata: ResultMetadata
    origin: LabelOrigin
    warnings: tuple[str, ...]
    label_rows: list[Measurement]
    added_rows: list[Measurement]
    derived_rows: list[Measurement]
    colors: dict[str, Color]

    @property
    def rows(self) -> list[Measurement]:
        """All rows, those of segments first."""
        rows, count = self.label_rows, len(self.metadata.segments)
        return [*rows[:count], *self.derived_rows, *self.added_rows, *rows[count:]]


def measure_result(node: Any) -> Coroutine[ResultMeasurements]:
    """Measure a result, as a coroutine.

    Args:
        node: A vtkMRMLSegmentationNode.

    Returns:
        The measurements, in world coordinates, under the segments' current names.

    Raises:
        InputError: `node` is not a result.
    """
    metadata = get_result_metadata(node)
    profile, segments = get_report_profile(metadata.report), metadata.segments
    state = segment_labels.read_labels(node, metadata)
    yield 0
    label_rows = []
    pending_rows = profile.measure_labels(state.labels, segments, metadata.regions, get_psa(node))
    # Row by row, so that little work remains when an edit stops this coroutine.
    while row := (yield from run_in_thread(lambda: next(pending_rows, None))):
        label_rows.append(row)
        yield 0
    matches, colors = segment_labels.match_segments(node, metadata), {}
    for index, label in enumerate(segments):
        parts = [segment for segment, value in matches.items() if value == label.value]
        name = next((part.name for part in parts if part.id == get_segment_id(label)), label.name)
        label_rows[index] = dataclasses.replace(label_rows[index], name=name)
        colors[name] = parts[0].color if parts else label.color
    values_by_id = {segment.id: value for segment, value in matches.items()}
    added_rows: list[Measurement] = []
    derived_rows: list[Measurement] = []
    for segment in segment_labels.list_segments(node):
        if not values_by_id.get(segment.id):
            mask = segment_labels.read_segment(node, segment).mask
            rows = added_rows if segment.id in values_by_id else derived_rows
            measure = functools.partial(profile.measure_segment, segment.name, "segment", mask)
            rows.append((yield from run_in_thread(measure)))
            colors.setdefault(segment.name, segment.color)
            yield 0
    warnings = (str(state.overlap_error),) if state.overlap_error else ()
    return ResultMeasurements(
        metadata, state.origin, warnings, label_rows, added_rows, derived_rows, colors
    )
