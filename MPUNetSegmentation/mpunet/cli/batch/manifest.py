"""The table of each case's series, which --dry-run writes and --manifest reads."""

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from mpunet.cli.batch.planning import PlannedCase
from mpunet.io.cohort import override_choices
from mpunet.models.config import ModelConfig
from mpunet.reporting.csv import read_csv, write_csv
from mpunet.utils.errors import InputError

MANIFEST_FILE = "manifest.csv"

_CASE_COLUMN = "case"
_NO_SERIES = "none"


def write_manifest(path: Path, cases: Sequence[PlannedCase], config: ModelConfig) -> None:
    """Write each case's chosen series, the reasons, and the other series that it has."""
    columns = _get_sequence_columns(config)
    rows = []
    for case in cases:
        series, source, text = case.get_series(), case.source, case.text
        other_series = [name for name in text.series_names.values() if name not in series.values()]
        messages = [source.error or "", *(warning.message for warning in source.warnings)]
        rows.append(
            [
                case.name,
                *map(series.get, columns),
                case.describe_choices(),
                " | ".join(other_series),
                text.redact_message(" ".join(messages).strip()),
            ]
        )
    header = [_CASE_COLUMN, *columns.values(), "series choice", "other series", "case message"]
    write_csv(path, header, rows)


def apply_manifest(
    path: Path, cases: Sequence[PlannedCase], config: ModelConfig
) -> list[PlannedCase]:
    """Select the cases that a manifest lists, with the series that it names.

    Args:
        path: A manifest, perhaps saved by a spreadsheet.
        cases: All of the cohort.
        config: The model's config.

    Returns:
        The listed cases, in the order of `cases`.

    Raises:
        InputError: The file is malformed or empty, or names an unknown case or series.
    """
    columns = _get_sequence_columns(config)
    cases_by_name: dict[str, list[PlannedCase]] = {}
    for case in cases:
        cases_by_name.setdefault(_normalise_name(case.name), []).append(case)
    selected: dict[str, PlannedCase] = {}
    for line_number, row in read_csv(path, _CASE_COLUMN):
        location = f"{path}, line {line_number}"
        if missing_columns := [c for c in (_CASE_COLUMN, *columns.values()) if c not in row]:
            raise InputError(
                f"{location}, lacks the column '{missing_columns[0]}': restore it, or remove "
                "the line."
            )
        name = row[_CASE_COLUMN]
        matches = cases_by_name.get(_normalise_name(name), [])
        matches = [case for case in matches if case.name == name] or matches
        if len(matches) != 1:
            raise InputError(
                f"{location}, has case='{name}', which matches {len(matches)} of the cohort's "
                "cases: correct it, or write the manifest again with --dry-run."
            )
        (case,) = matches
        if case.name in selected:
            raise InputError(f"{location}, repeats the case {case.name}: remove one of its rows.")
        try:
            cells = {key: row[column] for key, column in columns.items()}
            selected[case.name] = _apply_cells(case, cells, config)
        except InputError as error:
            raise InputError(f"{location}: {case.text.redact_message(str(error))}") from error
    if not selected:
        raise InputError(f"{path} lists no cases: write it again with --dry-run.")
    return [selected[case.name] for case in cases if case.name in selected]


def _get_sequence_columns(config: ModelConfig) -> dict[str, str]:
    keys = config.task.sequence_keys
    return {key: f"{key} series" if key == _CASE_COLUMN else key for key in keys}


def _apply_cells(case: PlannedCase, cells: Mapping[str, str], config: ModelConfig) -> PlannedCase:
    labels = {_normalise_text(name): label for label, name in case.text.series_names.items()}
    labels[_NO_SERIES] = ""
    series = case.get_series()
    # An untouched cell is no selection: the blank of an unresolved tie must remain an error.
    selections = {
        key: labels.get(_normalise_text(cell), cell)
        for key, cell in cells.items()
        if _normalise_text(cell) != _normalise_text(series.get(key, ""))
    }
    if not selections:
        return case
    return dataclasses.replace(case, source=override_choices(case.source, selections, config))


def _normalise_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _normalise_name(name: str) -> str:
    """A spreadsheet saves the name 007 as 7."""
    return name.lstrip("0") if name.isdecimal() else _normalise_text(name)
