"""A case's warnings without the paths and series descriptions that may name the patient."""

import re
from collections.abc import Iterable, Mapping

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.utils.errors import WarningRecord

# These quote files besides the scans that were used.
_MESSAGES_BY_CODE = {
    "doubtful_choice": "Several scans may be {title}: check that the right one was chosen.",
    "unreadable_scan": "{title} was left out, as it cannot be read.",
    "dropped_sequence": "{title} was left out, as it failed an input check.",
}


def anonymise_warnings(
    case: LabelledCase, warnings: Iterable[WarningRecord]
) -> list[WarningRecord]:
    """Name each scan by its sequence's title.

    Args:
        case: The case that `warnings` are about.
        warnings: Their messages may quote a `Scan.source`.

    Returns:
        Records with the same codes, and without values.
    """
    titles = {sequence.key: sequence.title for sequence in case.model.config.task.sequences}
    scans = {**case.dropped_scans, **case.study}
    replacements = {scan.source: f"The {titles[key]} scan" for key, scan in scans.items()}
    records = []
    for warning in warnings:
        key = str(warning.values.get("sequence"))
        is_replaceable = warning.code == "dropped_sequence" and key in case.dropped_scans
        if warning.code in _MESSAGES_BY_CODE and key in titles and not is_replaceable:
            message = _MESSAGES_BY_CODE[warning.code].format(title=titles[key])
        else:
            message = _replace_sources(warning.message, replacements)
        records.append(WarningRecord(warning.code, message))
    return records


def _replace_sources(message: str, replacements: Mapping[str, str]) -> str:
    """Replace each scan's source in `message`, in one pass and the longest first."""
    sources = sorted(filter(None, replacements), key=len, reverse=True)
    if not sources:
        return message
    pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, sources))})(?!\w)"

    def replace(match: re.Match[str]) -> str:
        text = replacements[match[0]]
        starts_sentence = not match.start() or message[: match.start()].endswith(". ")
        return text if starts_sentence else text[0].lower() + text[1:]

    return re.sub(pattern, replace, message)
