import numpy as np
import pytest

from mpunet.models.config import InputSequence, Label, Task
from mpunet_training.transforms.sequence_dropout import sample_kept_sequences

KEYS = ["a", "b", "c", "d"]


def sample_kept_sets(context, optional_keys=(), available_keys=KEYS):
    sequences = tuple(InputSequence(key, key, key in optional_keys) for key in KEYS)
    task = Task(sequences, "a", (Label(1, "Lesion", (0, 0, 0)),))
    return [sample_kept_sequences(available_keys, task, context) for _ in range(2000)]


@pytest.mark.parametrize(("probability", "expected"), [(0, 0.004), (1, 0.691)])
def test_drop_most_sequences_trains_one_and_two_sequences(create_context, probability, expected):
    context = create_context(drop_sequence=0.025, drop_most_sequences=probability)
    fraction = np.mean([len(keys) <= 2 for keys in sample_kept_sets(context)])
    assert fraction == pytest.approx(expected, abs=0.03)


def test_dropping_every_sequence_keeps_all(create_context):
    assert all(keys == set(KEYS) for keys in sample_kept_sets(create_context(drop_sequence=1)))


def test_only_optional_sequences_are_dropped(create_context):
    kept_sets = sample_kept_sets(create_context(drop_most_sequences=1), optional_keys=["d"])
    assert {"".join(sorted(keys)) for keys in kept_sets} == {"abc", "abcd"}


def test_a_sequence_that_the_case_lacks_is_never_kept(create_context):
    kept_sets = sample_kept_sets(create_context(), ["d"], available_keys=KEYS[:3])
    assert all(keys == set(KEYS[:3]) for keys in kept_sets)
