"""Which sets of sequences a model accepts, and what it can segment from an incomplete one."""

import dataclasses
from collections.abc import Collection

from mpunet.models.config import (
    InputSequence,
    ModelConfig,
    Postprocessing,
    Region,
    SequenceCombination,
    Task,
)
from mpunet.utils.errors import InputError, WarningRecord


def check_sequences(provided_keys: Collection[str], config: ModelConfig) -> list[WarningRecord]:
    """Check that a model accepts a set of sequences.

    Args:
        provided_keys: The keys of the study's sequences.
        config: The model's config.

    Returns:
        A "missing_sequences" warning if the set is incomplete but the model was scored on it.

    Raises:
        InputError: A key is unknown, or the model was not scored on this incomplete set.
    """
    task = config.task
    if unknown_keys := [key for key in provided_keys if key not in task.sequence_keys]:
        raise InputError(
            f"The model '{config.title}' has no sequence '{unknown_keys[0]}': "
            f"provide {', '.join(task.sequence_keys)}."
        )
    missing = _list_missing_sequences(provided_keys, task)
    if not missing:
        return []
    if combination := _find_combination(provided_keys, config):
        return [_create_missing_sequence_warning(combination, config)]
    sufficient = [s.title for s in missing if _find_combination([*provided_keys, s.key], config)]
    required = " or ".join(sufficient) or ", ".join(sequence.title for sequence in missing)
    raise InputError(f"The model '{config.title}' needs {required}: add the scan.")


def is_accepted_subset(keys: Collection[str], config: ModelConfig) -> bool:
    """Return whether `keys` has every required sequence, or is one of `config.combinations`."""
    return not _list_missing_sequences(keys, config.task) or bool(_find_combination(keys, config))


def get_postprocessing(keys: Collection[str], config: ModelConfig) -> Postprocessing:
    """Return the postprocessing of `config` for a study with the sequences `keys`."""
    combination = _find_combination(keys, config)
    if combination is None or combination.faint is None:
        return config.postprocessing
    return dataclasses.replace(config.postprocessing, faint=combination.faint)


def get_supported_task(provided_keys: Collection[str], config: ModelConfig) -> Task:
    """Reduce a model's task to what a set of sequences can show.

    Args:
        provided_keys: The keys of the study's sequences.
        config: The model's config.

    Returns:
        `config.task`, or only its outermost region if an inner one needs a missing sequence.
    """
    task, label = config.task, config.undivided
    required_keys = [key for region in task.regions for key in region.needs]
    if label is None or all(key in provided_keys for key in required_keys):
        return task
    return dataclasses.replace(task, labels=(label,), regions=(Region(label.name, (label.value,)),))


def _find_combination(keys: Collection[str], config: ModelConfig) -> SequenceCombination | None:
    return next((entry for entry in config.combinations if set(entry.sequences) == set(keys)), None)


def _list_missing_sequences(keys: Collection[str], task: Task) -> list[InputSequence]:
    return [s for s in task.sequences if not s.optional and s.key not in keys]


def _create_missing_sequence_warning(
    combination: SequenceCombination, config: ModelConfig
) -> WarningRecord:
    missing = [s for s in config.task.sequences if s.key not in combination.sequences]
    full_dice = config.scores.get("dice", {})
    scores = "; ".join(
        f"{name} {dice:.2f}"
        + (f", against {full_dice[name]:.2f} with all" if name in full_dice else "")
        for name, dice in combination.dice.items()
    )
    message = f"The study lacks {', '.join(sequence.title for sequence in missing)}."
    if get_supported_task(combination.sequences, config) is not config.task:
        message += " Its parts cannot be told apart, so the finding is one segment."
    return WarningRecord(
        "missing_sequences",
        f"{message} Dice in testing: {scores}.",
        {"sequences": [sequence.key for sequence in missing], "dice": dict(combination.dice)},
    )
