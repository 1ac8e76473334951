"""CSV files that are safe to open in a spreadsheet, and to save from one."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError

Cell = str | float | None

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_DELIMITERS = ",;\t"


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a table atomically, as UTF-8 with the byte order mark that Excel needs.

    Args:
        path: The output file.
        columns: The header row.
        rows: None becomes an empty cell, numbers are rounded to four decimals, and text that
            would be a formula is escaped.

    Raises:
        InputError: `path` cannot be written.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([_format_cell(cell) for cell in row] for row in (columns, *rows))


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell
    return "" if cell is None else str(round(cell, 4))


def read_csv(path: Path, key_column: str) -> list[tuple[int, dict[str, str]]]:
    """Read a table of `write_csv` that may have passed through a spreadsheet.

    Args:
        path: A UTF-8 file, delimited by commas, semicolons or tabs.
        key_column: The lower-case name of a column, by which the header row is recognised.

    Returns:
        For each row below the header that is not blank, its line number and its cells by
        lower-case column name. A short row lacks its last columns.

    Raises:
        InputError: The file is unreadable or malformed, lacks `key_column`, repeats a column, or
            has a row with more cells than the header.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}): check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8.") from error
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [_parse_cell(cell) for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path} is malformed ({error}): save it as CSV UTF-8.") from error
        for index, (_, cells) in enumerate(rows):
            columns = [" ".join(cell.casefold().split()) for cell in cells]
            if key_column in columns and len(columns) > 1:
                return _convert_rows(path, columns, rows[index + 1 :])
    raise InputError(f"{path} has no header row with the column '{key_column}': restore it.")


def _convert_rows(
    path: Path, columns: list[str], rows: list[tuple[int, list[str]]]
) -> list[tuple[int, dict[str, str]]]:
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise InputError(f"{path} has two columns '{repeated[0]}': remove one.")
    for line_number, cells in rows:
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line_number}, has {len(cells)} cells for {len(columns)} columns: "
                "put quotes around a cell that contains the delimiter."
            )
    return [
        (line_number, dict(zip(columns, cells, strict=False)))
        for line_number, cells in rows
        if any(cells)
    ]


def _parse_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES) else cell
