"""Dropping sequences from a patch, so that the network learns incomplete studies."""

from mpunet.models.config import Task
from mpunet_training.transforms.context import AugmentationContext

_HIGH_DROP_PROBABILITY = 0.6  # for each sequence of a patch chosen by `drop_most_sequences`


def sample_kept_sequences(
    available_keys: list[str], task: Task, context: AugmentationContext
) -> set[str]:
    """Choose a patch's sequences. If the task has optional ones, only those are dropped.

    Args:
        available_keys: The sequences that the case has.
        task: The model's task.
        context: The settings and the random generators.

    Returns:
        The keys to keep: all of `available_keys` if every one was dropped.
    """
    optional_keys = [sequence.key for sequence in task.sequences if sequence.optional]
    drops_most = context.sample_bernoulli(context.settings.drop_most_sequences)
    probability = _HIGH_DROP_PROBABILITY if drops_most else context.settings.drop_sequence
    dropped_keys = {
        key for key in optional_keys or available_keys if context.sample_bernoulli(probability)
    }
    return set(available_keys) - dropped_keys or set(available_keys)
