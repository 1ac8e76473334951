"""The content of a model's `model.json`. Field names are stored keys: never rename one.

Every triple of axes is in array order: (slice, row, column), which is the patient's
(superior, posterior, left) once a scan is in canonical orientation.
"""

import math
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

from mpunet.utils.serialization import require

FORMAT_VERSION = 5

# An axis this many times coarser than the finest is a stack of slices, not part of a volume.
THICK_AXIS_RATIO = 2.0

SEQUENCE_KEY_PATTERN = r"[a-z][a-z0-9_]*"
# Sequence keys become options and keyword arguments beside these. Never extend the list: a stored
# model may use any other key, so a new option must yield to a sequence of its name.
RESERVED_KEYS = (
    *("self", "model", "output", "device", "progress", "help", "name", "regions", "uncertainty"),
    *("on_done", "on_error", "on_progress", "any_examination"),
)

Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]
Variant = Literal["mpunet", "no-concat", "preservation-only", "fusion-only"]
Normalisation = Literal["foreground", "centre"]
# Each value selects a profile in `mpunet.anatomy.registry`.
Anatomy = Literal["brain", "prostate"]
ReportKind = Literal["volumes", "lesions", "gland"]


@dataclass(frozen=True)
class InputSequence:
    key: str
    title: str
    optional: bool = False

    def __post_init__(self) -> None:
        require(
            bool(re.fullmatch(SEQUENCE_KEY_PATTERN, self.key)),
            f"a sequence key must match {SEQUENCE_KEY_PATTERN}, got '{self.key}': rename it",
        )
        require(
            self.key not in RESERVED_KEYS,
            f"the sequence key '{self.key}' is reserved for an option: rename it",
        )


@dataclass(frozen=True)
class Label:
    value: int
    name: str
    color: tuple[int, int, int]
    terminology: str = ""  # Slicer's seven-field terminology entry

    def __post_init__(self) -> None:
        require(
            0 < self.value < 256, f"value of '{self.name}' must be in [1, 255], got {self.value}"
        )
        require(
            all(0 <= channel < 256 for channel in self.color),
            f"color of '{self.name}' must be in [0, 255], got {list(self.color)}",
        )


@dataclass(frozen=True)
class Region:
    name: str
    values: tuple[int, ...]
    needs: tuple[str, ...] = ()  # keys of the sequences without which it cannot be segmented


@dataclass(frozen=True)
class Task:
    """The inputs and outputs of a model.

    With `regions` (outermost first) the network has one sigmoid for each. Without, it has a
    softmax over the background and the labels.
    """

    sequences: tuple[InputSequence, ...]
    reference: str
    labels: tuple[Label, ...]
    regions: tuple[Region, ...] = ()

    def __post_init__(self) -> None:
        values = [label.value for label in self.labels]
        unique_lists: dict[str, list[Any]] = {
            "sequence keys": self.sequence_keys,
            "label values": values,
            "label names": [label.name.casefold() for label in self.labels],
        }
        for name, items in unique_lists.items():
            require(
                0 < len(items) == len(set(items)),
                f"{name} must be unique and not empty, got {items}",
            )
        required_keys = [sequence.key for sequence in self.sequences if not sequence.optional]
        require(
            self.reference in required_keys,
            f"reference must be one of the required sequences {required_keys}, "
            f"got '{self.reference}'",
        )
        if self.regions:
            value_sets = [set(region.values) for region in self.regions] + [set()]
            require(
                value_sets[0] == set(values)
                and all(a > b and len(a - b) == 1 for a, b in pairwise(value_sets)),
                "regions must be nested, the first with every label and each next one with a "
                f"label fewer, got {[list(region.values) for region in self.regions]}",
            )
        for region in self.regions:
            require(
                set(region.needs) <= set(self.sequence_keys),
                f"needs of '{region.name}' must be among {self.sequence_keys}, "
                f"got {list(region.needs)}",
            )

    @property
    def sequence_keys(self) -> list[str]:
        return [sequence.key for sequence in self.sequences]

    @property
    def out_channels(self) -> int:
        return len(self.regions) or len(self.labels) + 1

    @property
    def targets(self) -> tuple[Region, ...]:
        """What is trained and scored: the regions, or else each label."""
        return self.regions or tuple(Region(label.name, (label.value,)) for label in self.labels)


@dataclass(frozen=True)
class Preprocessing:
    spacing_mm: Spacing
    # "foreground": scans are masked to the organ. "centre": the organ lies amid other tissue.
    normalisation: Normalisation
    anatomy: Anatomy | None = None  # enables that profile's input stage and volume range

    def __post_init__(self) -> None:
        require(
            min(self.spacing_mm) > 0, f"spacing_mm must be positive, got {list(self.spacing_mm)}"
        )

    @property
    def thick_axes(self) -> tuple[bool, ...]:
        return tuple(mm >= THICK_AXIS_RATIO * min(self.spacing_mm) for mm in self.spacing_mm)


@dataclass(frozen=True)
class Architecture:
    width: int
    max_width: int
    strides: tuple[Shape, ...]  # one for each encoder
    kernels: tuple[Shape, ...]  # one for each level, the stem's first
    variant: Variant = "mpunet"
    # With a stride, both paths run on a coarser grid, and only the refinement head on the voxels.
    stem_stride: Shape = (1, 1, 1)

    def __post_init__(self) -> None:
        require(
            0 < self.width <= self.max_width,
            f"width must be in [1, max_width={self.max_width}], got {self.width}",
        )
        require(
            len(self.kernels) == len(self.strides) + 1,
            f"kernels must have {len(self.strides) + 1} entries, one more than strides, "
            f"got {len(self.kernels)}",
        )
        require(
            set(self.stem_stride) <= {1, 2},
            f"stem_stride must be 1 or 2 on each axis, got {list(self.stem_stride)}",
        )

    @property
    def channels_per_voxel(self) -> int:
        """The size of the largest feature maps, by which memory is planned."""
        return math.ceil(2 * self.width / (1 + math.prod(self.stem_stride)))

    @property
    def size_multiple(self) -> Shape:
        """The network takes only sizes that are multiples of this."""
        z, y, x = (math.prod(axis) for axis in zip(self.stem_stride, *self.strides, strict=True))
        return z, y, x


@dataclass(frozen=True)
class LowConfidenceFilter:
    """Removes what is both smaller than a volume and below a mean probability."""

    probability: float
    component_ml: float
    innermost_region_ml: float = 0.0  # of that whole region, which merges into the enclosing one


@dataclass(frozen=True)
class Postprocessing:
    min_component_ml: float = 0.0
    largest_component_only: bool = False
    faint: LowConfidenceFilter | None = None
    # Test-time augmentation around the foreground: one pass for each set of mirrored axes.
    mirrors: tuple[tuple[Literal[0, 1, 2], ...], ...] = ()
    unsure_below: float = 0.0  # a region of lower certainty causes a warning
    temperature: float = 1.0  # divides the logits, to calibrate the probabilities
    mirror_below: float | None = None  # `mirrors` apply only if an output is less certain than this

    def __post_init__(self) -> None:
        require(self.temperature > 0, f"temperature must be positive, got {self.temperature}")


@dataclass(frozen=True)
class WeightsFile:
    name: str
    sha256: str

    def __post_init__(self) -> None:
        require(
            bool(re.fullmatch(r"[\w-]+\.safetensors", self.name)),
            f"a weights file name must be NAME.safetensors, with no directory, got '{self.name}'",
        )


@dataclass(frozen=True)
class SequenceCombination:
    """An incomplete set of sequences that the model was scored on, and so accepts."""

    sequences: tuple[str, ...]
    dice: dict[str, float]
    # Replaces `Postprocessing.faint`, because fewer sequences give more false positives.
    faint: LowConfidenceFilter | None = None


@dataclass(frozen=True)
class ModelConfig:
    format_version: int
    title: str
    intended_use: str
    task: Task
    preprocessing: Preprocessing
    architecture: Architecture
    postprocessing: Postprocessing
    report: ReportKind = "volumes"  # selects the measurements besides volumes
    weights: tuple[WeightsFile, ...] = ()  # several make an ensemble
    combinations: tuple[SequenceCombination, ...] = ()
    undivided: Label | None = None  # the outermost region, if the inner ones lack a sequence
    provenance: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
