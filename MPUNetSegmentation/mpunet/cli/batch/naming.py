"""Matching a cohort's cases with an output directory's records, and naming the new ones.

The same cohort always gets the same names, so that shards and separate runs agree.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mpunet.cli.batch.bids import build_bids_stem
from mpunet.cli.batch.case_text import has_dicom_patient
from mpunet.cli.batch.digests import compute_content_digest, compute_study_digest
from mpunet.cli.batch.directory import OutputDirectory
from mpunet.cli.batch.key_file import KeyRow
from mpunet.cli.batch.migration import is_on_case_grid, list_legacy_names
from mpunet.io.cohort import CohortCase
from mpunet.reporting.batch_report import CaseRecord
from mpunet.reporting.redaction import is_neutral_case_name


def get_base_name(case: CohortCase) -> str:
    """Return a case's name, unless another study has it: a pseudonym if it could identify."""
    if case.name and (
        not has_dicom_patient(case) or is_neutral_case_name(case.name, case.patient_names)
    ):
        return case.name
    return f"study-{compute_study_digest(case) or 1}"


def is_empty_directory(case: CohortCase) -> bool:
    """Return whether `case` is a directory without any scan, as after its scans were moved."""
    return not case.candidates and case.path is not None and case.path.is_dir()


def get_output_stem(case: CohortCase, name: str) -> str:
    """Return the path of the outputs of `case`, whose name is `name`, without a suffix."""
    if not case.bids_entities:
        return name
    return build_bids_stem(case.bids_entities, name.removeprefix(get_base_name(case)).lstrip("-"))


class CaseMatcher:
    """Finds which record belongs to which case. It writes nothing.

    Args:
        directory: The output directory.
        records: Its records, by case name.
        key_rows: The rows of its key.
        root: The cohort's directory, absolute.
    """

    def __init__(
        self,
        directory: OutputDirectory,
        records: Mapping[str, CaseRecord],
        key_rows: Sequence[KeyRow],
        root: Path,
    ) -> None:
        self._directory, self._records = directory, records
        self._rows_by_name = {row["case"]: row for row in key_rows if row.get("case")}
        self._names_by_id = {
            row.get("id"): name
            for name, row in self._rows_by_name.items()
            if row.get("root") == str(root)
        }

    def match_records(self, cases: Sequence[CohortCase]) -> dict[str, CaseRecord]:
        """Return the cases' records, by `CohortCase.id`. No record belongs to two cases."""
        matches: dict[str, CaseRecord] = {}
        claimed_names: set[str] = set()
        finders: list[Callable[[CohortCase], Iterator[CaseRecord]]] = [
            self._find_by_location,
            self._find_by_legacy_name,
            self._find_by_study,
        ]
        for find_records, case in itertools.product(finders, cases):
            if case.id not in matches:
                records = (r for r in find_records(case) if r.case not in claimed_names)
                if record := next(records, None):
                    matches[case.id] = record
                    claimed_names.add(record.case)
        return matches

    def assign_names(
        self, cases: Sequence[CohortCase], matches: Mapping[str, CaseRecord]
    ) -> dict[str, str]:
        """Return each case's name by its id. A new case never takes the name of a result."""
        names = {
            case.id: record.case
            for case in cases
            # Format 1 could name a case after its patient.
            if (record := matches.get(case.id))
            and (record.format_version > 1 or record.case == get_base_name(case))
        }
        result_names = (name for name, record in self._records.items() if record.has_result)
        # Windows and macOS ignore the letter case of file names.
        taken_names = {name.casefold() for name in [*names.values(), *result_names]}
        for case in cases:
            if case.id not in names:
                names[case.id] = next(
                    name for name in _generate_names(case) if name.casefold() not in taken_names
                )
                taken_names.add(names[case.id].casefold())
        return names

    def _find_by_location(self, case: CohortCase) -> Iterator[CaseRecord]:
        record = self._records.get(self._names_by_id.get(case.id, ""))
        if record and record.study in ("", compute_study_digest(case)):
            yield record

    def _find_by_legacy_name(self, case: CohortCase) -> Iterator[CaseRecord]:
        for name in list_legacy_names(case):
            record = self._records.get(name)
            if record and record.format_version == 1 and self._may_be_labels_of(record, case):
                yield record

    def _find_by_study(self, case: CohortCase) -> Iterator[CaseRecord]:
        """The scans have moved, or the key is gone."""
        for name in itertools.takewhile(self._records.__contains__, _generate_names(case)):
            record = self._records[name]
            if record.has_result and record.format_version > 1 and self._is_of_study(record, case):
                yield record

    def _is_of_study(self, record: CaseRecord, case: CohortCase) -> bool:
        if is_empty_directory(case):
            return True
        if record.study or case.study_uid:
            # Some anonymisers give every study the same identifier.
            patient_id = self._rows_by_name.get(record.case, {}).get("patient id", case.patient_id)
            is_same_patient = patient_id.lstrip("0") == case.patient_id.lstrip("0")
            return is_same_patient and record.study == compute_study_digest(case)
        if not record.scans:
            return self._may_be_labels_of(record, case)
        missing_digests = set(record.scans.values())
        chosen = (choice.candidate for choice in case.choices.values())
        for files in dict.fromkeys(c.files for c in [*chosen, *case.candidates]):
            with suppress(OSError):
                missing_digests.discard(compute_content_digest(files))
            if not missing_digests:
                return True
        return False

    def _may_be_labels_of(self, record: CaseRecord, case: CohortCase) -> bool:
        # An editor may have saved corrected labels on another grid.
        return all(
            is_on_case_grid(self._directory.get_output_path(record, suffix), case)
            for suffix in self._directory.inspect_files(record).unedited
        )


def _generate_names(case: CohortCase) -> Iterator[str]:
    base_name = get_base_name(case)
    yield base_name
    yield from (f"{base_name}-{number}" for number in itertools.count(2))
