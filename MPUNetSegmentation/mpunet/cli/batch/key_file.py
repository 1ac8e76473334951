"""The key from case names to their sources: the one file of a batch that identifies patients."""

import datetime
from collections.abc import Iterable, Sequence
from pathlib import Path

from mpunet.io.cohort import CohortCase
from mpunet.reporting.csv import read_csv, write_csv

KEY_FILE = "identifying-key.csv"

# By column. It is a dictionary so that the columns that a user adds are kept.
KeyRow = dict[str, str]


def read_key_rows(output_directory: Path) -> list[KeyRow]:
    """Return the key's rows; none if the user has moved the file away.

    Raises:
        InputError: The file is malformed.
    """
    path = output_directory / KEY_FILE
    return [row for _, row in read_csv(path, "case")] if path.is_file() else []


def write_key_rows(output_directory: Path, rows: Sequence[KeyRow]) -> None:
    """Write the key, with the union of the rows' columns."""
    columns = list(dict.fromkeys(["case", "patient", *(column for row in rows for column in row)]))
    write_csv(output_directory / KEY_FILE, columns, [list(map(row.get, columns)) for row in rows])


def create_key_row(name: str, patient: str, case: CohortCase, root: Path) -> KeyRow:
    """Return the row of a case, whose name and patient key are `name` and `patient`."""
    return {
        "case": name,
        "patient": patient,
        "patient id": case.patient_id,
        "date": case.date.isoformat() if case.date else "",
        "source": case.source,
        "study uid": case.study_uid or "",
        "root": str(root),
        "id": case.id,
    }


def create_skipped_rows(descriptions: Iterable[str], root: Path) -> list[KeyRow]:
    """Return rows without a case, for the files and studies that discovery left out."""
    return [{"case": "", "source": text, "root": str(root)} for text in descriptions]


def parse_study_date(row: KeyRow) -> datetime.date | None:
    """Return the row's date; None if it has none, or a spreadsheet has made it ambiguous."""
    try:
        return datetime.date.fromisoformat(row.get("date", ""))
    except ValueError:
        return None
