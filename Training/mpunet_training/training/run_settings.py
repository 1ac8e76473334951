"""The settings that identify a run. They are stored in its directory, to guard a resumption."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from mpunet.models.config import ModelConfig, Shape
from mpunet.models.registry import find_model
from mpunet.utils.atomic_file import TEMPORARY_PREFIX
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import read_record, write_record
from mpunet_training.config.planning import plan_architecture, plan_patch
from mpunet_training.config.recipe import DataSettings, Recipe
from mpunet_training.data.cache import PreparedDataset, compute_digest
from mpunet_training.training.checkpoints import CheckpointName, get_checkpoint_path
from mpunet_training.training.provenance import build_inherited_provenance

SETTINGS_FILE = "run.json"


@dataclass(frozen=True)
class RunSettings:
    """The content of run.json.

    Attributes:
        description: The config of the model in training, without weights.
        recipe: The recipe.
        patch: The patch shape.
        fold: The validation fold, or None to train on all.
        initial_model: The name or absolute path of the model to fine-tune.
        training_cases: The number of training cases.
        data_fingerprint: Changes with the training and validation cases' arrays.
        training_scans: The digests of the training cases' reference scans.
        validation_scans: Those of the validation cases.
    """

    description: ModelConfig
    recipe: Recipe
    patch: Shape
    fold: int | None
    initial_model: str | None
    training_cases: int
    data_fingerprint: str
    training_scans: tuple[str, ...] = ()
    validation_scans: tuple[str, ...] = ()


def plan_run(
    dataset: PreparedDataset, recipe: Recipe, fold: int | None, initial_model: str | None
) -> RunSettings:
    """Combine prepared data with a recipe, and with the model to fine-tune.

    Args:
        dataset: The prepared data.
        recipe: May differ from the one that `prepare` was given, except in its spacing and
            its splits.
        fold: The validation fold, or None to train on all.
        initial_model: The name or path of a model, whose architecture replaces the recipe's.

    Returns:
        The run's settings.

    Raises:
        InputError: The data were prepared for another spacing or model, or the fold or the
            patch is invalid.
    """
    config, shape = dataset.manifest.description, dataset.manifest.typical_shape
    spacing_mm = config.preprocessing.spacing_mm
    _check_data_settings(dataset, recipe.data)
    config = dataclasses.replace(
        config,
        architecture=plan_architecture(spacing_mm, shape, recipe.network),
        postprocessing=recipe.postprocessing,
    )
    if initial_model:
        config = _inherit_config(config, initial_model, dataset.directory)
    training_cases, validation_cases = dataset.split_cases(fold)
    case_keys = {
        "training": [case.key for case in training_cases],
        "validation": [case.key for case in validation_cases],
    }
    patch = plan_patch(spacing_mm, shape, config.architecture, recipe)
    return RunSettings(
        config,
        recipe,
        patch,
        fold,
        initial_model,
        len(training_cases),
        compute_digest(case_keys),
        tuple(case.scan_digest for case in training_cases),
        tuple(case.scan_digest for case in validation_cases),
    )


def initialize_run_directory(run_directory: Path, settings: RunSettings) -> None:
    """Start a run, or check that the checkpoints in its directory belong to the same one.

    Args:
        run_directory: Is created if need be, and cleared of interrupted writes.
        settings: The run to start or resume.

    Raises:
        InputError: The directory contains a run with other settings, or cannot be written.
    """
    path = run_directory / SETTINGS_FILE
    if any(get_checkpoint_path(run_directory, name).exists() for name in get_args(CheckpointName)):
        try:
            stored = vars(read_record(RunSettings, path))
        except InputError as error:
            raise InputError(
                f"{path} is missing, damaged or from another release, so the run cannot resume: "
                "choose a new directory."
            ) from error
        if changed := [key for key, value in vars(settings).items() if stored[key] != value]:
            raise InputError(
                f"{run_directory} contains a run with another {' and '.join(changed)}: "
                "repeat its command to resume it, or choose a new directory."
            )
    else:
        write_record(settings, path)
    for temporary_path in run_directory.glob(f"{TEMPORARY_PREFIX}*"):
        temporary_path.unlink()


def _check_data_settings(dataset: PreparedDataset, settings: DataSettings) -> None:
    """Refuse a key that only `prepare` applies, if it is set and was prepared otherwise."""
    spacing_mm = dataset.manifest.description.preprocessing.spacing_mm
    prepared = dataclasses.replace(dataset.manifest.recipe.data, spacing_mm=spacing_mm)
    for key in ("spacing_mm", "test_share", "folds", "split_seed"):
        value, prepared_value = getattr(settings, key), getattr(prepared, key)
        if value not in (prepared_value, getattr(DataSettings(), key)):
            raise InputError(
                f"{dataset.directory} has {key}={prepared_value}, but the recipe has {value}: "
                "prepare again with this recipe."
            )


def _inherit_config(config: ModelConfig, initial_model: str, data_directory: Path) -> ModelConfig:
    initial = find_model(initial_model).config
    same_sequences = initial.task.sequence_keys == config.task.sequence_keys
    if not same_sequences or initial.preprocessing != config.preprocessing:
        raise InputError(
            f"{data_directory} was not prepared for the model {initial_model}: "
            f"prepare again with --from {initial_model}."
        )
    same_labels = initial.task.labels == config.task.labels
    return dataclasses.replace(
        config,
        architecture=initial.architecture,
        postprocessing=initial.postprocessing if same_labels else config.postprocessing,
        provenance=config.provenance | build_inherited_provenance(initial),
    )
