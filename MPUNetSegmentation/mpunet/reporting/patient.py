"""The patient's identity in a DICOM header, which a report prints only on request."""

import re
import warnings

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.study import Scan
from mpunet.utils.errors import InputError

_KEYWORDS = ("PatientName", "PatientID", "PatientBirthDate", "StudyDate")


def get_patient_description(case: LabelledCase) -> str:
    """Read the patient's name, identifier and birth date, and the study's date.

    Args:
        case: Its reference scan was read from DICOM files, which still exist.

    Returns:
        One line, without the values that the header lacks.

    Raises:
        InputError: There is no such header, or it has neither a name nor an identifier.
    """
    name, patient_id, birth_date, study_date = _read_identity(case.reference_scan)
    if not name and not patient_id:
        raise InputError(
            f"{case.reference_scan.source} has no DICOM header that names the patient: "
            "provide the name as text."
        )
    # A name has up to three representations, each with the family name first.
    names = (", ".join(filter(None, group.split("^"))) for group in name.split("="))
    parts = (
        " / ".join(filter(None, names)),
        f"ID {patient_id}" if patient_id not in ("", name) else "",
        birth_date and f"born {_format_date(birth_date)}",
        study_date and f"study of {_format_date(study_date)}",
    )
    return "; ".join(filter(None, parts))


def list_patient_names(scan: Scan) -> list[str]:
    """Return the components of the PatientName of `scan`; none if it cannot be read."""
    return re.findall(r"[^\^= ]+", _read_identity(scan)[0])


def _read_identity(scan: Scan) -> list[str]:
    if scan.dicom_study_id is None or not scan.files or not scan.files[0].is_file():
        return [""] * len(_KEYWORDS)
    import pydicom

    with warnings.catch_warnings(action="ignore"):  # they quote invalid values, which may be names
        header = pydicom.dcmread(scan.files[0], stop_before_pixels=True, force=True)
        return [str(header.get(keyword) or "").strip() for keyword in _KEYWORDS]


def _format_date(date: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", date)
