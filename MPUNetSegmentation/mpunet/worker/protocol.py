"""What Slicer and its worker process exchange: JSON messages, and volumes in a private directory.

A request is a file, whose id is then written as a line to the worker's standard input: a whole
request could fill the pipe and block Slicer. Events are lines appended to a file, which Slicer can
poll without blocking on every platform.
"""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from mpunet.analysis.labelled_case import LabelOrigin
from mpunet.imaging.study import DicomStudyId
from mpunet.imaging.volume import Volume
from mpunet.io.output_formats import MissingSeriesError
from mpunet.io.ownership import OutputExistsError
from mpunet.models.config import Label
from mpunet.utils.errors import InputError, OverridableInputError
from mpunet.utils.serialization import parse_record
from mpunet.worker.metadata import ResultMetadata

EVENTS_FILE = "events.jsonl"
LABELS_VOLUME = "result-labels"
UNCERTAINTY_VOLUME = "result-uncertainty"
EXTRA_SEGMENT_VOLUME = "extra-segment-{index}"
CHUNK_BYTES = 20_000_000

# Besides "invalid", each kind has a keyword that lifts the error.
InputErrorKind = Literal["invalid", "overridable", "output exists", "missing series"]
INPUT_ERROR_TYPES: dict[InputErrorKind, type[InputError]] = {
    "overridable": OverridableInputError,
    "output exists": OutputExistsError,
    "missing series": MissingSeriesError,
    "invalid": InputError,
}

NestedMatrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ScanInfo:
    """A scan without its volume, which is written under its sequence key.

    Attributes:
        source: Names the scan in messages.
        files: The files that Slicer loaded it from, if they are known.
    """

    source: str
    files: tuple[str, ...] = ()
    dicom_study_id: DicomStudyId | None = None


@dataclass(frozen=True)
class SegmentRequest:
    """Load a model and segment a study. Without `scans`, it gets no ResultEvent.

    Attributes:
        model: A model's name or path.
        device: "auto", "cpu" or "cuda".
    """

    model: str
    device: str
    scans: dict[str, ScanInfo] = field(default_factory=dict)
    any_examination: bool = False
    override_checks: bool = False


@dataclass(frozen=True)
class AlignRequest:
    """Check and align the study of existing labels, which are written as LABELS_VOLUME."""

    metadata: ResultMetadata
    scans: dict[str, ScanInfo]
    any_examination: bool = False
    override_checks: bool = False


@dataclass(frozen=True, kw_only=True)
class OutputRequest:
    """Write a report or an export of LABELS_VOLUME. The scans are aligned with it already.

    Attributes:
        is_report: Write the report; else export the labels.
        path: Its suffix selects the format.
        extra_segments: Their masks are written as EXTRA_SEGMENT_VOLUME.
        world_to_scan: Undoes the reference volume's linear parent transforms, in LPS.
    """

    is_report: bool
    path: str
    metadata: ResultMetadata
    scans: dict[str, ScanInfo]
    origin: LabelOrigin
    world_to_scan: NestedMatrix
    psa: float | None = None
    extra_segments: tuple[Label, ...] = ()
    margin_mm: float = 0.0
    with_images: bool = False
    name_patient: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class StartedEvent:
    pid: int


@dataclass(frozen=True)
class ModelLoadedEvent:
    device: str


@dataclass(frozen=True)
class ProgressEvent:
    request_id: int
    stage: str
    progress: float  # from 0 to 1


@dataclass(frozen=True)
class ResultEvent:
    """For a SegmentRequest, LABELS_VOLUME and UNCERTAINTY_VOLUME have been written.

    Attributes:
        transforms: By sequence key, from its own LPS space to the reference's.
    """

    request_id: int
    metadata: ResultMetadata
    transforms: dict[str, NestedMatrix]


@dataclass(frozen=True)
class OutputEvent:
    request_id: int
    paths: tuple[str, ...]  # the files that were written
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class InputErrorEvent:
    request_id: int
    message: str
    kind: InputErrorKind = "invalid"


@dataclass(frozen=True)
class FailureEvent:
    request_id: int
    message: str
    traceback: str


Request = SegmentRequest | AlignRequest | OutputRequest
RequestEvent = ProgressEvent | ResultEvent | OutputEvent | InputErrorEvent | FailureEvent
Event = StartedEvent | ModelLoadedEvent | RequestEvent

_MESSAGE_TYPES = {type_.__name__: type_ for type_ in get_args(Request | Event)}


def encode_message(message: Request | Event) -> bytes:
    """Return `message` as one line of ASCII JSON, with its line feed."""
    document = {"type": type(message).__name__, "fields": dataclasses.asdict(message)}
    return json.dumps(document).encode() + b"\n"


def decode_event(line: bytes) -> Event:
    """Return the event that `encode_message` wrote as `line`."""
    return cast(Event, _decode_message(line))


def write_request(directory: Path, request_id: int, request: Request) -> None:
    """Write `request` into the exchange directory, for `pop_request`."""
    _get_request_path(directory, request_id).write_bytes(encode_message(request))


def pop_request(directory: Path, request_id: int) -> Request:
    """Read the request that `write_request` wrote, and delete its file."""
    path = _get_request_path(directory, request_id)
    line = path.read_bytes()
    path.unlink()
    return cast(Request, _decode_message(line))


def write_volume(directory: Path, name: str, volume: Volume) -> None:
    """Write a volume for the other process, without pausing.

    Args:
        directory: The exchange directory.
        name: A sequence key, or a name with a hyphen such as LABELS_VOLUME.
        volume: Of any numeric type.
    """
    for _ in write_volume_chunks(directory, name, volume):
        pass


def write_volume_chunks(directory: Path, name: str, volume: Volume) -> Iterator[None]:
    """Write a volume in chunks, so that a large scan does not block Slicer's event loop.

    Args:
        directory: The exchange directory.
        name: A sequence key, or a name with a hyphen such as LABELS_VOLUME.
        volume: Of any numeric type.

    Yields:
        After each chunk of about CHUNK_BYTES, with the file closed.
    """
    path, array = directory / f"{name}.npy", np.ascontiguousarray(volume.array)
    with path.open("wb") as file:
        np.save(file, volume.index_to_lps)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    for chunk in np.array_split(array, 1 + array.nbytes // CHUNK_BYTES):
        with path.open("ab") as file:
            chunk.tofile(file)
        yield


def pop_volume(directory: Path, name: str) -> Volume:
    """Read a volume and delete its file, so that scans are on disk only briefly.

    Args:
        directory: The exchange directory.
        name: The name under which it was written.

    Returns:
        The volume.
    """
    path = directory / f"{name}.npy"
    with path.open("rb") as file:
        index_to_lps, array = np.load(file), np.load(file)
    path.unlink()
    return Volume(array, index_to_lps)


def _get_request_path(directory: Path, request_id: int) -> Path:
    return directory / f"request-{request_id}.json"


def _decode_message(line: bytes) -> Any:
    document = json.loads(line)
    return parse_record(_MESSAGE_TYPES[document["type"]], document["fields"], document["type"])
