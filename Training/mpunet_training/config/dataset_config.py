"""A data set's description file, which supplies what its layout does not declare.

Field names are stored keys: never rename one.
"""

from dataclasses import dataclass
from pathlib import Path

from mpunet.models.config import Anatomy, InputSequence, Normalisation, Region, ReportKind
from mpunet.utils.serialization import read_record
from mpunet_training.config.shipped_files import (
    DATASET_CONFIGS_DIRECTORY,
    find_config_file,
)

DATASET_CONFIG_FILE = "dataset.toml"


@dataclass(frozen=True)
class LabelConfig:
    name: str
    value: int
    source_values: tuple[int, ...] = ()  # its values in the label files, if not `value`
    alternative_value: int | None = None  # replaces those in some of the files
    aliases: tuple[str, ...] = ()  # its other names, in dataset.json or as a segment
    color: tuple[int, int, int] | None = None
    terminology: str = ""


@dataclass(frozen=True)
class DatasetConfig:
    title: str = ""
    intended_use: str = "For research only, on scans like those it was trained on."
    credit: str = ""
    sequences: tuple[InputSequence, ...] = ()
    reference: str = ""
    labels: tuple[LabelConfig, ...] = ()
    regions: tuple[Region, ...] = ()
    ignored_segments: tuple[str, ...] = ()
    ignored_values: tuple[int, ...] = ()  # of label maps; they become background
    same_patient: tuple[tuple[str, ...], ...] = ()
    normalisation: Normalisation | None = None
    anatomy: Anatomy | None = None
    report: ReportKind | None = None


def find_dataset_config(root: Path, name: str | None) -> DatasetConfig | None:
    """Read the description that applies to a data set.

    Args:
        root: The data set's directory.
        name: A shipped description's name or a path; None selects the dataset.toml in `root`.

    Returns:
        The description, or None if `name` is None and `root` has no dataset.toml.

    Raises:
        InputError: `name` is not found, or the file is invalid.
    """
    path = get_dataset_config_path(root, name)
    return read_record(DatasetConfig, path) if path.is_file() else None


def get_dataset_config_path(root: Path, name: str | None) -> Path:
    """Return the file that `find_dataset_config(root, name)` reads, if it exists."""
    if name:
        return find_config_file(name, DATASET_CONFIGS_DIRECTORY, "description")
    return root / DATASET_CONFIG_FILE


def load_shipped_dataset_configs() -> list[DatasetConfig]:
    """Return the descriptions of the bundled models' data sets."""
    paths = sorted(DATASET_CONFIGS_DIRECTORY.glob("*.toml"))
    return [read_record(DatasetConfig, path) for path in paths]
