"""Parsing the acquisition attributes that DICOM headers and JSON sidecars share."""

import datetime
import functools
import re

_NO_AGENT_PATTERN = re.compile(
    r"n|no|non|none|nein|false|0|off|na|n/a|nativ|native|keine?s?|(no|non|without|ohne|sans)\W.*"
)
_UNSTATED_AGENT_PATTERN = re.compile(r"\W*|unknown|anonymi[sz]ed|anonymous|removed")
# DICOM's TM and DT, and ISO 8601. A date without a time of day does not match.
_TIMESTAMP_PATTERN = re.compile(
    r"(?:(\d{4}-?\d\d-?\d\d)[T ]?)?(\d\d):?(\d\d):?(\d\d?(?:\.\d+)?)?(?:Z|[+-][\d:]+)?"
)
_SECONDS_PER_DAY = 86400


def parse_contrast_agent(text: str) -> bool | None:
    """Return whether a value of ContrastBolusAgent names an agent; None if it is unstated."""
    text = text.strip().lower()
    if _UNSTATED_AGENT_PATTERN.fullmatch(text):
        return None
    return not _NO_AGENT_PATTERN.fullmatch(text)


@functools.lru_cache(1024)
def parse_date(text: str) -> datetime.date | None:
    """Return the date that `text` starts with, as YYYYMMDD or YYYY-MM-DD; None if it is invalid."""
    match = re.match(r"(\d{4})[-.]?(\d\d)[-.]?(\d\d)", text)
    try:
        return datetime.date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def parse_timestamp(text: str, default_date: str = "") -> float | None:
    """Convert a time to a number that orders the scans of one study.

    Args:
        text: A time of day, or a date and time.
        default_date: The date, if `text` has none.

    Returns:
        Seconds, or None if `text` is empty or malformed.
    """
    if not (match := _TIMESTAMP_PATTERN.fullmatch(text)):
        return None
    date_text, hours, minutes, seconds = match.groups()
    date = parse_date(date_text or default_date)
    day_seconds = 3600 * int(hours) + 60 * int(minutes) + float(seconds or 0)
    return day_seconds + (date.toordinal() * _SECONDS_PER_DAY if date else 0)
