"""Pseudonymous patient keys, and the days since each patient's first study."""

import datetime
from collections import defaultdict
from collections.abc import Mapping, Sequence

from mpunet.cli.batch.digests import PSEUDONYM_LENGTH, compute_json_digest
from mpunet.cli.batch.key_file import KeyRow, parse_study_date
from mpunet.io.cohort import CohortCase
from mpunet.reporting.batch_report import CaseRecord


def assign_patient_keys(
    cases: Mapping[str, CohortCase], records: Mapping[str, CaseRecord], key_rows: Sequence[KeyRow]
) -> dict[str, str]:
    """Give the cases of one patient one key, which later runs keep.

    A new key is a digest of a case's name, which is public already: a digest of PatientID could
    be reversed by trying every value.

    Args:
        cases: By case name.
        records: Their records, if they have any, by case name.
        key_rows: The key of the earlier runs, which links a DICOM patient across exports.

    Returns:
        The patient keys, by case name.
    """
    dicom_keys = {r.get("patient id"): r.get("patient") for r in key_rows if r.get("study uid")}
    names_by_patient = defaultdict(list)
    for name in sorted(cases):
        names_by_patient[cases[name].patient_id].append(name)
    patient_keys: dict[str, str] = {}
    for patient_id, names in names_by_patient.items():
        known_keys = [records[name].patient for name in names if name in records]
        if cases[names[0]].is_dicom:
            known_keys.append(dicom_keys.get(patient_id) or "")
        new_key = f"patient-{compute_json_digest(names[0])[:PSEUDONYM_LENGTH]}"
        patient_keys |= dict.fromkeys(names, next(filter(None, known_keys), new_key))
    return patient_keys


def compute_days_since_first_study(key_rows: Sequence[KeyRow]) -> dict[str, int]:
    """Return the days by case name, for the rows of the key that have a date."""
    dated_rows = [(row, date) for row in key_rows if (date := parse_study_date(row))]
    first_dates: dict[str | None, datetime.date] = {}
    for row, date in sorted(dated_rows, key=lambda pair: pair[1]):
        first_dates.setdefault(row.get("patient"), date)
    return {row["case"]: (date - first_dates[row.get("patient")]).days for row, date in dated_rows}
