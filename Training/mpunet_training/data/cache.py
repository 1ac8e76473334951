"""The directory that `prepare` writes and `train` reads. Needs no SimpleITK."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mpunet.models.config import ModelConfig, Shape
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import read_record
from mpunet.version import PIPELINE_VERSION
from mpunet_training.config.recipe import Recipe
from mpunet_training.data.cases import LabelledCase
from mpunet_training.data.source_snapshot import SourceSnapshot

MANIFEST_FILE = "prepared.json"

# channels: float16 (sequence, slice, row, column); labels: uint8 (slice, row, column);
# points: int16 (label present, sample, axis), the voxel indices that patches are centred on.
ArrayName = Literal["channels", "labels", "points"]


@dataclass(frozen=True)
class PreparedCase:
    source: LabelledCase
    key: str  # names the arrays; it changes with the case's files and with the preprocessing
    fold: int | None  # None for a test case
    shape: Shape
    label_voxel_counts: dict[str, int]  # by label value; stored so that training need not count
    scan_digest: str = ""  # of the reference sequence's voxels
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class DatasetManifest:
    """The content of prepared.json.

    Attributes:
        description: The config of the model to train, without weights.
        recipe: The recipe that `prepare` was given.
        typical_shape: The median shape of the cases' arrays.
        cases: All cases, including the test cases.
        sources: The state of the data set's files when they were read.
        pipeline_version: That of the engine that preprocessed them.
        initial_model: The name or absolute path of the model to fine-tune.
        warnings: About the data set as a whole.
        recipe_path: The user's file that `recipe` was read from, if any.
    """

    description: ModelConfig
    recipe: Recipe
    typical_shape: Shape
    cases: tuple[PreparedCase, ...]
    sources: SourceSnapshot
    pipeline_version: int
    initial_model: str | None = None
    warnings: tuple[str, ...] = ()
    recipe_path: str | None = None


@dataclass(frozen=True)
class PreparedDataset:
    directory: Path
    manifest: DatasetManifest

    def load_array(self, case: PreparedCase, name: ArrayName) -> NDArray[Any]:
        """Memory-map the array `name` of `case`, as `load_case_array` does."""
        return load_case_array(self.directory, case.source.name, case.key, name)

    def check_sources(self) -> list[str]:
        """Check that the arrays are those that `prepare` would write now.

        Returns:
            A warning if the data set is not on this machine, so that it cannot be checked.

        Raises:
            InputError: A file of the data set, or the engine's preprocessing, has changed.
        """
        manifest, warnings = self.manifest, []
        if manifest.sources.is_reachable:
            changes = manifest.sources.list_changes()
        else:
            changes = []
            warnings.append(
                f"{manifest.sources.directories[0]} is not there, so {self.directory} is used "
                "without checking for corrections made since it was prepared."
            )
        if manifest.pipeline_version != PIPELINE_VERSION:
            changes.append("the engine's preprocessing was changed")
        if changes:
            count = f" (the first of {len(changes)} changes)" if len(changes) > 1 else ""
            raise InputError(
                f"{self.directory} is out of date, since {changes[0]}{count}: run 'mpunet-train "
                "prepare' again, or add --allow-stale to use it as it is."
            )
        return warnings

    def get_fold_cases(self, fold: int | None) -> list[PreparedCase]:
        """Return the cases of `fold`, or the test cases for None."""
        return [case for case in self.manifest.cases if case.fold == fold]

    def split_cases(self, fold: int | None) -> tuple[list[PreparedCase], list[PreparedCase]]:
        """Select the cases of a run.

        Args:
            fold: The fold to validate on, or None to train on all but the test cases.

        Returns:
            The training cases and the validation cases.

        Raises:
            InputError: `fold` is out of range.
        """
        fold_count = self.manifest.recipe.data.folds
        if fold is not None and not 0 <= fold < fold_count:
            raise InputError(f"There is no fold {fold}: provide 0 to {fold_count - 1}, or 'all'.")
        training_cases = [case for case in self.manifest.cases if case.fold not in (None, fold)]
        return training_cases, [] if fold is None else self.get_fold_cases(fold)


def get_array_path(directory: Path, key: str, name: ArrayName) -> Path:
    """Return the path of the array `name` of the case `key` in a prepared `directory`."""
    return directory / "arrays" / f"{key}.{name}.npy"


def load_case_array(directory: Path, case_name: str, key: str, name: ArrayName) -> NDArray[Any]:
    """Memory-map an array. Do not keep it: memory would grow with the data set.

    Args:
        directory: The prepared directory.
        case_name: For the error message.
        key: The case's cache key.
        name: Which of its arrays.

    Returns:
        A read-only array.

    Raises:
        InputError: The file is missing or damaged.
    """
    path = get_array_path(directory, key, name)
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{path} (case {case_name}) is missing or damaged: delete it and run prepare again."
        ) from error


def is_prepared(directory: Path) -> bool:
    """Return whether `prepare` has written `directory`."""
    return (directory / MANIFEST_FILE).is_file()


def open_prepared_dataset(directory: Path) -> PreparedDataset:
    """Read a prepared directory's manifest.

    Args:
        directory: The output of `prepare`.

    Returns:
        The data set.

    Raises:
        InputError: The manifest is missing, damaged or from another release.
    """
    if not is_prepared(directory):
        raise InputError(f"{directory} has no {MANIFEST_FILE}: run 'mpunet-train prepare' first.")
    try:
        return PreparedDataset(directory, read_record(DatasetManifest, directory / MANIFEST_FILE))
    except InputError as error:
        raise InputError(
            f"{directory / MANIFEST_FILE} is damaged or from another release: "
            "run 'mpunet-train prepare' again."
        ) from error


def compute_digest(document: dict[str, Any]) -> str:
    """Return the SHA-256 of a JSON `document` together with the engine's pipeline version."""
    text = json.dumps({"pipeline_version": PIPELINE_VERSION, **document}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
