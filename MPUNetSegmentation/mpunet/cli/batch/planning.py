"""From a cohort and an output directory to the list of named cases."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mpunet.cli.batch.case_text import CaseText
from mpunet.cli.batch.digests import compute_study_digest
from mpunet.cli.batch.directory import (
    REVIEW_PAGE,
    TABLE_FILE,
    OutputDirectory,
    is_batch_directory,
)
from mpunet.cli.batch.key_file import (
    KeyRow,
    create_key_row,
    create_skipped_rows,
    read_key_rows,
    write_key_rows,
)
from mpunet.cli.batch.migration import is_unedited_legacy_table
from mpunet.cli.batch.naming import CaseMatcher, get_output_stem, is_empty_directory
from mpunet.cli.batch.options import BatchOptions
from mpunet.cli.batch.patients import assign_patient_keys, compute_days_since_first_study
from mpunet.io.cohort import Cohort, CohortCase, discover_cases
from mpunet.io.ownership import compute_model_id
from mpunet.models.config import ModelConfig
from mpunet.models.registry import Model
from mpunet.reporting.batch_report import CaseRecord, list_volume_names
from mpunet.utils.errors import InputError

_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".log", ".out", ".err")
_UNMEASURED_CORRECTION = (
    "The labels were corrected, but the scans are not in this cohort: run the batch on their "
    "directory to update the row."
)


@dataclass(frozen=True, eq=False)
class PlannedCase:
    """A case with its identity in the output directory.

    Attributes:
        source: As discovered, or as the manifest has it.
        name: Its name in the outputs.
        patient: The pseudonymous patient key.
        days: The days since the patient's first study, if the dates are known.
        root: The cohort's directory, absolute.
    """

    source: CohortCase
    name: str
    patient: str
    days: int | None
    root: Path

    @cached_property
    def text(self) -> CaseText:
        return CaseText(self.source, self.name, self.root)

    def create_record(self) -> CaseRecord:
        """Return the record of this case before it has run."""
        stem = get_output_stem(self.source, self.name)
        return CaseRecord(self.name, "not run", patient=self.patient, days=self.days, stem=stem)

    def get_series(self) -> dict[str, str]:
        """Return the chosen scans' names in the outputs, by sequence key."""
        names = self.text.series_names
        return {key: names[choice.candidate.label] for key, choice in self.source.choices.items()}

    def describe_choices(self) -> str:
        """Return why each scan was chosen, where there was a choice."""
        reasons = (f"{k}: {c.reason}" for k, c in self.source.choices.items() if c.alternatives)
        return self.text.redact_message("; ".join(reasons))


def discover_cohort(options: BatchOptions, config: ModelConfig) -> Cohort:
    """Find the cases below `options.root`, apart from any batch's output directory.

    Raises:
        InputError: The root is no directory or has no case, or the output directory holds a case.
    """
    root, output_path = options.root, options.output_directory.resolve()
    if output_path == root or (output_path.is_relative_to(root) and _may_hold_scans(output_path)):
        raise InputError(
            f"{options.output_directory} contains studies or other files of the cohort: choose "
            "a new output directory."
        )
    earlier_outputs = (path.parent for path in root.glob(f"*/{TABLE_FILE}"))
    excluded = [output_path, *filter(is_batch_directory, earlier_outputs)]
    cohort = discover_cases(
        root, config, excluded=excluded, any_examination=options.any_examination
    )
    if not cohort.cases:
        raise InputError(
            f"{root} contains no study with a scan for the model '{config.title}' "
            f"({len(cohort.skipped)} files or studies were skipped): provide DICOM files, a BIDS "
            "data set, or a directory or 4D file for each study."
        )
    return cohort


def plan_cases(
    cohort: Cohort, directory: OutputDirectory, model: Model, options: BatchOptions, dry_run: bool
) -> list[PlannedCase]:
    """Name a cohort's cases, and bring the key and the records up to date. Needs the lock.

    Args:
        cohort: From `discover_cohort`.
        directory: The output directory.
        model: The batch's model.
        options: The batch's options.
        dry_run: Write the key alone.

    Returns:
        The cases, sorted by name.

    Raises:
        InputError: The directory holds another model's results, or a damaged record or key.
    """
    root, records = options.root, directory.read_records()
    if not options.overwrite:
        _check_same_model(records, model, directory.path)
    key_rows = read_key_rows(directory.path)
    matcher = CaseMatcher(directory, records, key_rows, root)
    sources = _mark_possible_dicom(cohort.cases, records)
    matches = matcher.match_records(sources)
    names = matcher.assign_names(sources, matches)
    # Where only the scans have gone, the result stands as it is.
    sources_by_name = {
        names[source.id]: source
        for source in sources
        if not (is_empty_directory(source) and source.id in matches)
        or not matches[source.id].has_result
    }
    own_records = {n: matches[s.id] for n, s in sources_by_name.items() if s.id in matches}
    patients = assign_patient_keys(sources_by_name, own_records, key_rows)
    rows = {row["case"]: row for row in key_rows if row.get("case")}
    obsolete_names = {
        name
        for name, row in rows.items()
        if row.get("root") == str(root)
        and name not in sources_by_name
        and not (name in records and records[name].has_result)
    }
    rows = {name: row for name, row in rows.items() if name not in obsolete_names}
    for name, source in sources_by_name.items():
        rows[name] = rows.get(name, {}) | create_key_row(name, patients[name], source, root)
    case_rows: list[KeyRow] = [rows[name] for name in sorted(rows)]
    write_key_rows(directory.path, [*case_rows, *create_skipped_rows(cohort.skipped, root)])
    days = compute_days_since_first_study(case_rows)
    cases = [
        PlannedCase(source, name, patients[name], days.get(name), root)
        for name, source in sorted(sources_by_name.items())
    ]
    if not dry_run:
        _migrate_records(directory, records, cases, own_records)
        for name in records.keys() & obsolete_names:
            directory.delete_record(name)
        _update_records(directory, cases, days)
    return cases


def _may_hold_scans(path: Path) -> bool:
    """Discovery skips the output directory, so a scan in it would be left out in silence."""
    files = (file for file in path.rglob("[!.]*") if file.is_file())
    # In this order, another shard's first outputs cannot pass for scans.
    has_other_files = any(file.suffix.lower() not in _TEXT_SUFFIXES for file in files)
    return has_other_files and not is_batch_directory(path)


def _check_same_model(records: Mapping[str, CaseRecord], model: Model, path: Path) -> None:
    config, model_id = model.config, compute_model_id(model)
    names = {*list_volume_names(config), config.undivided and config.undivided.name}
    for record in records.values():
        # Format 1 does not name its model.
        is_same = record.model_id == model_id if record.model_id else names >= {*record.volumes_ml}
        if record.has_result and not is_same:
            raise InputError(
                f"{path} holds results of another model: choose another output directory, or add "
                "--overwrite to move those results to its directory superseded."
            )


def _mark_possible_dicom(
    cases: Sequence[CohortCase], records: Mapping[str, CaseRecord]
) -> list[CohortCase]:
    """Among DICOM cases, a directory without a readable header may bear a patient's name too."""
    has_dicom = any(case.is_dicom for case in cases) or any(r.study for r in records.values())
    return [
        dataclasses.replace(case, is_dicom=True) if has_dicom and is_empty_directory(case) else case
        for case in cases
    ]


def _migrate_records(
    directory: OutputDirectory,
    records: Mapping[str, CaseRecord],
    cases: Sequence[PlannedCase],
    own_records: Mapping[str, CaseRecord],
) -> None:
    if not any(record.format_version == 1 for record in records.values()):
        return
    if is_unedited_legacy_table(directory.path / TABLE_FILE, records):
        directory.claim_shared_file(TABLE_FILE)
    directory.claim_shared_file(REVIEW_PAGE)
    for case in cases:
        record = own_records.get(case.name)
        if record and record.format_version == 1:
            message, study = (
                case.text.redact_message(record.message),
                compute_study_digest(case.source),
            )
            record = dataclasses.replace(record, message=message, study=study)
            directory.rename_case(record, case.name, case.create_record().stem)


def _update_records(
    directory: OutputDirectory, cases: Sequence[PlannedCase], days: Mapping[str, int]
) -> None:
    """A new visit can be a patient's first, and an absent case cannot be measured again."""
    patients = {case.name: case.patient for case in cases}
    for name, record in directory.read_records().items():
        updated = dataclasses.replace(
            record, patient=patients.get(name, record.patient), days=days.get(name, record.days)
        )
        if name not in patients and record.has_result:
            files = directory.inspect_files(record)
            if files.correction and files.foreign[files.correction] != record.correction:
                updated = dataclasses.replace(updated, failure=_UNMEASURED_CORRECTION, edited=True)
        # Format 1 must stay until its scans are found, as its name may have to change.
        if updated != record and record.format_version > 1:
            directory.write_record(updated)
