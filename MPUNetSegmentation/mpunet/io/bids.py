"""BIDS: entities in file names, JSON sidecars, and the dates of sessions."""

import csv
import datetime
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpunet.imaging.study import Acquisition
from mpunet.io.attributes import parse_contrast_agent, parse_date, parse_timestamp
from mpunet.io.formats import get_image_stem

_DATASET_DESCRIPTION = "dataset_description.json"
_NON_RAW_DIRECTORIES = {"code", "derivatives", "sourcedata", "stimuli", "phenotype", "docs", "logs"}
_ENTITY_PATTERN = re.compile(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)(?=_|$)")
_MAX_METADATA_BYTES = 1 << 24


@dataclass(frozen=True)
class Sidecar:
    """The metadata of an image file.

    Attributes:
        paths: The JSON files, the most general first.
        acquisition: None if there are none.
        timestamp: The acquisition time in seconds.
        date: The acquisition date.
    """

    paths: tuple[Path, ...] = ()
    acquisition: Acquisition | None = None
    timestamp: float | None = None
    date: datetime.date | None = None


def parse_entities(name: str) -> dict[str, str]:
    """Return the key-value pairs of a name without its extension, such as {"sub": "01"}."""
    return dict(_ENTITY_PATTERN.findall(name))


def select_raw_entries(is_directory: Mapping[str, bool]) -> Collection[str]:
    """Leave out a data set's code, derivatives and the like.

    Args:
        is_directory: For each name in a directory, whether it is a directory itself.

    Returns:
        All names, unless some are subjects' directories.
    """
    subjects = [name for name, flag in is_directory.items() if flag and name.startswith("sub-")]
    if not subjects:
        return is_directory.keys()
    if _DATASET_DESCRIPTION in is_directory:
        return subjects
    return is_directory.keys() - _NON_RAW_DIRECTORIES


def read_sidecar(image_path: Path) -> Sidecar:
    """Read the JSON file beside an image, and in a BIDS data set those that it inherits.

    Args:
        image_path: A NIfTI, NRRD or MetaImage file.

    Returns:
        The metadata. A malformed file or value counts as absent.
    """
    documents = {path: _read_json(path) for path in _find_sidecar_paths(image_path)}
    fields = {key: value for document in documents.values() for key, value in document.items()}
    if not fields:
        return Sidecar()

    def get_text(*keys: str) -> str:
        return next((fields[k] for k in keys if fields.get(k) and isinstance(fields[k], str)), "")

    def get_number(key: str, scale: int = 1) -> float | None:
        try:
            value = float(fields[key])
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return value * scale if 0 < value < math.inf else None

    def get_terms(key: str) -> tuple[str, ...]:
        value = fields.get(key)
        terms = value if isinstance(value, list) else re.findall(r"[^\\_ ]+", get_text(key))
        return tuple(str(term).upper() for term in terms)

    series_number = get_number("SeriesNumber")
    acquisition = Acquisition(
        modality=get_text("Modality").upper() or None,
        body_part=get_text("BodyPart", "BodyPartExamined").upper() or None,
        has_contrast_agent=parse_contrast_agent(
            get_text("ContrastBolusIngredient", "ContrastBolusAgent")
        ),
        echo_time_ms=get_number("EchoTime", 1000),
        inversion_time_ms=get_number("InversionTime", 1000),
        repetition_time_ms=get_number("RepetitionTime", 1000),
        scanning_sequence=get_terms("ScanningSequence"),
        image_type=get_terms("ImageType"),
        description=get_text("SeriesDescription", "ProtocolName"),
        series_number=int(series_number) if series_number else None,
    )
    timestamp = parse_timestamp(get_text("AcquisitionDateTime", "AcquisitionTime"))
    date = parse_date(get_text("AcquisitionDateTime", "AcquisitionDate", "StudyDate"))
    return Sidecar(tuple(documents), acquisition, timestamp, date)


def read_session_date(directory: Path) -> datetime.date | None:
    """Read `acq_time` from a session's row of sessions.tsv, else from its scans.tsv.

    Args:
        directory: A session's directory, or that of a subject without sessions.

    Returns:
        The earliest date, if there is one.
    """
    rows = [
        row
        for path in directory.parent.glob("sub-*_sessions.tsv")
        for row in _read_table(path)
        if row.get("session_id") == directory.name
    ]
    rows += [row for path in directory.glob("sub-*_scans.tsv") for row in _read_table(path)]
    return min(filter(None, (parse_date(row.get("acq_time") or "") for row in rows)), default=None)


def _find_sidecar_paths(image_path: Path) -> Iterator[Path]:
    stem = str(get_image_stem(image_path))
    *pairs, suffix = stem.split("_")
    parents = image_path.parents
    names = [parent.name for parent in parents]
    own_path = image_path.with_name(f"{stem}.json")
    if stem.startswith("sub-") and pairs and pairs[0] in names:
        # Listing the data set's root for each image would take quadratic time.
        general_pairs = [pair for pair in pairs if not pair.startswith("sub-")]
        root_index = names.index(pairs[0]) + 1
        for prefixes in ([], *([pair] for pair in general_pairs), general_pairs):
            if (path := parents[root_index] / f"{'_'.join([*prefixes, suffix])}.json").is_file():
                yield path
        for directory in reversed(parents[:root_index]):
            for path in sorted(directory.glob("*.json"), key=lambda p: len(p.name)):
                *json_pairs, json_suffix = path.stem.split("_")
                if path != own_path and json_suffix == suffix and set(json_pairs) <= set(pairs):
                    yield path
    if own_path.is_file():
        yield own_path


def _read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(_read_metadata_text(path))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _read_table(path: Path) -> list[dict[str, str]]:
    try:
        return list(csv.DictReader(_read_metadata_text(path).splitlines(), delimiter="\t"))
    except csv.Error:
        return []


def _read_metadata_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, _MAX_METADATA_BYTES))
    except OSError:
        return ""
    return content.decode(json.detect_encoding(content), errors="replace")
