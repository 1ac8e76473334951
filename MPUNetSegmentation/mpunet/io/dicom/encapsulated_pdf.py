"""Writing a PDF document as a DICOM object of the study that it describes."""

from pathlib import Path

from pydicom.uid import EncapsulatedPDFStorage

from mpunet.io.dicom.datasets import create_code, create_dataset, create_instance, write_dataset
from mpunet.io.dicom.source_series import SourceSeries

_SERIES_NUMBER = 902
_TITLE = "MPU-Net report (research only)"
_IMAGING_MEASUREMENT_REPORT = ("126000", "DCM", "Imaging Measurement Report")


def write_encapsulated_pdf(pdf: bytes, series: SourceSeries, path: Path) -> None:
    """Write an Encapsulated PDF instance, not atomically.

    Args:
        pdf: A document that does not name the patient.
        series: The series that it was derived from.
        path: The output file.
    """
    dataset = create_instance(series.study, EncapsulatedPDFStorage, "DOC", _SERIES_NUMBER, _TITLE)
    attributes = create_dataset(
        ConversionType="WSD",  # by a workstation
        ContentDate=dataset.SeriesDate,
        ContentTime=dataset.SeriesTime,
        AcquisitionDateTime=None,
        BurnedInAnnotation="NO",
        SourceInstanceSequence=series.create_instance_references(),
        DocumentTitle=_TITLE,
        ConceptNameCodeSequence=[create_code(*_IMAGING_MEASUREMENT_REPORT)],
        VerificationFlag="UNVERIFIED",
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
    dataset.update(attributes)
    write_dataset(dataset, path)
