"""Converting between the worker's messages and the engine's studies and labelled cases."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpunet.analysis.labelled_case import ExtraSegment, LabelledCase
from mpunet.imaging.study import DicomStudyId, Scan, Study
from mpunet.imaging.volume import Transform
from mpunet.io.acquisition import read_acquisition
from mpunet.io.dicom.headers import read_file_header
from mpunet.io.label_readers import resample_to_scan
from mpunet.models.registry import find_model
from mpunet.utils.errors import WarningRecord
from mpunet.worker import protocol
from mpunet.worker.metadata import ResultMetadata

LABELS_SOURCE = "the segmentation"


def pop_study(directory: Path, scans: Mapping[str, protocol.ScanInfo]) -> Study:
    """Read the volumes that Slicer wrote, with what the headers of their files state."""
    study = {}
    for key, info in scans.items():
        files = tuple(map(Path, info.files))
        study[key] = Scan(
            info.source,
            protocol.pop_volume(directory, key),
            files,
            (files and _read_study_id(files[0])) or info.dicom_study_id,
            read_acquisition(files[0]) if files else None,
        )
    return study


def describe_case(
    metadata: ResultMetadata, case: LabelledCase, scans: Mapping[str, protocol.ScanInfo]
) -> ResultMetadata:
    """Return `metadata` with the sequences and the warnings of `case`, made from `scans`."""
    titles = {sequence.key: sequence.title for sequence in case.model.config.task.sequences}
    return dataclasses.replace(
        metadata.add_warnings(case.warnings, {i.source: titles[key] for key, i in scans.items()}),
        reference=case.reference,
        sequences={key: title for key, title in titles.items() if key in case.study},
        dropped_sequences=metadata.dropped_sequences
        | {
            str(record.values["sequence"]): record.message
            for record in case.warnings
            if record.code == "dropped_sequence"
        },
    )


def pop_case(directory: Path, request: protocol.OutputRequest) -> LabelledCase:
    """Read the case of an output request.

    Args:
        directory: The exchange directory.
        request: Its scans and labels are aligned with each other.

    Returns:
        The case, with the labels on the grid of its reference.

    Raises:
        InputError: The model no longer exists, or the labels lie outside the reference.
    """
    metadata, study = request.metadata, pop_study(directory, request.scans)
    labels = protocol.pop_volume(directory, protocol.LABELS_VOLUME)
    extra_segments = tuple(
        ExtraSegment(
            label, protocol.pop_volume(directory, protocol.EXTRA_SEGMENT_VOLUME.format(index=index))
        )
        for index, label in enumerate(request.extra_segments)
    )
    model, warnings = find_model(metadata.model), metadata.get_warning_records()
    if metadata.weights != tuple(file.sha256 for file in model.config.weights):
        message = "The labels may come from another version of the model than the one named here."
        warnings.append(WarningRecord("other_model_version", message))
    return LabelledCase(
        model=model,
        study=study,
        reference=metadata.reference,
        labels=resample_to_scan(labels, study[metadata.reference], LABELS_SOURCE),
        segments=metadata.segments,
        origin=request.origin,
        transforms=dict.fromkeys(study, np.eye(4)),
        warnings=tuple(warnings),
        certainty=metadata.certainty,
        psa=request.psa,
        extra_segments=extra_segments,
    )


def transform_case(case: LabelledCase, transform: Transform) -> LabelledCase:
    """Move the scans and the labels of a case from `pop_case` together."""
    return dataclasses.replace(
        case,
        study={
            key: dataclasses.replace(scan, volume=scan.volume.apply_transform(transform))
            for key, scan in case.study.items()
        },
        labels=case.labels.apply_transform(transform),
        extra_segments=tuple(
            ExtraSegment(extra.label, extra.mask.apply_transform(transform))
            for extra in case.extra_segments
        ),
    )


def _read_study_id(path: Path) -> DicomStudyId | None:
    """Read the identifiers that Slicer knows only of a series in its DICOM database."""
    header = read_file_header(str(path)) if path.is_file() else None
    if not header or not (attributes := header.frames[0].shared).study_uid:
        return None
    return DicomStudyId(attributes.patient_id, attributes.study_uid)
