"""Writing structures as a DICOM RT Structure Set of their series."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from mpunet.analysis.contours import trace_contours
from mpunet.analysis.structures import Structure
from mpunet.imaging.volume import Points
from mpunet.io.dicom.datasets import (
    create_dataset,
    create_instance,
    format_long_string,
    write_dataset,
)
from mpunet.io.dicom.source_series import SourceSeries

_SERIES_NUMBER = 901
# Retired, but still the class by which a structure set refers to its study.
_DETACHED_STUDY_MANAGEMENT = "1.2.840.10008.3.1.2.3.1"


def write_rtstruct(structures: Sequence[Structure], series: SourceSeries, path: Path) -> None:
    """Write a structure set with planar contours on the series' own slices, not atomically.

    Args:
        structures: The regions of interest, on `series.grid`. An empty one has no contours.
        series: The contoured series.
        path: The output file.
    """
    dataset = create_instance(
        series.study,
        RTStructureSetStorage,
        "RTSTRUCT",
        _SERIES_NUMBER,
        "MPU-Net structures (research only)",
    )
    numbered = list(enumerate(structures, 1))
    attributes = create_dataset(
        OperatorsName=None,
        FrameOfReferenceUID=series.frame_of_reference_uid,
        PositionReferenceIndicator=None,
        StructureSetLabel="MPU-Net",
        StructureSetName="MPU-Net (research only)",
        StructureSetDate=dataset.SeriesDate,
        StructureSetTime=dataset.SeriesTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_create_series_reference(series)],
        StructureSetROISequence=[_describe_roi(n, structure, series) for n, structure in numbered],
        ROIContourSequence=[
            _create_roi_contours(n, structure, series) for n, structure in numbered
        ],
        # Whether a structure is a target or an organ at risk is the planner's decision.
        RTROIObservationsSequence=[
            create_dataset(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=None,
                ROIInterpreter=None,
            )
            for number, _ in numbered
        ],
    )
    dataset.update(attributes)
    write_dataset(dataset, path, implicit_vr=True)


def _create_series_reference(series: SourceSeries) -> Dataset:
    series_item = create_dataset(
        SeriesInstanceUID=series.series_uid,
        ContourImageSequence=[source.create_reference() for source in series.slices],
    )
    study_item = create_dataset(
        ReferencedSOPClassUID=_DETACHED_STUDY_MANAGEMENT,
        ReferencedSOPInstanceUID=series.study.StudyInstanceUID,
        RTReferencedSeriesSequence=[series_item],
    )
    return create_dataset(
        FrameOfReferenceUID=series.frame_of_reference_uid, RTReferencedStudySequence=[study_item]
    )


def _describe_roi(number: int, structure: Structure, series: SourceSeries) -> Dataset:
    return create_dataset(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=series.frame_of_reference_uid,
        ROIName=format_long_string(structure.label.name),
        ROIVolume=f"{structure.cropped_volume.nonzero_ml:.3f}",
        ROIGenerationAlgorithm=structure.algorithm_type,
    )


def _create_roi_contours(number: int, structure: Structure, series: SourceSeries) -> Dataset:
    item = create_dataset(ReferencedROINumber=number, ROIDisplayColor=list(structure.label.color))
    if contours := list(_create_contours(structure, series)):
        item.ContourSequence = contours
    return item


def _create_contours(structure: Structure, series: SourceSeries) -> Iterator[Dataset]:
    slices, rows, columns = structure.box
    for source, mask in zip(series.slices[slices], structure.cropped_mask, strict=True):
        references = [source.create_reference()]
        for polygon in trace_contours(mask):
            contour = create_dataset(
                ContourImageSequence=references,
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(polygon),
            )
            points = source.plane.to_lps(polygon + np.array([rows.start, columns.start]))
            # With implicit VR, bytes give the same file as DS values, which are slow to build.
            contour.add_new("ContourData", "OB", _encode_points(points))
            yield contour


def _encode_points(points: Points) -> bytes:
    """Five decimals keep a value under 16 characters, and the points of a contour coplanar."""
    text = "\\".join(f"{value:.5f}" for value in points.ravel().tolist())
    return (text + " " * (len(text) % 2)).encode()
