"""Reading a case's scans."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np

from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Grid
from mpunet.io.dicom.scans import DicomSeries
from mpunet.io.dicom.series import find_series
from mpunet.io.readers import read_channel_scans, read_header, read_scan
from mpunet.utils.errors import InputError
from mpunet_training.data.cases import ScanFile, SourceCase

_DIGEST_LENGTH = 16


def compute_scan_digest(scan: Scan) -> str:
    """Return 64 bits that identify the voxel values of `scan`, in any format and axis order."""
    array = np.ascontiguousarray(scan.volume.to_canonical().array, np.float32)
    return hashlib.sha256(array.data).hexdigest()[:_DIGEST_LENGTH]


def read_scans(case: SourceCase) -> dict[str, Scan]:
    """Read a case's scans, opening a 4D file only once.

    Args:
        case: Locates the files.

    Returns:
        The scans by sequence key.

    Raises:
        InputError: A file is unreadable or has too few channels.
    """
    multichannel_paths = {file.path for file in case.scans.values() if file.channel is not None}
    channels = {path: read_channel_scans(Path(path)) for path in multichannel_paths}
    study = {}
    for key, file in case.scans.items():
        if file.dicom_files:
            study[key] = _find_dicom_series(file).read_scan()
        elif file.channel is None:
            study[key] = read_scan(Path(file.path))
        elif file.channel < len(channels[file.path]):
            scan = channels[file.path][file.channel]
            study[key] = dataclasses.replace(scan, source=f"{key} in {file.path}")
        else:
            raise InputError(f"{file.path} has no channel {file.channel} ({key}): export it again.")
    return study


def read_scan_grid(file: ScanFile) -> Grid:
    """Return the grid of `file` from its headers alone, or raise InputError."""
    grid = _find_dicom_series(file).grid if file.dicom_files else None
    return grid or read_header(Path(file.path)).grid


def _find_dicom_series(file: ScanFile) -> DicomSeries:
    for series in find_series(map(Path, file.dicom_files)):
        if series.error is None and tuple(series.frame_indices.tolist()) == file.dicom_frames:
            return series
    raise InputError(
        f"The DICOM series of {file.path} is missing or has changed: run 'mpunet-train prepare' "
        "again."
    )
