"""One case of a cohort: its scans, the choice among them, and reading those chosen."""

import dataclasses
import datetime
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mpunet.imaging.study import Scan
from mpunet.io.candidates import Candidate, ImageFile
from mpunet.io.discovery import (
    Requirements,
    choose_sequences,
    format_ambiguous_choice_error,
    format_missing_sequence_error,
    get_sequence_keys,
    read_choices,
    resolve_path,
)
from mpunet.io.selection import Choice, choose_candidate
from mpunet.models.config import ModelConfig
from mpunet.models.sequences import check_sequences
from mpunet.utils.errors import InputError, WarningRecord

_SPECIFIED_REASON = "specified by the user"


@dataclass(frozen=True)
class CohortCase:
    """One DICOM study, BIDS session, case directory or 4D file. Its texts may identify a patient.

    Attributes:
        id: Unique in the cohort, and independent of where the cohort lies.
        name: That of its directory or file, with the visit; None for a DICOM study without one.
        path: Its own directory or 4D file, if it has one.
        source: Names it in messages.
        patient_id: The same for all visits of a patient.
        candidates: All of its series and image files.
        is_dicom: Some of them are DICOM.
        study_uid: The StudyInstanceUID.
        patient_names: The components of PatientName.
        date: The date of the study.
        bids_entities: "sub" and perhaps "ses", if it is in a BIDS subject's directory.
        segmentation_files: Its DICOM Segmentations and RT Structure Sets.
        choices: The scan for each sequence, in the model's order. None of them has an `error`.
        rejected_choices: Those that could not be made: the scans are invalid, or ambiguous.
        error: Why it cannot be segmented with `choices`.
        warnings: An "unreadable_scan" or "doubtful_choice" for each sequence concerned.
    """

    id: str
    name: str | None
    path: Path | None
    source: str
    patient_id: str
    candidates: tuple[Candidate, ...] = ()
    is_dicom: bool = False
    study_uid: str | None = None
    patient_names: frozenset[str] = frozenset()
    date: datetime.date | None = None
    bids_entities: Mapping[str, str] = field(default_factory=dict)
    segmentation_files: tuple[Path, ...] = ()
    choices: Mapping[str, Choice] = field(default_factory=dict)
    rejected_choices: Mapping[str, Choice] = field(default_factory=dict)
    error: str | None = None
    warnings: tuple[WarningRecord, ...] = ()

    @property
    def has_scans(self) -> bool:
        """Some candidate seems to be one of the model's sequences."""
        return any(candidate.key for candidate in self.candidates)

    @property
    def files(self) -> list[Path]:
        """Those of the chosen scans, with their sidecars."""
        paths: list[Path] = []
        for choice in self.choices.values():
            image = choice.candidate.image
            paths += [*image.files, *(image.sidecar.paths if isinstance(image, ImageFile) else ())]
        return list(dict.fromkeys(paths))


def choose_case_scans(case: CohortCase, config: Requirements) -> CohortCase:
    """Return `case` with a choice among its candidates for each sequence, and its faults."""
    choices = choose_sequences(case.candidates, get_sequence_keys(config), config)
    return _apply_choices(case, choices, config)


def override_choices(
    case: CohortCase, selections: Mapping[str, str], config: Requirements
) -> CohortCase:
    """Replace choices with the user's.

    Args:
        case: From `discover_cases`.
        selections: By sequence key, a candidate's label, series number, SeriesInstanceUID, name or
            file name, in any letter case; or a path, absolute or relative to the case. An empty
            text leaves the sequence out. Other sequences keep their choices.
        config: As for `discover_cases`.

    Returns:
        The case, with its error and warnings for the new choices.

    Raises:
        InputError: A key is unknown, or a text denotes no scan or several.
    """
    keys = get_sequence_keys(config)
    choices = {**case.choices, **case.rejected_choices}
    for key, text in selections.items():
        if key not in keys:
            raise InputError(f"There is no sequence '{key}': provide {', '.join(keys)}.")
        previous = choices.pop(key, None)
        if not text.strip():
            # A manifest shows a rejected choice as a blank too, which must not resolve it.
            choices |= {key: previous} if previous and key in case.rejected_choices else {}
            continue
        candidate = _find_candidate(case, text.strip(), key, config)
        if previous and previous.candidate is candidate and key in case.choices:
            choices[key] = previous
        else:
            others = tuple(c for c in case.candidates if c.key == key and c is not candidate)
            choices[key] = Choice(candidate, _SPECIFIED_REASON, others)
    if not case.candidates and not choices:
        return case
    return _apply_choices(case, {key: choices[key] for key in keys if key in choices}, config)


def read_case(
    case: CohortCase, config: Requirements
) -> tuple[dict[str, Scan], list[WarningRecord]]:
    """Read a case's chosen scans.

    Args:
        case: From `discover_cases` or `override_choices`.
        config: As for `discover_cases`.

    Returns:
        The scans by sequence key, and the case's warnings. A scan that proves damaged is left out,
        with a warning, if the model accepts the others and the user did not specify it.

    Raises:
        InputError: The case has an `error`, or a scan that cannot be left out is damaged.
    """
    if case.error:
        raise InputError(case.error)
    scans, errors = read_choices(case.choices)
    warnings = list(case.warnings)
    for key, error in errors.items():
        is_optional = isinstance(config, ModelConfig) and not _get_sequence_error(scans, config)
        if not is_optional or case.choices[key].reason == _SPECIFIED_REASON:
            raise error
        warnings.append(_create_unreadable_scan_warning(key, str(error)))
    return scans, warnings


def _apply_choices(
    case: CohortCase, choices: Mapping[str, Choice], config: Requirements
) -> CohortCase:
    is_mixed = _may_mix_studies(choices.values())
    rejected = {
        key: choice
        for key, choice in choices.items()
        if choice.candidate.error or choice.is_tied or (choice.is_doubtful and is_mixed)
    }
    accepted = {key: choice for key, choice in choices.items() if key not in rejected}
    sequence_error = _get_sequence_error(accepted, config)
    errors, warnings = [], []
    for key, choice in choices.items():
        if scan_error := choice.candidate.error:
            warnings.append(_create_unreadable_scan_warning(key, scan_error))
            errors += [scan_error] if sequence_error or choice.reason == _SPECIFIED_REASON else []
        elif key in rejected:
            errors.append(format_ambiguous_choice_error(case.source, key, choice))
        elif choice.is_doubtful:
            message = (
                f"Several scans may be {key}; {choice.candidate.label} was chosen "
                f"({choice.reason}): check that it is the right one."
            )
            warnings.append(WarningRecord("doubtful_choice", message, {"sequence": key}))
    if sequence_error:
        errors.append(format_missing_sequence_error(case.source, case.candidates, sequence_error))
    return dataclasses.replace(
        case,
        choices=accepted,
        rejected_choices=rejected,
        error=errors[0] if errors else None,
        warnings=tuple(warnings),
    )


def _may_mix_studies(choices: Iterable[Choice]) -> bool:
    """A second file for one sequence is a repeat; for several, or elsewhere, another study."""
    groups = [
        [candidate.image for candidate in (choice.candidate, *choice.alternatives)]
        for choice in choices
        if choice.is_doubtful
    ]
    directories = [{i.path.parent for i in images if isinstance(i, ImageFile)} for images in groups]
    return sum(map(len, directories)) > 1


def _get_sequence_error(keys: Collection[str], config: Requirements) -> InputError | None:
    if not isinstance(config, ModelConfig):
        return None if keys else InputError(f"None of them is {' or '.join(config)}: add the scan.")
    try:
        check_sequences(keys, config)
    except InputError as error:
        return error
    return None


def _create_unreadable_scan_warning(key: str, cause: str) -> WarningRecord:
    return WarningRecord("unreadable_scan", f"{key} was left out, as {cause}", {"sequence": key})


def _find_candidate(case: CohortCase, text: str, key: str, config: Requirements) -> Candidate:
    normalized = _normalize_text(text)
    matches = [c for c in case.candidates if _normalize_text(c.label) == normalized] or [
        candidate
        for candidate in case.candidates
        if normalized in map(_normalize_text, _list_aliases(candidate))
    ]
    if matches:
        # The stacks of one series share their number, and the rules know which is meant.
        images = [candidate.image for candidate in matches]
        sources = {i.path if isinstance(i, ImageFile) else i.attributes.series_uid for i in images}
        choice = choose_candidate(matches, key)
        if len(sources) == 1 and not choice.is_doubtful:
            return choice.candidate
    elif (path := (case.path or Path()) / text).exists():
        return resolve_path(path, key, config).candidate
    labels = ", ".join(f"'{candidate.label}'" for candidate in matches or case.candidates)
    raise InputError(
        f"{key}='{text}' denotes {'several scans' if matches else 'no scan'} of {case.source}: "
        f"specify one of {labels}."
    )


def _list_aliases(candidate: Candidate) -> list[str]:
    image, number = candidate.image, candidate.acquisition.series_number
    own_name = image.path.name if isinstance(image, ImageFile) else image.attributes.series_uid
    # A spreadsheet may write a number as a float.
    return [candidate.name, own_name, *([] if number is None else [f"{number}", f"{number}.0"])]


def _normalize_text(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("\\", "/").split())
