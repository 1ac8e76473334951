"""A recipe: every setting of a training run. Field names are stored keys: never rename one.

Triples are (slice, row, column). docs/training.md describes each key.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from mpunet.models.config import Architecture, Postprocessing, Shape, Spacing, Variant
from mpunet.utils.serialization import read_record, require
from mpunet_training.config.shipped_files import RECIPES_DIRECTORY, find_config_file


def _require_positive(settings: Any, *keys: str) -> None:
    """Check numbers and tuples of numbers. None, for a key that is not set, passes."""
    for key in keys:
        value = getattr(settings, key)
        if isinstance(value, tuple):
            require(min(value) > 0, f"{key} must be positive, got {list(value)}")
        elif value is not None:
            require(value > 0, f"{key} must be positive, got {value}")


def _require_at_least(settings: Any, minimum: int, *keys: str) -> None:
    for key in keys:
        value = getattr(settings, key)
        require(value >= minimum, f"{key} must be at least {minimum}, got {value}")


def _require_fraction(settings: Any, *keys: str, allow_one: bool = True) -> None:
    interval = "[0, 1]" if allow_one else "[0, 1)"
    for key in keys:
        value = getattr(settings, key)
        valid = 0 <= value < 1 or (allow_one and value == 1)
        require(valid, f"{key} must be in {interval}, got {value}")


@dataclass(frozen=True)
class DataSettings:
    """The splits and the geometry. Spacing and patch are derived from the data unless set."""

    spacing_mm: Spacing | None = None
    patch: Shape | None = None
    memory_gb: float = 2.0
    test_share: float = 0.0
    folds: int = 5
    split_seed: int = 0

    def __post_init__(self) -> None:
        _require_positive(self, "spacing_mm", "patch", "memory_gb")
        _require_fraction(self, "test_share", allow_one=False)
        _require_at_least(self, 2, "folds")
        _require_at_least(self, 0, "split_seed")


@dataclass(frozen=True)
class NetworkSettings:
    """The fields of `Architecture` that are not derived from the data."""

    width: int = 8
    max_width: int = 64
    variant: Variant = "mpunet"
    stem_stride: Shape = (1, 1, 1)

    def __post_init__(self) -> None:
        # Its checks then run when the recipe is read, before any case is prepared.
        Architecture(strides=(), kernels=((1, 1, 1),), **vars(self))


@dataclass(frozen=True)
class OptimizerSettings:
    name: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = 0.005
    momentum: float = 0.9
    weight_decay: float = 0.03
    warmup_share: float = 0.02
    linear_decay: bool = True
    clip_norm: float = 1.0  # 0 disables clipping

    def __post_init__(self) -> None:
        _require_positive(self, "learning_rate")
        _require_fraction(self, "momentum", allow_one=False)
        _require_at_least(self, 0, "weight_decay", "clip_norm")


@dataclass(frozen=True)
class LossSettings:
    # The weight of per-patch Dice, in which a small region counts as much as a large one.
    patch_dice_share: float = 0.0

    def __post_init__(self) -> None:
        _require_fraction(self, "patch_dice_share")


@dataclass(frozen=True)
class ScheduleSettings:
    """The length of a run, in steps, epochs or minutes, and what varies with its progress."""

    steps: int | None = None
    epochs: int | None = None  # an epoch has as many patches as there are training cases
    minutes: float | None = None
    batch: int = 2
    seed: int = 0
    foreground_share: float = 0.7
    initial_zoom: float = 1.0  # multiplies the spacing at the start; decays to 1 by halfway
    freeze_norm_after: float = 0.4
    validations: int = 10
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        keys = [key for key in ("steps", "epochs", "minutes") if getattr(self, key) is not None]
        require(
            len(keys) == 1,
            f"set exactly one of steps, epochs and minutes, got {' and '.join(keys) or 'none'}",
        )
        _require_positive(self, *keys, "batch", "validations")
        _require_at_least(self, 1, "initial_zoom")
        _require_at_least(self, 0, "seed")


@dataclass(frozen=True)
class SamplingSettings:
    """The relative frequency with which each case is sampled; by default 1."""

    case_weights: dict[str, float] = field(default_factory=dict)  # by glob pattern of the name
    small_region_ml: float = 0.0
    small_region_weight: float = 1.0  # if the last target region is present but smaller than that

    def __post_init__(self) -> None:
        for pattern, weight in self.case_weights.items():
            require(weight >= 0, f"case_weights of '{pattern}' must be at least 0, got {weight}")
        _require_at_least(self, 0, "small_region_ml")
        _require_positive(self, "small_region_weight")


@dataclass(frozen=True)
class AugmentationSettings:
    mirror_axes: tuple[Literal[0, 1, 2], ...] = (2,)
    rotation_degrees: float = 20.0
    scale: float = 1.25
    stretch: float = 1.0  # the largest further scale factor of a single axis
    coil_field_sigma: float = 0.1  # the largest standard deviation of the gain's logarithm
    # The remaining fields are probabilities.
    warp: float = 0.6  # rotation and scaling
    elastic: float = 0.0
    transplant: float = 0.0  # lesion mixing
    label_contrast: float = 0.0
    channel_mixing: float = 0.0
    noise: float = 0.3
    correlated_noise: float = 0.0
    contrast: float = 0.7
    intensity_curve: float = 0.0
    coil_field: float = 0.0
    bias_field: float = 0.2
    blur: float = 0.1
    sharpen: float = 0.0
    thick_slices: float = 0.0
    misalignment: float = 0.0
    drop_sequence: float = 0.0
    drop_most_sequences: float = 0.0  # trains studies of one and two sequences

    def __post_init__(self) -> None:
        _require_at_least(self, 1, "scale", "stretch")
        _require_at_least(self, 0, "coil_field_sigma")
        other_keys = ("mirror_axes", "rotation_degrees", "scale", "stretch", "coil_field_sigma")
        _require_fraction(self, *(key for key in vars(self) if key not in other_keys))


@dataclass(frozen=True)
class Recipe:
    schedule: ScheduleSettings
    data: DataSettings = DataSettings()
    network: NetworkSettings = NetworkSettings()
    optimiser: OptimizerSettings = OptimizerSettings()
    loss: LossSettings = LossSettings()
    sampling: SamplingSettings = field(default_factory=SamplingSettings)
    augmentation: AugmentationSettings = AugmentationSettings()
    postprocessing: Postprocessing = Postprocessing()  # noqa: RUF009 (it is frozen)


def load_recipe(name: str) -> Recipe:
    """Read a recipe.

    Args:
        name: A shipped recipe's name, or the path of a TOML or JSON file.

    Returns:
        The recipe, with defaults for the keys that it does not set.

    Raises:
        InputError: There is no such recipe, or a key is unknown or has an invalid value.
    """
    return read_record(Recipe, find_config_file(name, RECIPES_DIRECTORY, "recipe"))
