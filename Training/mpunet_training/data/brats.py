"""What the names of BraTS's cases and files declare."""

import re
from collections.abc import Iterable
from pathlib import Path

from mpunet_training.data.cases import SourceCase

CAVITY_VALUE = 4  # the resection cavity from 2024; enhancing tumour until 2021

_ANY_YEAR_NAME = re.compile(r"brats", re.IGNORECASE)
_NAME_FROM_2023 = re.compile(r"(BraTS-[\w-]+-\d{5})-\d{3}", re.IGNORECASE)


def is_brats_2023_or_later(case: SourceCase) -> bool:
    """Return whether `case` or its label file is named as BraTS-GLI-patient-visit."""
    return any(map(_NAME_FROM_2023.match, [case.name, Path(case.labels).name]))


def group_brats_cases(names: Iterable[str]) -> tuple[tuple[str, ...], ...]:
    """Return, for each patient, those of `names` that have the form BraTS-GLI-patient-visit."""
    names_by_patient: dict[str, list[str]] = {}
    for name in names:
        if match := _NAME_FROM_2023.fullmatch(name):
            names_by_patient.setdefault(match[1], []).append(name)
    return tuple(map(tuple, names_by_patient.values()))


def infer_brats_labels(cases: list[SourceCase]) -> dict[str, int] | None:
    """Return values by label name; None unless all `cases` are named by one year's convention."""
    enhancing_values = {
        3 if is_brats_2023_or_later(case) or "-seg." in Path(case.labels).name.lower() else 4
        for case in cases
    }
    if len(enhancing_values) != 1 or not all(_ANY_YEAR_NAME.match(case.name) for case in cases):
        return None
    return {"necrosis": 1, "edema": 2, "enhancing tumor": enhancing_values.pop()}
