"""Writing structures as a binary DICOM Segmentation of their series."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag

from mpunet.analysis.label_origin import format_origin_tags
from mpunet.analysis.structures import Structure
from mpunet.io.dicom.colors import convert_rgb_to_cielab
from mpunet.io.dicom.datasets import (
    create_code,
    create_dataset,
    create_instance,
    format_decimals,
    format_long_string,
    write_dataset,
)
from mpunet.io.dicom.source_series import SourceSeries, SourceSlice
from mpunet.models.terminology import ALGORITHM_NAME
from mpunet.version import __version__

_SERIES_NUMBER = 900
_TISSUE = ("85756007", "SCT", "Tissue")
_ARTIFICIAL_INTELLIGENCE = ("123110", "DCM", "Artificial Intelligence")
_SEGMENTATION = ("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = ("121322", "DCM", "Source image for image processing operation")

# The functional group and the attribute of each dimension along which frames are ordered.
_DIMENSIONS = (
    ("SegmentIdentificationSequence", "ReferencedSegmentNumber"),
    ("PlanePositionSequence", "ImagePositionPatient"),
)


def write_dicom_seg(
    structures: Sequence[Structure], series: SourceSeries, tags: Mapping[str, str], path: Path
) -> None:
    """Write a Segmentation with a frame for every structure and slice, not atomically.

    Args:
        structures: The segments, on `series.grid`; the first is one of the model's labels.
        series: The segmented series.
        tags: From `build_origin_tags`.
        path: The output file.
    """
    dataset = create_instance(
        series.study,
        uid.SegmentationStorage,
        "SEG",
        _SERIES_NUMBER,
        "MPU-Net segmentation (research only)",
    )
    references = create_dataset(
        SeriesInstanceUID=series.series_uid,
        ReferencedInstanceSequence=series.create_instance_references(),
    )
    attributes = create_dataset(
        FrameOfReferenceUID=series.frame_of_reference_uid,
        PositionReferenceIndicator=None,
        ReferencedSeriesSequence=[references],
        ContentDate=dataset.SeriesDate,
        ContentTime=dataset.SeriesTime,
        ContentLabel="MPUNET",
        ContentDescription=(
            f"{structures[0].algorithm_type.capitalize()} segmentation, for research only"
        ),
        ContentCreatorName=None,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SegmentsOverlap="NO" if all(s.kind == "label" for s in structures) else "UNDEFINED",
        SegmentSequence=[_describe_segment(n, s, tags) for n, s in enumerate(structures, 1)],
        NumberOfFrames=len(structures) * len(series.slices),
        Rows=series.grid.shape[1],
        Columns=series.grid.shape[2],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
        LossyImageCompression="00",
    )
    dataset.update(attributes)
    dataset.update(_describe_frames(series, len(structures)))
    dataset.add_new("PixelData", "OB", _pack_masks(structures))
    write_dataset(dataset, path)


def _describe_segment(number: int, structure: Structure, tags: Mapping[str, str]) -> Dataset:
    label = structure.label
    fields = (label.terminology + "~" * 6).split("~")
    category, property_type, region = (_parse_code(fields[index]) for index in (1, 2, 5))
    item = create_dataset(
        SegmentNumber=number,
        SegmentLabel=format_long_string(label.name) or f"Segment {number}",
        SegmentedPropertyCategoryCodeSequence=[category or create_code(*_TISSUE)],
        SegmentedPropertyTypeCodeSequence=[property_type or create_code(*_TISSUE)],
        SegmentAlgorithmType=structure.algorithm_type,
        RecommendedDisplayCIELabValue=convert_rgb_to_cielab(label.color),
    )
    if property_type and (modifier := _parse_code(fields[3])):
        property_type.SegmentedPropertyTypeModifierCodeSequence = [modifier]
    if region:
        item.AnatomicRegionSequence = [region]
        if modifier := _parse_code(fields[6]):
            region.AnatomicRegionModifierSequence = [modifier]
    if structure.algorithm_type != "MANUAL":
        item.SegmentAlgorithmName = ALGORITHM_NAME
        item.SegmentationAlgorithmIdentificationSequence = [
            create_dataset(
                AlgorithmFamilyCodeSequence=[create_code(*_ARTIFICIAL_INTELLIGENCE)],
                AlgorithmName=ALGORITHM_NAME,
                AlgorithmVersion=__version__,
                AlgorithmParameters=format_origin_tags(tags),
            )
        ]
    return item


def _parse_code(field: str) -> Dataset | None:
    """Parse a field of Slicer's terminology entry."""
    scheme, value, meaning = (field + "^^").split("^")[:3]
    return create_code(value, scheme, meaning) if scheme and value and meaning else None


def _describe_frames(series: SourceSeries, segment_count: int) -> Dataset:
    plane, organization_uid = series.slices[0].plane, uid.generate_uid(None)
    spacing_mm = abs(float(plane.normal @ series.grid.index_to_lps[:3, 0]))
    measures = create_dataset(
        PixelSpacing=format_decimals(plane.spacing_mm),
        SliceThickness=format_decimals([series.slice_thickness_mm]),
        SpacingBetweenSlices=format_decimals([round(spacing_mm, 6)]),
    )
    orientation = create_dataset(ImageOrientationPatient=format_decimals(plane.orientation))
    slice_groups = [_describe_slice(source) for source in series.slices]
    return create_dataset(
        DimensionOrganizationSequence=[create_dataset(DimensionOrganizationUID=organization_uid)],
        DimensionIndexSequence=[
            create_dataset(
                DimensionOrganizationUID=organization_uid,
                FunctionalGroupPointer=Tag(group),
                DimensionIndexPointer=Tag(keyword),
                DimensionDescriptionLabel=keyword,
            )
            for group, keyword in _DIMENSIONS
        ],
        SharedFunctionalGroupsSequence=[
            create_dataset(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])
        ],
        PerFrameFunctionalGroupsSequence=[
            create_dataset(
                FrameContentSequence=[create_dataset(DimensionIndexValues=[number, slice_number])],
                SegmentIdentificationSequence=[create_dataset(ReferencedSegmentNumber=number)],
                **groups,
            )
            for number in range(1, segment_count + 1)
            for slice_number, groups in enumerate(slice_groups, 1)
        ],
    )


def _describe_slice(source: SourceSlice) -> dict[str, list[Dataset]]:
    """Return the functional groups that all frames of one slice have in common."""
    reference = source.create_reference()
    reference.PurposeOfReferenceCodeSequence = [create_code(*_SOURCE_IMAGE)]
    reference.SpatialLocationsPreserved = "YES"
    derivation = create_dataset(
        DerivationCodeSequence=[create_code(*_SEGMENTATION)], SourceImageSequence=[reference]
    )
    position = create_dataset(ImagePositionPatient=format_decimals(source.plane.position))
    return {"DerivationImageSequence": [derivation], "PlanePositionSequence": [position]}


def _pack_masks(structures: Sequence[Structure]) -> bytes:
    """Pack eight pixels into a byte. Frames are not padded, so one may begin within a byte."""
    packed, remainder = bytearray(), np.zeros(0, bool)
    for structure in structures:
        bits = np.concatenate([remainder, structure.build_mask().ravel()])
        bits, remainder = np.split(bits, [len(bits) // 8 * 8])
        packed += np.packbits(bits, bitorder="little").tobytes()
    packed += np.packbits(remainder, bitorder="little").tobytes()
    return bytes(packed + bytes(len(packed) % 2))
