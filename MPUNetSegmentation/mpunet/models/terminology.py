"""A label's identifier and tags as a Slicer segment, in a scene and in a .seg.nrrd file alike."""

from mpunet.models.config import Label

ALGORITHM_NAME = "MPU-Net"

# For a segment that combines several labels of a tumour.
MASS_TERMINOLOGY = (
    "Segmentation category and type - DICOM master list"
    "~SCT^49755003^Morphologically Altered Structure~SCT^4147007^Mass~^^"
    "~Anatomic codes - DICOM master list~^^~^^"
)


def get_segment_id(label: Label) -> str:
    """Return the identifier under which scenes and files store the segment of `label`."""
    return f"MPUNet_{label.value}"


def get_segment_tags(label: Label) -> dict[str, str]:
    """Return the Slicer tags of the segment of `label`: its algorithm and its terminology."""
    # Untagged segments would be exported to DICOM as drawn by hand.
    tags = {"DICOM.SegmentAlgorithmType": "AUTOMATIC", "DICOM.SegmentAlgorithmName": ALGORITHM_NAME}
    return tags | ({"TerminologyEntry": label.terminology} if label.terminology else {})
