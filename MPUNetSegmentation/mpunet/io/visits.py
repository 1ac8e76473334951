"""Telling the visits of image files apart by their paths, as they have no study identifiers."""

import re
from collections.abc import Iterable
from pathlib import Path

from mpunet.imaging.sequence_names import is_label_name
from mpunet.io.bids import parse_entities
from mpunet.io.formats import get_image_stem

Visit = tuple[str, ...]

_VISIT_DIRECTORY_PATTERN = re.compile(
    r"(sub|ses)-.+"
    r"|(ses|session|visit|time_?point|tp|week|month|day|exam|study)[-_ ]?\d+(-\d+)?"
    r"|baseline|(follow[-_ ]?up|fu)[-_ ]?\d*|(pre|post|intra)[-_ ]?op(erative)?"
    r"|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d",
    re.IGNORECASE,
)


def get_visit(relative_path: Path) -> Visit:
    """Find the parts of a path that name a subject or a visit.

    Args:
        relative_path: An image file, relative to a study's or a patient's directory.

    Returns:
        Such as ("sub-01", "ses-2") or ("baseline",); empty if there are none.
    """
    entities = parse_entities(str(get_image_stem(relative_path)))
    names = [name for name in relative_path.parts[:-1] if _VISIT_DIRECTORY_PATTERN.fullmatch(name)]
    names += [f"{entity}-{entities[entity]}" for entity in ("sub", "ses") if entity in entities]
    return tuple(sorted(dict.fromkeys(names), key=lambda name: not name.startswith("sub-")))


def group_by_visit(paths: Iterable[Path], directory: Path) -> dict[Visit, list[Path]]:
    """Group image files by visit.

    Args:
        paths: Files below `directory`.
        directory: A study's or a patient's directory.

    Returns:
        The files by visit. They are one group unless the scans differ in subject or in session.
    """
    visits = {path: get_visit(path.relative_to(directory)) for path in paths}
    scan_visits = {visit for path, visit in visits.items() if not is_label_name(path.name)}
    subjects = {name for visit in scan_visits for name in visit if name.startswith("sub-")}
    sessions = {frozenset(visit) - subjects for visit in scan_visits}
    if visits and len(subjects) < 2 and len(sessions) < 2:
        return {max(sorted(scan_visits), key=len, default=()): list(visits)}
    groups: dict[Visit, list[Path]] = {}
    for path, visit in visits.items():
        groups.setdefault(visit, []).append(path)
    return groups
