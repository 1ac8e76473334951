"""DICOM: image series in, derived objects out."""
