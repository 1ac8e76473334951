"""The attributes by which DICOM frames are grouped, sorted and recognised."""

import functools
import math
import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.uid import UID

from mpunet.imaging.study import Acquisition
from mpunet.io.attributes import parse_contrast_agent, parse_timestamp
from mpunet.io.dicom.elements import TRANSFER_SYNTAX_TAG, Elements, read_elements

# These are mostly constant within a series, so each distinct combination is decoded once.
_SHARED_KEYWORDS = (
    *("SpecificCharacterSet", "PatientID", "PatientName", "StudyInstanceUID", "StudyDate"),
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDate", "SeriesTime", "SeriesDescription"),
    *("ProtocolName", "Modality", "BodyPartExamined", "SOPClassUID", "MediaStorageSOPClassUID"),
    *("ImageType", "FrameType", "ComplexImageComponent", "DiffusionBValue", "EchoNumbers"),
    *("ContrastBolusAgent", "ContrastBolusAgentAdministered"),
    *("EchoTime", "EffectiveEchoTime", "InversionTime", "InversionTimes", "RepetitionTime"),
    *("ScanningSequence", "EchoPulseSequence", "EchoPlanarPulseSequence"),
    *("Rows", "Columns", "SamplesPerPixel", "PixelSpacing"),
)
_FRAME_KEYWORDS = (
    *("SOPInstanceUID", "ImagePositionPatient", "ImageOrientationPatient"),
    *("AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime", "AcquisitionNumber"),
    *("TemporalPositionIdentifier", "TemporalPositionIndex"),
)
_FUNCTIONAL_GROUP_KEYWORDS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("FrameContentSequence", "MRImageFrameTypeSequence", "MREchoSequence", "MRModifierSequence"),
    *("MRTimingAndRelatedParametersSequence", "MRDiffusionSequence", "ContrastBolusUsageSequence"),
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)
_TAGS = keyword_dict
_SHARED_GROUPS_TAG = _TAGS["SharedFunctionalGroupsSequence"]
_PER_FRAME_GROUPS_TAG = _TAGS["PerFrameFunctionalGroupsSequence"]

# GE marks phase images in a private element only.
_GE_CREATOR_TAG, _GE_COMPONENT_TAG = 0x00430010, 0x0043102F
_GE_CREATOR = b"GEMS_PARM_01"
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}

_SHARED_TAGS = (*map(_TAGS.__getitem__, _SHARED_KEYWORDS), _GE_CREATOR_TAG, _GE_COMPONENT_TAG)
_VALUE_TAGS = frozenset(
    [*_SHARED_TAGS, *map(_TAGS.__getitem__, _FRAME_KEYWORDS), TRANSFER_SYNTAX_TAG]
)
_SEQUENCE_TAGS = frozenset(
    [*map(_TAGS.__getitem__, _FUNCTIONAL_GROUP_KEYWORDS), _SHARED_GROUPS_TAG, _PER_FRAME_GROUPS_TAG]
)
_STRUCT_FORMAT_BY_VR = {"US": "H", "UL": "L", "FD": "d"}
_SCANNING_SEQUENCE_BY_ECHO_TYPE = {"SPIN": ("SE",), "GRADIENT": ("GR",), "BOTH": ("SE", "GR")}
_TEXT_DELIMITERS = set(b"^=\\")
_CACHE_SIZE = 1 << 14


@dataclass(frozen=True, slots=True)
class SharedAttributes:
    """What frames of one volume have in common. Empty, zero or None means unstated."""

    patient_id: str
    patient_name: str
    study_uid: str
    study_date: str
    series_uid: str
    series_timestamp: float | None
    is_image: bool
    acquisition: Acquisition
    echo_number: float | None
    b_value: float | None
    shape: tuple[int, int]  # rows, columns
    sample_count: int
    pixel_spacing_mm: tuple[float, ...]  # between rows, between columns


class FrameHeader(NamedTuple):
    """One slice.

    Attributes:
        shared: One object for many frames.
        values: A row of numbers, indexed by the constants below; NaN means unstated.
    """

    shared: SharedAttributes
    values: tuple[float, ...]


POSITION, ORIENTATION = slice(0, 3), slice(3, 9)
INSTANCE_HASH, FRAME_INDEX, TIMESTAMP, TEMPORAL_POSITION, ACQUISITION_NUMBER = range(9, 14)
FRAME_VALUE_COUNT = 14


class FileHeader(NamedTuple):
    frames: list[FrameHeader]  # at least one, also for an object that is not an image
    is_damaged: bool


def read_file_header(path: str) -> FileHeader | None:
    """Read the attributes of each frame in a file, without its pixel data.

    Args:
        path: Any file.

    Returns:
        The header, as far as it is intact; None if the file is not DICOM.

    Raises:
        OSError: The file cannot be read.
    """
    file = read_elements(path, _VALUE_TAGS, _SEQUENCE_TAGS)
    if file is None:
        return None
    elements = file.elements
    if per_frame_groups := elements.get(_PER_FRAME_GROUPS_TAG):
        for groups in elements.get(_SHARED_GROUPS_TAG, ()):
            elements = _merge_functional_groups(elements, groups)
        frames = [
            _parse_frame(_merge_functional_groups(elements, groups), index, file.byte_order)
            for index, groups in enumerate(per_frame_groups)
        ]
    else:
        frames = [_parse_frame(elements, math.nan, file.byte_order)]
    is_incomplete = frames[0].shared.is_image and not file.has_pixel_data
    return FileHeader(frames, file.is_damaged or is_incomplete)


def _merge_functional_groups(elements: Elements, groups: Elements) -> Elements:
    merged = dict(elements)
    for items in groups.values():
        if isinstance(items, list) and items:
            merged |= items[0]
    return merged


def _parse_frame(elements: Elements, frame_index: float, byte_order: str) -> FrameHeader:
    shared = _parse_shared_attributes(tuple(map(elements.get, _SHARED_TAGS)), byte_order)
    date_time = _get_text(elements, "AcquisitionDateTime") or _get_text(elements, "AcquisitionTime")
    date = _get_text(elements, "AcquisitionDate") or shared.study_date
    timestamp = parse_timestamp(date_time, date)
    temporal_position = _get_number(elements, "TemporalPositionIndex", byte_order) or _get_number(
        elements, "TemporalPositionIdentifier"
    )
    values = (
        *_get_vector(elements, "ImagePositionPatient", 3),
        *_get_vector(elements, "ImageOrientationPatient", 6),
        zlib.crc32(elements.get(_TAGS["SOPInstanceUID"], b"")),
        frame_index,
        math.nan if timestamp is None else timestamp,
        temporal_position or 0,
        _get_number(elements, "AcquisitionNumber") or 0,
    )
    return FrameHeader(shared, values)


@functools.lru_cache(_CACHE_SIZE)
def _parse_shared_attributes(values: tuple[bytes | None, ...], byte_order: str) -> SharedAttributes:
    elements = {tag: value for tag, value in zip(_SHARED_TAGS, values, strict=True) if value}
    get_number = functools.partial(_get_number, elements, byte_order=byte_order)
    sop_class = _get_text(elements, "SOPClassUID") or _get_text(elements, "MediaStorageSOPClassUID")
    shape = int(get_number("Rows") or 0), int(get_number("Columns") or 0)
    study_date = _get_text(elements, "StudyDate")
    return SharedAttributes(
        patient_id=_decode_text(elements, "PatientID"),
        patient_name=_decode_text(elements, "PatientName"),
        study_uid=_get_text(elements, "StudyInstanceUID"),
        study_date=study_date,
        series_uid=_get_text(elements, "SeriesInstanceUID"),
        series_timestamp=parse_timestamp(
            _get_text(elements, "SeriesTime"), _get_text(elements, "SeriesDate") or study_date
        ),
        is_image=_is_image_class(sop_class) if sop_class else all(shape),
        acquisition=_parse_acquisition(elements, byte_order),
        echo_number=get_number("EchoNumbers"),
        b_value=get_number("DiffusionBValue"),
        shape=shape,
        sample_count=int(get_number("SamplesPerPixel") or 1),
        pixel_spacing_mm=_get_vector(elements, "PixelSpacing", 2),
    )


def _parse_acquisition(elements: Elements, byte_order: str) -> Acquisition:
    get_number = functools.partial(_get_number, elements, byte_order=byte_order)
    image_type = _get_terms(elements, "FrameType") or _get_terms(elements, "ImageType")
    image_type += _get_terms(elements, "ComplexImageComponent")
    if elements.get(_GE_CREATOR_TAG, b"").startswith(_GE_CREATOR):
        code = sum(elements.get(_GE_COMPONENT_TAG, b""))  # one byte is zero, in either order
        image_type += (_GE_COMPONENTS[code],) if code in _GE_COMPONENTS else ()
    scanning_sequence = _get_terms(elements, "ScanningSequence") or (
        _SCANNING_SEQUENCE_BY_ECHO_TYPE.get(_get_text(elements, "EchoPulseSequence"), ())
        + (("EP",) if _get_text(elements, "EchoPlanarPulseSequence") == "YES" else ())
    )
    series_number = get_number("SeriesNumber")
    return Acquisition(
        modality=_get_text(elements, "Modality").upper() or None,
        body_part=_get_text(elements, "BodyPartExamined").upper() or None,
        has_contrast_agent=parse_contrast_agent(
            _get_text(elements, "ContrastBolusAgentAdministered")
            or _decode_text(elements, "ContrastBolusAgent")
        ),
        echo_time_ms=get_number("EffectiveEchoTime") or get_number("EchoTime") or None,
        inversion_time_ms=get_number("InversionTimes") or get_number("InversionTime") or None,
        repetition_time_ms=get_number("RepetitionTime") or None,
        scanning_sequence=scanning_sequence,
        image_type=image_type,
        description=_decode_text(elements, "SeriesDescription")
        or _decode_text(elements, "ProtocolName"),
        series_number=None if series_number is None else int(series_number),
    )


@functools.lru_cache(_CACHE_SIZE)
def _is_image_class(sop_class_uid: str) -> bool:
    return "Image" in UID(sop_class_uid).name


def _get_text(elements: Elements, keyword: str) -> str:
    value: bytes = elements.get(_TAGS[keyword], b"")
    return value.strip(b"\0 ").decode("latin-1")


def _get_terms(elements: Elements, keyword: str) -> tuple[str, ...]:
    text = _get_text(elements, keyword).upper()
    return tuple(term.strip() for term in text.split("\\")) if text else ()


def _decode_text(elements: Elements, keyword: str) -> str:
    value: bytes = elements.get(_TAGS[keyword], b"").strip(b"\0 ")
    if value.isascii() and b"\x1b" not in value:
        return value.decode()
    character_sets = _get_text(elements, "SpecificCharacterSet").replace("\0", "").split("\\")
    encodings = convert_encodings(character_sets)
    return decode_bytes(value, encodings, _TEXT_DELIMITERS)


def _get_vector(elements: Elements, keyword: str, length: int) -> tuple[float, ...]:
    value = elements.get(_TAGS[keyword], b"").rstrip(b"\0")
    try:
        # Some programs write decimal strings with their locale's comma.
        vector = tuple(map(float, value.replace(b",", b".").split(b"\\")))
    except ValueError:
        vector = ()
    return vector if len(vector) == length else (math.nan,) * length


def _get_number(elements: Elements, keyword: str, byte_order: str = "<") -> float | None:
    """Return the first value, or None if it is missing or malformed."""
    if not (value := elements.get(_TAGS[keyword])):
        return None
    try:
        if struct_format := _get_struct_format(keyword):
            number = float(struct.unpack_from(byte_order + struct_format, value)[0])
        else:
            number = float(value.rstrip(b"\0").split(b"\\")[0])
    except (ValueError, struct.error):
        return None
    return number if math.isfinite(number) else None


@functools.cache
def _get_struct_format(keyword: str) -> str | None:
    return _STRUCT_FORMAT_BY_VR.get(dictionary_VR(keyword))
