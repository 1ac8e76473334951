"""A study: scans by sequence key, and the checks that need no voxel values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.volume import Grid, Volume, convert_ras_lps
from mpunet.utils.errors import InputError

MAX_VOXELS = 250_000_000
MIN_SLICES = 4

_MAX_FILE_VOXELS = 2 * MAX_VOXELS
_MAX_FILE_BYTES = 4 * MAX_VOXELS
_MIN_COSINES_DETERMINANT = 0.01
_FORM_TOLERANCE_MM = 1e-3


@dataclass(frozen=True)
class DicomStudyId:
    patient_id: str
    study_uid: str


@dataclass(frozen=True)
class Acquisition:
    """What a DICOM header or a JSON sidecar states about a scan. None or empty means unstated.

    Attributes:
        modality: Such as "MR" or "CT".
        body_part: BodyPartExamined in upper case. Protocols often leave a wrong value in it.
        has_contrast_agent: True if an agent is named, False if the value is "none" or similar.
            Many enhanced series name no agent, and some sites name one in every series.
        echo_time_ms: TE.
        inversion_time_ms: TI.
        repetition_time_ms: TR.
        scanning_sequence: ScanningSequence's terms, such as ("SE", "IR").
        image_type: ImageType's terms, in upper case.
        description: SeriesDescription, else ProtocolName. It is free text, so it may identify.
        series_number: SeriesNumber.
    """

    modality: str | None = None
    body_part: str | None = None
    has_contrast_agent: bool | None = None
    echo_time_ms: float | None = None
    inversion_time_ms: float | None = None
    repetition_time_ms: float | None = None
    scanning_sequence: tuple[str, ...] = ()
    image_type: tuple[str, ...] = ()
    description: str = ""
    series_number: int | None = None


@dataclass(frozen=True)
class DicomFrame:
    """The source of one slice."""

    path: Path
    frame_index: int | None = None  # from 0, in a multi-frame instance


@dataclass(frozen=True, eq=False)
class NiftiForms:
    """The two ijk-to-RAS matrices, in millimetres, of a NIfTI file in which they differ.

    nibabel uses the sform, and ITK often the qform, so labels need both to overlay the scan.
    """

    sform: NDArray[np.float64]
    sform_code: int
    qform: NDArray[np.float64]
    qform_code: int


@dataclass(frozen=True)
class Scan:
    """One sequence of a study.

    Attributes:
        source: Names the scan in messages.
        volume: Its voxels and geometry.
        files: The files it was read from; for DICOM, in slice order.
        dicom_study_id: None unless it was read from DICOM.
        acquisition: None unless it was read from DICOM or has a JSON sidecar.
        dicom_frames: For DICOM, the source of each slice of `volume`.
        nifti_forms: None unless it was read from a NIfTI file whose sform and qform differ.
        choice_reason: Why it was chosen over other scans of its sequence; empty if it was not.
    """

    source: str
    volume: Volume
    files: tuple[Path, ...] = ()
    dicom_study_id: DicomStudyId | None = None
    acquisition: Acquisition | None = None
    dicom_frames: tuple[DicomFrame, ...] = ()
    nifti_forms: NiftiForms | None = None
    choice_reason: str = ""


Study = Mapping[str, Scan]


def match_label_geometry(labels: Volume, scan: Scan) -> Volume:
    """Resolve labels that were saved with only one of their scan's two NIfTI forms.

    Args:
        labels: From any file.
        scan: The scan that they were drawn on.

    Returns:
        `labels` on the scan's grid if they have its shape and either form; else unchanged.
    """
    forms = scan.nifti_forms
    if forms and labels.array.shape == scan.volume.array.shape:
        ijk_to_ras = convert_ras_lps(labels.index_to_lps)
        for form in (forms.sform, forms.qform):
            if np.allclose(ijk_to_ras, form, atol=_FORM_TOLERANCE_MM):
                return Volume(labels.array, scan.volume.index_to_lps)
    return labels


def check_grid(grid: Grid, source: str) -> None:
    """Check a grid, before its voxels are allocated.

    Args:
        grid: From a header or a volume.
        source: Names the scan in messages.

    Raises:
        InputError: The grid has more than MAX_VOXELS, or its matrix is singular or not finite.
    """
    if math.prod(grid.shape) > MAX_VOXELS:
        raise InputError(
            f"{source} has {' x '.join(map(str, grid.shape[::-1]))} voxels, more than the limit "
            f"of {MAX_VOXELS // 1_000_000} million: crop or resample it."
        )
    finite = np.isfinite(grid.index_to_lps).all()
    if not finite or grid.voxel_ml * 1000 <= _MIN_COSINES_DETERMINANT * grid.spacing_mm.prod():
        raise InputError(f"{source} has a singular voxel-to-patient matrix: export it again.")


def check_file_size(voxel_count: int, voxel_bytes: int, source: str) -> None:
    """Check the memory that a file needs, before its voxels are allocated.

    Args:
        voxel_count: Of all its channels or frames.
        voxel_bytes: The size of a decoded voxel.
        source: Names the file in messages.

    Raises:
        InputError: The file has too many voxels or bytes.
    """
    if voxel_count > _MAX_FILE_VOXELS or voxel_count * voxel_bytes > _MAX_FILE_BYTES:
        raise InputError(
            f"{source} has {voxel_count // 1_000_000} million voxels of {voxel_bytes} byte(s), "
            f"over the limit of {_MAX_FILE_BYTES / 1e9:g} GB and {_MAX_FILE_VOXELS // 1_000_000} "
            "million voxels for a file: crop or resample it, or save each volume separately."
        )


def check_scan(scan: Scan) -> None:
    """Check that a scan is a 3D volume on a valid grid.

    Args:
        scan: The scan to check.

    Raises:
        InputError: As `check_grid`, or an axis has too few slices.
    """
    check_grid(scan.volume.grid, scan.source)
    if (slice_count := min(scan.volume.array.shape)) < MIN_SLICES:
        raise InputError(
            f"{scan.source} has only {slice_count} slice(s), fewer than {MIN_SLICES}: "
            "provide the whole 3D scan."
        )


def check_same_dicom_study(study_ids: Iterable[tuple[str, DicomStudyId | None]]) -> None:
    """Check that all DICOM scans come from one examination.

    Args:
        study_ids: For each scan, its name in messages and its identifiers, if it has any.

    Raises:
        InputError: Two scans differ in PatientID or StudyInstanceUID. The message omits the
            values, which identify the patient.
    """
    identified = [(source, study_id) for source, study_id in study_ids if study_id]
    for (first_source, first_id), (second_source, second_id) in pairwise(identified):
        if first_id != second_id:
            noun = "patients" if first_id.patient_id != second_id.patient_id else "examinations"
            raise InputError(
                f"{first_source} and {second_source} come from different {noun}: provide the "
                "scans of one examination, or allow any examination if you are sure."
            )
