"""Reading a batch's output directory, to train on its corrected labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpunet.cli.batch.case_text import CaseText
from mpunet.cli.batch.directory import LABEL_SUFFIXES, OutputDirectory, is_batch_directory
from mpunet.cli.batch.key_file import read_key_rows
from mpunet.cli.batch.naming import CaseMatcher
from mpunet.io.cohort import CohortCase
from mpunet.reporting.batch_report import CaseRecord

__all__ = ["CaseOutput", "find_case_outputs", "is_batch_directory"]


@dataclass(frozen=True)
class CaseOutput:
    """The labels of one case. Directories of 0.4.0 and before have only a name and a file.

    Attributes:
        name: The case's name, which identifies no DICOM patient.
        patient_key: Pseudonymous.
        label_path: The corrected file if there is one, else the batch's own.
        edited: Whether that file is not as the batch wrote it.
        selections: For `override_choices`: the scans that were used; "" for the other sequences.
        labels: The segments' names by value.
    """

    name: str
    patient_key: str
    label_path: Path
    edited: bool
    selections: Mapping[str, str]
    labels: Mapping[int, str]


def find_case_outputs(
    output_directory: Path, root: Path, cases: Sequence[CohortCase]
) -> dict[str, CaseOutput]:
    """Find a cohort's labels in a batch's output directory, without changing it.

    Args:
        output_directory: Of any release.
        root: The cohort's directory, which may have moved since the batch.
        cases: Those discovered in `root`.

    Returns:
        By `CohortCase.id`, the cases that have a label file.

    Raises:
        InputError: A record or the key is damaged.
    """
    directory, root = OutputDirectory(output_directory), root.resolve()
    key_rows = read_key_rows(output_directory)
    matcher = CaseMatcher(directory, directory.read_records(), key_rows, root)
    matches = matcher.match_records(cases)
    names, outputs = matcher.assign_names(cases, matches), {}
    for case in cases:
        record = matches.get(case.id)
        if not record or not record.has_result:
            continue
        files = directory.inspect_files(record)
        suffix = files.correction or next((s for s in LABEL_SUFFIXES if s in files.unedited), None)
        if suffix:
            outputs[case.id] = CaseOutput(
                names[case.id],
                record.patient,
                directory.get_output_path(record, suffix),
                files.correction is not None,
                _get_selections(record, case, root),
                {value: name for name, value in record.labels.items()},
            )
    return outputs


def _get_selections(record: CaseRecord, case: CohortCase, root: Path) -> dict[str, str]:
    labels = {name: label for label, name in CaseText(case, "", root).series_names.items()}
    unused_keys = [*case.choices, *case.rejected_choices] if record.series else []
    used_labels = {key: labels.get(name, name) for key, name in record.series.items()}
    return dict.fromkeys(unused_keys, "") | used_labels
