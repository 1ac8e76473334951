"""Building and writing the parts that all our DICOM objects share, with pydicom 2.4 or later."""

import datetime
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydicom import Dataset, FileDataset, uid
from pydicom.dataset import FileMetaDataset

from mpunet.models.terminology import ALGORITHM_NAME
from mpunet.version import __version__

_MANUFACTURER = "SlicerMPUNet"
_MAX_LONG_STRING_BYTES = 64
_MAX_DECIMAL_LENGTH = 16
_MAX_CODE_VALUE_LENGTH = 16
_TEXT_VRS = frozenset({"LO", "LT", "PN", "SH", "ST", "UC"})


def create_dataset(**values: Any) -> Dataset:
    """Return a dataset with `values` by keyword; None gives an empty attribute."""
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def create_code(value: str, scheme: str, meaning: str) -> Dataset:
    """Return an item of a code sequence."""
    keyword = "CodeValue" if len(value) <= _MAX_CODE_VALUE_LENGTH else "LongCodeValue"
    return create_dataset(
        **{keyword: value}, CodingSchemeDesignator=scheme, CodeMeaning=format_long_string(meaning)
    )


def derive_uid(*parts: str) -> str:
    """Return a UID that depends on `parts` alone, so that separate exports agree on it."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '/'.join((_MANUFACTURER, *parts))).int}"


def format_long_string(text: str) -> str:
    """Return `text` as a valid LO value: one line of at most 64 bytes, without a backslash."""
    line = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text.replace("\\", "/")).strip()
    return line.encode(errors="replace")[:_MAX_LONG_STRING_BYTES].decode(errors="ignore")


def format_decimals(values: Iterable[float]) -> list[str]:
    """Return each of `values` as a DS value, of at most 16 characters."""
    return [
        next(t for digits in (14, 10, 8) if len(t := f"{v:.{digits}g}") <= _MAX_DECIMAL_LENGTH)
        for v in values
    ]


def format_current_time() -> tuple[str, str]:
    """Return the local date and time as DA and TM values."""
    now = datetime.datetime.now()
    return now.strftime("%Y%m%d"), now.strftime("%H%M%S")


def create_instance(
    study: Dataset, sop_class_uid: str, modality: str, series_number: int, description: str
) -> Dataset:
    """Start the first instance of a new series.

    Args:
        study: The patient's and the study's attributes.
        sop_class_uid: The kind of object.
        modality: Its Modality.
        series_number: Its SeriesNumber.
        description: Its SeriesDescription.

    Returns:
        A dataset with the patient, study, series, equipment and SOP common modules.
    """
    date, time = format_current_time()
    dataset = create_dataset(
        SOPClassUID=sop_class_uid,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceNumber=1,
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        ContentQualification="RESEARCH",
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=series_number,
        SeriesDescription=description,
        SeriesDate=date,
        SeriesTime=time,
        Manufacturer=_MANUFACTURER,
        ManufacturerModelName=ALGORITHM_NAME,
        DeviceSerialNumber="1",
        SoftwareVersions=__version__,
    )
    dataset.update(study)
    return dataset


def write_dataset(dataset: Dataset, path: Path, *, implicit_vr: bool = False) -> None:
    """Write a DICOM file, not atomically.

    Args:
        dataset: From `create_instance`.
        path: The output file.
        implicit_vr: Use the transfer syntax in which any value may exceed 64 kB.
    """
    text = "".join(str(element.value) for element in dataset.iterall() if element.VR in _TEXT_VRS)
    # Older systems accept Latin-1 but not UTF-8.
    dataset.SpecificCharacterSet = "ISO_IR 100" if max(text) <= "\xff" else "ISO_IR 192"
    meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength = 0  # pydicom fills it in
    meta.FileMetaInformationVersion = b"\0\1"
    meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    meta.TransferSyntaxUID = (
        uid.ImplicitVRLittleEndian if implicit_vr else uid.ExplicitVRLittleEndian
    )
    meta.ImplementationClassUID = uid.UID(derive_uid("implementation"))
    meta.ImplementationVersionName = f"MPUNET_{__version__}"[:16]
    FileDataset(path, dataset, bytes(128), meta, is_implicit_VR=implicit_vr).save_as(path)
