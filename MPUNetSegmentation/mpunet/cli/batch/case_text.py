"""The text by which a batch's outputs describe a case's scans and errors."""

import dataclasses
import os
from collections import Counter
from functools import cached_property
from pathlib import Path

from mpunet.imaging.study import Scan
from mpunet.io.cohort import CohortCase
from mpunet.reporting.redaction import mask_words, redact_series_description

_MAX_PATH_LENGTH = 1000


def has_dicom_patient(case: CohortCase) -> bool:
    """Return whether the case's paths and descriptions may spell a DICOM patient's name."""
    return case.is_dicom or bool(case.patient_names)


class CaseText:
    """Describes a case without its location and, for DICOM, without anything that identifies.

    Args:
        case: As discovered.
        name: Its name in the outputs.
        root: The cohort's directory, absolute.
    """

    def __init__(self, case: CohortCase, name: str, root: Path) -> None:
        self._case, self._name, self._root = case, name, root

    @cached_property
    def series_names(self) -> dict[str, str]:
        """The candidates' names in the outputs, by `Candidate.label`; unique in the case."""
        names, counts = {}, Counter[str]()
        # A manifest can name a file that discovery did not find.
        chosen = [choice.candidate for choice in self._case.choices.values()]
        for candidate in {c.label: c for c in [*self._case.candidates, *chosen]}.values():
            name = self._redact_description(candidate.label)
            counts[name] += 1
            names[candidate.label] = name if counts[name] == 1 else f"{name} #{counts[name]}"
        return names

    def redact_scan(self, key: str, scan: Scan) -> Scan:
        """Return `scan` with a source and a description that messages and reports may quote."""
        series_name = self.series_names[self._case.choices[key].candidate.label]
        acquisition = scan.acquisition and dataclasses.replace(
            scan.acquisition, description=self._redact_description(scan.acquisition.description)
        )
        return dataclasses.replace(
            scan,
            source=f"Series {series_name}" if scan.dicom_study_id else series_name,
            acquisition=acquisition,
            choice_reason=self.redact_message(scan.choice_reason),
        )

    def redact_message(self, message: str) -> str:
        """Return a message that may quote the case's paths and descriptions, without them."""
        first_part, *parts = message.split(str(self._root))
        message = "".join([first_part, *map(self._redact_path, parts)])
        if not message or not has_dicom_patient(self._case):
            return message
        for label in sorted(self.series_names, key=len, reverse=True):
            message = message.replace(label, self.series_names[label])
        # The case's own name is neutral, and masking could garble it.
        texts = self._identifying_texts
        return self._name.join(mask_words(part, texts) for part in message.split(self._name))

    def _redact_path(self, text: str) -> str:
        """Replace the path that `text` continues, after the root. Only the disk knows its end."""
        ends = range(min(len(text), _MAX_PATH_LENGTH), 0, -1)
        end = next((n for n in ends if _is_path(f"{self._root}{text[:n]}")), 0)
        path, case_path = Path(f"{self._root}{text[:end]}"), self._case.path
        if case_path and path.is_relative_to(case_path):
            names = [self._name, *map(self._redact_description, path.relative_to(case_path).parts)]
        else:
            names = list(map(self._redact_description, path.parts[len(self._root.parts) :]))
        return ("/".join(names) or "ROOT") + text[end:]

    @cached_property
    def _identifying_texts(self) -> set[str]:
        case = self._case
        paths = {file for candidate in case.candidates for file in candidate.files}
        return {
            case.patient_id,
            *case.patient_names,
            *(candidate.label for candidate in case.candidates),
            *(str(path).removeprefix(str(self._root)) for path in [*paths, case.path or ""]),
        }

    def _redact_description(self, text: str) -> str:
        if not has_dicom_patient(self._case):
            return text
        return redact_series_description(text, self._case.patient_names)


def _is_path(text: str) -> bool:
    # Windows ignores a trailing dot or space, which here belongs to the sentence.
    return not text.endswith((".", " ", os.sep)) and os.path.lexists(text)
