"""Seeded splits that keep each patient's cases together.

scikit-learn's GroupKFold would assign other folds for the same seed than earlier releases did.
"""

from collections.abc import Collection, Iterable

import numpy as np

from mpunet.utils.errors import InputError
from mpunet_training.config.recipe import DataSettings


def assign_folds(
    names: Collection[str],
    same_patient: Collection[Iterable[str]],
    settings: DataSettings,
    validation_names: Collection[str] = (),
    allow_fewer_folds: bool = False,
) -> dict[str, int | None]:
    """Split cases into test cases and folds, independently of their order.

    Args:
        names: The case names.
        same_patient: Groups of case names. Overlapping groups merge; unknown names are ignored.
        settings: The fold count, the test fraction and the seed.
        validation_names: Further cases, which form fold 0; `names` then take the other folds.
        allow_fewer_folds: Fill only as many folds as there are patients, but at least two.

    Returns:
        Each case's fold, or None for a test case.

    Raises:
        InputError: There are too few patients to fill every fold, or a case or a patient is
            in both `names` and `validation_names`.
    """
    _check_disjoint(names, validation_names, same_patient)
    folds = range(1 if validation_names else 0, settings.folds)
    patients = _group_by_patient(names, same_patient)
    test_count = max(round(settings.test_share * len(patients)), int(settings.test_share > 0))
    if len(patients) - test_count < (2 - folds.start if allow_fewer_folds else len(folds)):
        raise InputError(
            f"{len(patients)} patients are too few for folds={settings.folds} and {test_count} "
            "test patients: add cases, or lower 'folds' in the recipe."
        )
    order = np.random.default_rng(settings.split_seed).permutation(len(patients))
    return dict.fromkeys(validation_names, 0) | {
        name: None if position < test_count else folds[(position - test_count) % len(folds)]
        for position, index in enumerate(order)
        for name in patients[index]
    }


def _check_disjoint(
    names: Collection[str], validation_names: Collection[str], same_patient: Iterable[Iterable[str]]
) -> None:
    training_set, validation_set = set(names), set(validation_names)
    for group in _group_by_patient(training_set | validation_set, same_patient):
        training_cases = [name for name in group if name in training_set]
        validation_cases = [name for name in group if name in validation_set]
        if duplicates := [name for name in validation_cases if name in training_set]:
            raise InputError(
                f"Case {duplicates[0]} is in both the data set and --validation: remove it from "
                "one, or rename it if they are different patients."
            )
        if training_cases and validation_cases:
            raise InputError(
                f"Case {training_cases[0]} and the --validation case {validation_cases[0]} are "
                "the same patient, or the same scan: move both into one data set."
            )


def _group_by_patient(
    names: Iterable[str], same_patient: Iterable[Iterable[str]]
) -> list[list[str]]:
    groups = {name: frozenset([name]) for name in names}
    for linked_names in same_patient:
        merged = frozenset[str]().union(*(groups[name] for name in linked_names if name in groups))
        groups.update(dict.fromkeys(merged, merged))
    return sorted(sorted(group) for group in set(groups.values()))
