"""Mapping stored segments and label values to a model's labels.

The mapping is declared, by the model or by the user. It is never inferred from the values that
occur, because conventions give the same values different meanings.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpunet.analysis.label_origin import ALGORITHM_NAME_TAG
from mpunet.models.config import Label, ModelConfig, Region
from mpunet.models.terminology import ALGORITHM_NAME, get_segment_id
from mpunet.utils.errors import InputError

# Files and scenes store this name: the label value that a segment counts as, or 0 for none.
LABEL_TAG = "MPUNet.Label"
TERMINOLOGY_TAG = "TerminologyEntry"

# By a file's label value or segment name: a label's name or value, or "none".
Assignments = Mapping[str, str | int] | Mapping[int, str | int] | Mapping[str | int, str | int]

_BRITISH_SPELLINGS = {"tumor": "tumour", "edema": "oedema"}
_DERIVED_ID_PREFIXES = ("MPUNet_region_", "MPUNet_margin_")
_DERIVED_NAME = re.compile(r".* \(region\)|.* \+ [\d.]+ mm")
_VALUE_TOLERANCE = 1e-3  # a NIfTI file's scale factor leaves values such as 2.9999998


@dataclass(frozen=True, eq=False)
class StoredSegment:
    """A segment of a file or of a segmentation node.

    Attributes:
        name: As the user sees it.
        read_mask: Returns its voxels, on a grid that all segments share.
        id: Slicer's segment identifier, if any.
        tags: Slicer's segment tags, or their equivalents.
        color: Red, green and blue in [0, 255].
    """

    name: str
    read_mask: Callable[[], NDArray[np.bool_]]
    id: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    color: tuple[int, int, int] = (128, 174, 128)


@dataclass(frozen=True)
class LabelConvention:
    """What the values and segments of a file stand for.

    Attributes:
        labels: The labels to map to.
        regions: Their nested unions, outermost first.
        undivided: The label that stands for all of `labels` together, if there is one.
        values: The label value, or 0, for each value that a label map may contain.
        names: The label value, or 0, by `normalize_name` of a segment's name. It overrides the
            segment's tags and identifier; the names of `labels` need no entry.
    """

    labels: tuple[Label, ...]
    regions: tuple[Region, ...] = ()
    undivided: Label | None = None
    values: Mapping[int, int] = field(default_factory=dict)
    names: Mapping[str, int] = field(default_factory=dict)

    @property
    def all_labels(self) -> tuple[Label, ...]:
        return (*self.labels, self.undivided) if self.undivided else self.labels


def normalize_name(name: str) -> str:
    """Return `name` in lower case and British spelling, with single spaces for all separators."""
    words = re.sub(r"[\W_]+", " ", name.casefold()).split()
    return " ".join(_BRITISH_SPELLINGS.get(word, word) for word in words)


def build_label_convention(
    config: ModelConfig, count_as: Assignments | None = None
) -> LabelConvention:
    """Combine a model's own convention with the user's assignments.

    Args:
        config: The model's config.
        count_as: The label that a value or a segment counts as, where that is not the model's own.

    Returns:
        The convention.

    Raises:
        InputError: A target in `count_as` is not a label of the model.
    """
    convention = LabelConvention(config.task.labels, config.task.regions, config.undivided)
    values = {label.value: label.value for label in convention.all_labels}
    targets = {"none": 0, "0": 0} | {str(value): value for value in values}
    names = {}
    for source, target in (count_as or {}).items():
        value = match_segment("", str(target), {}, convention.all_labels)
        if (value := value or targets.get(str(target).strip().lower())) is None:
            raise InputError(
                f"'{source}' cannot count as '{target}', which is no label of the model: "
                f"choose {describe_labels(convention.all_labels)} or none."
            )
        names[normalize_name(str(source))] = value
        if str(source).strip().isdecimal():
            values[int(source)] = value
    return dataclasses.replace(convention, values=values, names=names)


def describe_labels(labels: Sequence[Label]) -> str:
    """Return the values and names of `labels`, for a message."""
    return ", ".join(f"{label.value} ({label.name})" for label in labels)


def map_label_values(
    array: NDArray[Any], values: Mapping[int, int], source: str, remedy: str
) -> NDArray[np.uint8]:
    """Convert a label map to a model's label values.

    Args:
        array: Of any integer or floating-point type; 0 is the background.
        values: As in `LabelConvention`.
        source: Names the label map in messages.
        remedy: Ends the message for an undeclared value, which replaces "{value}" in it.

    Returns:
        An array of the same shape.

    Raises:
        InputError: `array` contains a value that is not in `values`.
    """
    foreground = array != 0
    stored_values, indices = np.unique(array[foreground], return_inverse=True)
    lookup = {0: 0, **values}
    mapped_values = []
    for value in stored_values.tolist():
        is_integer = np.isfinite(value) and abs(value - round(value)) < _VALUE_TOLERANCE
        if not is_integer:
            raise InputError(
                f"{source} contains the value {value:g}, which is not an integer: "
                "provide a label map, resampled by nearest neighbour if at all."
            )
        if round(value) not in lookup:
            raise InputError(
                f"{source} contains the value {value:g}, but only "
                f"{', '.join(map(str, sorted(values)))} are declared: "
                + remedy.replace("{value}", str(round(value)))
            )
        mapped_values.append(lookup[round(value)])
    labels = np.zeros(array.shape, np.uint8)
    labels[foreground] = np.array(mapped_values, np.uint8)[indices]
    return labels


def is_derived_segment(segment_id: str, name: str, tags: Mapping[str, str] | None = None) -> bool:
    """Return whether a segment is a region or a margin that we computed from the labels."""
    # DICOM keeps no identifier, and a user's own segment may have such a name too.
    is_ours = (tags or {}).get(ALGORITHM_NAME_TAG) == ALGORITHM_NAME
    has_derived_name = is_ours and bool(_DERIVED_NAME.fullmatch(name))
    return has_derived_name or segment_id.startswith(_DERIVED_ID_PREFIXES)


def match_segment(
    segment_id: str, name: str, tags: Mapping[str, str], labels: Sequence[Label]
) -> int | None:
    """Find the label of a segment, by LABEL_TAG, else by its name, else by its identifier.

    Args:
        segment_id: Slicer's segment identifier, or "".
        name: The segment's name.
        tags: The segment's tags.
        labels: The labels that it may be.

    Returns:
        The label's value; 0 if LABEL_TAG says that it is none; None if nothing matches.
    """
    values_by_tag = {"0": 0} | {str(label.value): label.value for label in labels}
    if tags.get(LABEL_TAG) in values_by_tag:
        return values_by_tag[tags[LABEL_TAG]]
    by_name = (label for label in labels if normalize_name(label.name) == normalize_name(name))
    by_id = (label for label in labels if get_segment_id(label) == segment_id)
    # Names such as "Gd+" and "Gd-" differ only until they are normalised.
    by_exact_name = (label for label in labels if label.name.casefold() == name.casefold())
    return next((label.value for label in itertools.chain(by_exact_name, by_name, by_id)), None)


def get_overlap_priority(
    value: int, is_assigned: bool, regions: Sequence[Region]
) -> tuple[bool, int]:
    """Rank a segment: where segments overlap, the one of the highest priority labels the voxel.

    Args:
        value: The segment's label value.
        is_assigned: The user assigned that label to it, as with LABEL_TAG.
        regions: The model's nested regions; an inner one's label outranks an outer one's.

    Returns:
        A sort key.
    """
    return is_assigned, sum(value in region.values for region in regions)


def match_segments(
    segments: Sequence[StoredSegment], convention: LabelConvention, source: str
) -> dict[StoredSegment, int | None]:
    """Find the labels of all segments of a file, which may be nested regions.

    Args:
        segments: The file's segments.
        convention: What they may stand for.
        source: Names the file in messages.

    Returns:
        As `match_segment`, for each segment that is not merely derived from the others.

    Raises:
        InputError: The segments are some regions and some labels, which determine neither.
    """
    # Every model numbers its identifiers from 1, so alone they do not show whose they are.
    trusts_ids = any(
        normalize_name(segment.name) == normalize_name(label.name)
        or segment.tags.get(TERMINOLOGY_TAG, "") == label.terminology
        for segment, label in itertools.product(segments, convention.all_labels)
    )
    matches: dict[StoredSegment, int | None] = {}
    for segment in segments:
        segment_id = segment.id if trusts_ids else ""
        value = convention.names.get(normalize_name(segment.name))
        if value is None:
            value = match_segment(segment_id, segment.name, segment.tags, convention.all_labels)
        if value or not is_derived_segment(segment.id, segment.name, segment.tags):
            matches[segment] = value
    return _resolve_regions(matches, convention, source)


def merge_segments(
    matches: Mapping[StoredSegment, int | None],
    shape: tuple[int, ...],
    convention: LabelConvention,
    source: str,
) -> NDArray[np.uint8]:
    """Combine segments into one label map.

    Args:
        matches: From `match_segments`.
        shape: The shape of the segments' masks.
        convention: As for `match_segments`.
        source: Names the file in messages.

    Returns:
        The label values.

    Raises:
        InputError: Segments of different labels and equal `get_overlap_priority` overlap.
    """
    groups: dict[tuple[bool, int], list[tuple[StoredSegment, int]]] = {}
    for segment, value in matches.items():
        if value:
            priority = get_overlap_priority(
                value, _is_assigned(segment, value, convention), convention.regions
            )
            groups.setdefault(priority, []).append((segment, value))
    labels = np.zeros(shape, np.uint8)
    for priority in sorted(groups):
        layer = np.zeros(shape, np.uint8)
        for segment, value in groups[priority]:
            mask = segment.read_mask()
            if not np.isin(layer[mask], (0, value)).all():
                raise InputError(
                    f"{source}: the segment '{segment.name}' overlaps another; "
                    "assign each voxel to one segment."
                )
            layer[mask] = labels[mask] = value
    return labels


def select_segments(
    values: Collection[int], convention: LabelConvention, source: str
) -> tuple[Label, ...]:
    """Tell a divided result from an undivided one.

    Args:
        values: The distinct label values that are present, after mapping.
        convention: As for `match_segments`.
        source: Names the labels in messages.

    Returns:
        The labels that can occur beside `values`; none if there are no values.

    Raises:
        InputError: The undivided label is present together with its parts.
    """
    undivided = convention.undivided
    if undivided is None or undivided.value not in values:
        return convention.labels if values else ()
    if len(values) > 1:
        raise InputError(
            f"{source} mixes the undivided label {describe_labels([undivided])} with its parts: "
            "count it as one of them, or count them all as it."
        )
    return (undivided,)


def _is_assigned(segment: StoredSegment, value: int, convention: LabelConvention) -> bool:
    """Return whether `segment` has the label `value` by declaration alone."""
    is_declared = LABEL_TAG in segment.tags or normalize_name(segment.name) in convention.names
    return is_declared and match_segment("", segment.name, {}, convention.all_labels) != value


def _resolve_regions(
    matches: dict[StoredSegment, int | None], convention: LabelConvention, source: str
) -> dict[StoredSegment, int | None]:
    """Resolve segments that are named as regions: they are redundant, or encode the labels."""
    regions, label_values = convention.regions, {label.value for label in convention.labels}
    region_names = [normalize_name(region.name) for region in regions]
    region_indices = {
        segment: region_names.index(name)
        for segment, value in matches.items()
        if (name := normalize_name(segment.name)) in region_names
        and value not in {0, *label_values}
    }
    present_values = {value for value in matches.values() if value in label_values}
    present_indices = set(region_indices.values())
    is_undivided = convention.undivided and present_indices == {0} and not present_values
    if not region_indices or is_undivided:
        return matches
    if present_values == label_values:
        return {s: value for s, value in matches.items() if s not in region_indices}
    value_sets = [*(set(region.values) for region in regions), set()]
    shell_values = [(outer - inner).pop() for outer, inner in itertools.pairwise(value_sets)]
    # A region determines its own shell only if everything within it is known too.
    known_values = present_values | {shell_values[index] for index in present_indices}
    if not value_sets[min(present_indices)] <= known_values:
        raise InputError(
            f"{source} mixes regions, such as '{next(iter(region_indices)).name}', with only some "
            f"of their parts: provide the labels {describe_labels(convention.labels)}, or all of "
            f"the regions {', '.join(region.name for region in regions)}."
        )
    return matches | {segment: shell_values[index] for segment, index in region_indices.items()}
