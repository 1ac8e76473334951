"""Converting training runs into a model that the command line and Slicer load by path."""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpunet.models.config import FORMAT_VERSION, ModelConfig
from mpunet.models.registry import CONFIG_FILE
from mpunet.networks.weights import save_weights
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import parse_record, read_document, write_record
from mpunet.version import __version__
from mpunet_training.training.checkpoints import (
    CheckpointName,
    get_checkpoint_path,
    load_checkpoint,
)
from mpunet_training.training.provenance import add_scan_digests
from mpunet_training.training.run_settings import SETTINGS_FILE


@dataclass(frozen=True)
class _ExportedSettings:
    """The keys of run.json that an export needs. Any release's recipe passes through unparsed."""

    description: ModelConfig
    recipe: dict[str, Any]
    training_cases: int
    training_scans: tuple[str, ...] = ()
    validation_scans: tuple[str, ...] = ()


def export_model(
    run_directories: Sequence[Path],
    output_directory: Path,
    checkpoint_name: CheckpointName = "best",
    replace: bool = False,
) -> list[str]:
    """Write model.json and the weights. No case's name or path is exported.

    Args:
        run_directories: Runs, or directories of `fold-*` runs. Several runs form an ensemble.
        output_directory: The model's directory.
        checkpoint_name: The checkpoint to export; "last" is used for a run that has no "best".
        replace: Allow `output_directory` to contain a model already.

    Returns:
        A warning for each run that has not finished.

    Raises:
        InputError: A run is missing or has no checkpoint, the runs have different model configs,
            or a model exists and `replace` is false.
    """
    runs = [run for directory in run_directories for run in _list_runs(directory)]
    settings = [_read_settings(run) for run in runs]
    config = settings[0].description
    for run, run_settings in zip(runs, settings, strict=True):
        if run_settings.description != config:
            raise InputError(f"{run} and {runs[0]} are different models: export them separately.")
    if (output_directory / CONFIG_FILE).exists() and not replace:
        raise InputError(
            f"{output_directory} already contains a model: "
            "choose a new directory, or add --replace."
        )
    # A run on all cases is never validated, so it has no best checkpoint.
    names = [
        checkpoint_name if get_checkpoint_path(run, checkpoint_name).exists() else "last"
        for run in runs
    ]
    checkpoints = list(map(_load_required_checkpoint, runs, names))
    stems = [f"weights-{index}" for index in range(len(runs))] if len(runs) > 1 else ["weights"]
    weights = tuple(
        save_weights(checkpoint["network"], output_directory / f"{stem}.safetensors")
        for stem, checkpoint in zip(stems, checkpoints, strict=True)
    )
    provenance = config.provenance | {
        "software": f"SlicerMPUNet {__version__}",
        "recipe": _redact_recipe(settings[0].recipe),
        "runs": list(map(_summarize_run, settings, checkpoints, names)),
    }
    for run_settings, name in zip(settings, names, strict=True):
        provenance = add_scan_digests(provenance, "training", run_settings.training_scans)
        if name == "best":
            provenance = add_scan_digests(provenance, "selection", run_settings.validation_scans)
    config = dataclasses.replace(
        config, format_version=FORMAT_VERSION, weights=weights, provenance=provenance
    )
    write_record(config, output_directory / CONFIG_FILE)
    return [warning for run in runs for warning in _check_run_finished(run)]


def _check_run_finished(run_directory: Path) -> list[str]:
    checkpoint = load_checkpoint(run_directory, "last")
    if checkpoint is None or (progress := checkpoint["status"]["progress"]) >= 1:
        return []
    return [f"{run_directory} is only {progress:.0%} complete: repeat its command to resume it."]


def _list_runs(directory: Path) -> list[Path]:
    return sorted(path.parent for path in directory.glob(f"fold-*/{SETTINGS_FILE}")) or [directory]


def _read_settings(run_directory: Path) -> _ExportedSettings:
    path = run_directory / SETTINGS_FILE
    if not path.is_file():
        raise InputError(
            f"{run_directory} has no {SETTINGS_FILE}: provide the directory that 'train' wrote."
        )
    keys = [field.name for field in dataclasses.fields(_ExportedSettings)]
    document = {key: value for key, value in read_document(path).items() if key in keys}
    return parse_record(_ExportedSettings, document, path)


def _load_required_checkpoint(run_directory: Path, name: CheckpointName) -> dict[str, Any]:
    checkpoint = load_checkpoint(run_directory, name)
    if checkpoint is None:
        raise InputError(f"{run_directory} has no checkpoint yet: train it for longer.")
    return checkpoint


def _redact_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    redacted = copy.deepcopy(recipe)
    # The model's config has these two tables, and after fine-tuning they are not the recipe's.
    del redacted["network"], redacted["postprocessing"]
    redacted.get("sampling", {}).pop("case_weights", None)  # its patterns may be cases' names
    return redacted


def _summarize_run(
    settings: _ExportedSettings, checkpoint: dict[str, Any], name: CheckpointName
) -> dict[str, Any]:
    state = checkpoint["status"]
    return {
        "training_cases": settings.training_cases,
        "checkpoint": name,
        "steps": state["step"],
        "minutes": round(state["seconds"] / 60, 1),
        "validation_dice": {region: round(dice, 4) for region, dice in state["dice"].items()},
    }
