"""Opening an output directory of release 0.3.1 or 0.4.0, whose records have format 1."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mpunet.io.cohort import CohortCase
from mpunet.io.readers import read_header
from mpunet.reporting.batch_report import CaseRecord
from mpunet.reporting.csv import read_csv
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import parse_record

_LABEL_SUFFIX = ".nii.gz"
_GRID_TOLERANCE_MM = 0.01


def parse_legacy_record(document: dict[str, Any], path: Path) -> CaseRecord:
    """Read a record of format 1, and fill in the fields that describe its label file.

    Args:
        document: The content of `path`.
        path: The record's file, in the output directory's review directory.

    Raises:
        InputError: The record is invalid.
    """
    record = parse_record(CaseRecord, document | {"format_version": 1}, path)
    label_path, digest = path.parents[1] / f"{path.stem}{_LABEL_SUFFIX}", record.output
    if label_path.is_file():
        content = label_path.read_bytes()
        if digest == hashlib.sha256(f"[{content!r}]".encode()).hexdigest():  # as 0.3.1 hashed it
            digest = hashlib.sha256(content).hexdigest()
    return dataclasses.replace(
        record, stem=path.stem, formats=(_LABEL_SUFFIX,), files={_LABEL_SUFFIX: digest}
    )


def list_legacy_names(case: CohortCase) -> list[str]:
    """Return the names that those releases could have given to `case`."""
    if not case.path or not case.name:
        return []
    return [case.name, f"study-{hashlib.sha256(os.fsencode(case.path.name)).hexdigest()[:8]}"]


def is_on_case_grid(label_path: Path, case: CohortCase) -> bool:
    """Return False if the labels cannot be this study's. Format 1 has no other evidence."""
    try:
        grid = read_header(label_path).grid
    except InputError:
        return True
    scan_grids = [candidate.grid for candidate in case.candidates if candidate.grid]
    return not scan_grids or any(
        grid.shape == other.shape
        and np.allclose(grid.index_to_lps, other.index_to_lps, atol=_GRID_TOLERANCE_MM)
        for other in scan_grids
    )


def is_unedited_legacy_table(path: Path, records: Mapping[str, CaseRecord]) -> bool:
    """Return whether the table at `path` holds nothing but what those releases wrote."""
    try:
        rows = [row for _, row in read_csv(path, "case")]
    except InputError:
        return False
    for row in rows:
        cells = {column: text for column, text in row.items() if text}
        if row.get("status") in ("failed", "not run"):
            if not cells.keys() <= {"case", "status", "message"}:
                return False
        elif row.get("case") not in records or cells != _format_legacy_row(records[row["case"]]):
            return False
    return True


def _format_legacy_row(record: CaseRecord) -> dict[str, str]:
    volumes = {f"{name} (mL)".casefold(): str(round(v, 4)) for name, v in record.volumes_ml.items()}
    message = {"message": record.message} if record.message else {}
    return {"case": record.case, "status": record.status, **volumes, **message}
