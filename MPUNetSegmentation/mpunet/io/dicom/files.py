"""Reading whole DICOM files, and decoding their pixel data."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import uid

from mpunet.imaging.study import check_file_size

# pydicom's warnings quote invalid values, which may be names. `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", module=r"pydicom\b")

_PIXEL_KEYWORDS = (
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


def read_dataset(path: Path, stop_before_pixels: bool = False) -> pydicom.FileDataset:
    """Read a DICOM file that may lack its preamble or file meta information.

    Args:
        path: A DICOM file.
        stop_before_pixels: Leave the pixel data out.

    Returns:
        The dataset, whose `file_meta` has a TransferSyntaxUID.
    """
    dataset = pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        # Only the little-endian syntaxes occur without one, and they store pixels alike.
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return dataset


def read_frames(path: Path, frame_indices: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Decode frames of a grey-scale image, each with its own rescale slope and intercept.

    Args:
        path: A DICOM image.
        frame_indices: From 0.

    Yields:
        An array of (row, column) for each index.

    Raises:
        InputError: The file is too large. A damaged one raises pydicom's or SimpleITK's errors.
    """
    dataset = read_dataset(path)
    shape = int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns
    check_file_size(shape[0] * shape[1] * shape[2], dataset.BitsAllocated // 8, str(path))
    is_compressed = dataset.file_meta.TransferSyntaxUID.is_compressed
    frames = (_decompress_pixels(dataset) if is_compressed else dataset.pixel_array).reshape(shape)
    for index in frame_indices:
        rescale = _get_rescale_item(dataset, index)
        slope, intercept = rescale.get("RescaleSlope") or 1, rescale.get("RescaleIntercept") or 0
        is_identity = slope == 1 and intercept == 0
        yield frames[index] if is_identity else frames[index] * float(slope) + float(intercept)


def _get_rescale_item(dataset: pydicom.Dataset, frame_index: int) -> Any:
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence")
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    for groups in [per_frame[frame_index], *shared] if per_frame else shared:
        if items := groups.get("PixelValueTransformationSequence"):
            return items[0]
    return dataset


def _decompress_pixels(dataset: pydicom.FileDataset) -> NDArray[Any]:
    """Decode with SimpleITK's GDCM, which has the JPEG Lossless codec that pydicom lacks.

    It gets a copy with the pixel module alone. From the original it would apply the first frame's
    slope to every frame, and reject a SpacingBetweenSlices of 0.
    """
    meta = pydicom.dataset.FileMetaDataset()
    meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    meta.MediaStorageSOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    meta.MediaStorageSOPInstanceUID = uid.generate_uid()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "pixels.dcm")
        copy = pydicom.FileDataset(path, {}, bytes(128), meta, is_implicit_VR=False)
        copy.SOPClassUID = meta.MediaStorageSOPClassUID
        for keyword in _PIXEL_KEYWORDS:
            if keyword in dataset:
                copy.add(dataset[keyword])
        copy.PhotometricInterpretation = "MONOCHROME2"
        copy.save_as(path)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
