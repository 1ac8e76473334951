"""A new, anonymous MR series for a scan that has no DICOM files to refer to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.datasets import (
    create_dataset,
    create_instance,
    derive_uid,
    format_decimals,
    write_dataset,
)
from mpunet.io.dicom.planes import Plane
from mpunet.io.dicom.source_series import SourceSeries, SourceSlice, copy_study_attributes
from mpunet.utils.atomic_file import write_atomically

_MAX_SHEAR = 1e-4
_MAX_PIXEL_VALUE = 32767
_NAME_DIGITS = 10


@dataclass(frozen=True, eq=False)
class ConvertedSeries:
    """A scan as DICOM slices that are yet to be written.

    Attributes:
        series: Its identifiers derive from the voxels and the geometry, so that every export of
            one scan joins one study.
        directory_name: Derives from them too.
        pixels: The stored values, on `series.grid`.
        rescale_slope: Multiplies them to the scan's values.
    """

    series: SourceSeries
    directory_name: str
    pixels: NDArray[np.int16]
    rescale_slope: float


def convert_scan(volume: Volume) -> ConvertedSeries:
    """Arrange a scan as axial slices, resampling it only if its grid is sheared.

    Args:
        volume: The scan.

    Returns:
        The series.
    """
    volume = volume.to_canonical()
    spacing_mm = volume.grid.spacing_mm
    cosines = volume.index_to_lps[:3, :3] / spacing_mm
    if np.abs(cosines.T @ cosines - np.eye(3)).max() > _MAX_SHEAR:
        grid = volume.grid.get_covering_grid(spacing_mm)
        volume = Volume(resample_volume(volume, grid), grid.index_to_lps)
        cosines = grid.index_to_lps[:3, :3] / spacing_mm
    grid, (pixels, rescale_slope) = volume.grid, _quantize_voxels(volume)
    hasher = hashlib.sha256(np.rint(grid.index_to_lps * 100).astype("<i8").tobytes())
    hasher.update(pixels.data)
    digest = hasher.hexdigest()
    name = digest[:_NAME_DIGITS]
    orientation = np.r_[cosines[:, 2], cosines[:, 1]]
    slices = tuple(
        SourceSlice(
            MRImageStorage,
            derive_uid(digest, str(index)),
            None,
            Plane(grid.to_lps(np.array([index, 0, 0])), orientation, spacing_mm[1:]),
        )
        for index in range(grid.shape[0])
    )
    patient = create_dataset(
        PatientName=f"Anonymous^{name}", PatientID=f"MPUNET-{name}", StudyID="1"
    )
    series = SourceSeries(
        study=copy_study_attributes(patient, derive_uid(digest, "study")),
        series_uid=derive_uid(digest, "series"),
        frame_of_reference_uid=derive_uid(digest, "frame of reference"),
        grid=grid,
        slices=slices,
        slice_thickness_mm=float(spacing_mm[0]),
    )
    return ConvertedSeries(series, f"images-{name}", pixels, rescale_slope)


def write_converted_series(converted: ConvertedSeries, parent_directory: Path) -> Path:
    """Write each slice atomically, unless an earlier export has written it.

    Args:
        converted: From `convert_scan`.
        parent_directory: Where to create the series' directory.

    Returns:
        The series' directory.

    Raises:
        InputError: A file cannot be written.
    """
    directory, dataset = parent_directory / converted.directory_name, _create_header(converted)
    slices = zip(converted.series.slices, converted.pixels, strict=True)
    for number, (source, pixels) in enumerate(slices, 1):
        path = directory / f"{number:04}.dcm"
        if not path.exists():
            dataset.SOPInstanceUID, dataset.InstanceNumber = source.sop_instance_uid, number
            dataset.ImagePositionPatient = format_decimals(source.plane.position)
            dataset.add_new("PixelData", "OW", pixels.astype("<i2").tobytes())
            with write_atomically(path) as temporary_path:
                write_dataset(dataset, temporary_path)
    return directory


def _quantize_voxels(volume: Volume) -> tuple[NDArray[np.int16], float]:
    """Return 16-bit values and their slope, which is 1 if the voxels fit unchanged."""
    array = np.nan_to_num(volume.array.astype(np.float32, order="C"), False, 0, 0, 0)
    max_magnitude = float(max(array.max(), -array.min()))
    is_exact = max_magnitude <= _MAX_PIXEL_VALUE and np.array_equal(array, np.rint(array))
    slope = 1.0 if is_exact else max_magnitude / _MAX_PIXEL_VALUE
    return np.rint(array / slope).astype(np.int16), slope


def _create_header(converted: ConvertedSeries) -> Dataset:
    series, plane = converted.series, converted.series.slices[0].plane
    dataset = create_instance(
        series.study, MRImageStorage, "MR", 1, "Converted scan (research only)"
    )
    attributes = create_dataset(
        SeriesInstanceUID=series.series_uid,
        FrameOfReferenceUID=series.frame_of_reference_uid,
        ImageType=["DERIVED", "SECONDARY", "OTHER"],
        ScanningSequence="RM",  # "research mode": the true one is unknown
        SequenceVariant="NONE",
        ImageOrientationPatient=format_decimals(plane.orientation),
        PixelSpacing=format_decimals(plane.spacing_mm),
        SliceThickness=format_decimals([series.slice_thickness_mm]),
        Rows=series.grid.shape[1],
        Columns=series.grid.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        **dict.fromkeys(("PositionReferenceIndicator", "PatientPosition", "Laterality")),
        **dict.fromkeys(("ScanOptions", "MRAcquisitionType", "EchoTrainLength")),
        **dict.fromkeys(("EchoTime", "RepetitionTime")),
    )
    dataset.update(attributes)
    if converted.rescale_slope != 1:
        dataset.RescaleSlope = format_decimals([converted.rescale_slope])
        dataset.RescaleIntercept = "0"
    return dataset
