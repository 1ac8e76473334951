"""The tags by which a saved label map shows whether it is still a model's unchanged output.

They are segment tags in a scene and in a .seg.nrrd file, and one line of text in other formats.
"""

import re
from collections.abc import Mapping

from mpunet.analysis.labelled_case import LabelOrigin, compute_label_digest
from mpunet.imaging.volume import Volume
from mpunet.models.terminology import ALGORITHM_NAME

# Files and scenes store these names: never change one, or its meaning.
DIGEST_TAG = "MPUNet.Digest"  # of the model's output; else "edited" or "unknown"
MODEL_TAG = "MPUNet.Model"
ALGORITHM_TYPE_TAG = "DICOM.SegmentAlgorithmType"
ALGORITHM_NAME_TAG = "DICOM.SegmentAlgorithmName"


def build_origin_tags(labels: Volume, origin: LabelOrigin, model_id: str) -> dict[str, str]:
    """Return the tags from which `infer_label_origin` recovers the `origin` of `labels`."""
    digest = compute_label_digest(labels) if origin == "automatic" else origin
    return {DIGEST_TAG: digest, MODEL_TAG: model_id}


def format_origin_tags(tags: Mapping[str, str]) -> str:
    """Return `tags` as one line, which for `build_origin_tags` fits NIfTI's 80 characters."""
    return " ".join(f"{name}={value}" for name, value in tags.items())


def parse_origin_tags(text: str) -> dict[str, str]:
    """Return the tags that `format_origin_tags` wrote anywhere in `text`."""
    return dict(re.findall(r"(MPUNet\.\w+)=([\w-]+)", text))


def get_algorithm_type(origin: LabelOrigin) -> str:
    """Return the DICOM SegmentAlgorithmType of labels of this `origin`."""
    return "AUTOMATIC" if origin == "automatic" else "SEMIAUTOMATIC"


def infer_label_origin(labels: Volume, tags: Mapping[str, str], model_id: str) -> LabelOrigin:
    """Tell whether labels were edited since a model produced them.

    Args:
        labels: The model's label values, as they are now.
        tags: The tags of all their segments, or of their file.
        model_id: From `compute_model_id`.

    Returns:
        "unknown" if the tags hold no evidence, or are another model's. An AUTOMATIC tag is no
        evidence, because Slicer keeps it after painting.
    """
    digest = tags.get(DIGEST_TAG)
    if digest == "unknown" or tags.get(MODEL_TAG, model_id) != model_id:
        return "unknown"
    if digest:
        return "automatic" if digest == compute_label_digest(labels) else "edited"
    algorithm = tags.get(ALGORITHM_NAME_TAG), tags.get(ALGORITHM_TYPE_TAG)
    return "edited" if algorithm == (ALGORITHM_NAME, "SEMIAUTOMATIC") else "unknown"
