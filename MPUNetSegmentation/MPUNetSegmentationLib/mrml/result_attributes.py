"""What a scene stores with a result. Never change one of these names, or its meaning."""

import dataclasses
import json
from typing import Any

from mpunet.utils.serialization import parse_record
from mpunet.worker.metadata import ResultMetadata

METADATA_ATTRIBUTE = "MPUNet.Outcome"
SOURCE_ROLE = "MPUNet.Source"
UNCERTAINTY_ROLE = "MPUNet.Uncertainty"
REGION_ID_PREFIX = "MPUNet_region_"
_PSA_ATTRIBUTE = "MPUNet.PSA"
# Since scene format 2.
INPUT_ROLE_PREFIX = "MPUNet.Input."
ALIGNED_ROLE_PREFIX = "MPUNet.Aligned."
DERIVED_ATTRIBUTE = "MPUNet.Derived"  # on a volume that this module created


def get_stored_metadata(node: Any) -> ResultMetadata | None:
    """Return the metadata of `node`, or None if it has none; raise InputError if it is invalid."""
    document = node.GetAttribute(METADATA_ATTRIBUTE)
    return parse_record(ResultMetadata, json.loads(document), node.GetName()) if document else None


def store_metadata(node: Any, metadata: ResultMetadata) -> None:
    """Store `metadata` with the segmentation `node`."""
    node.SetAttribute(METADATA_ATTRIBUTE, json.dumps(dataclasses.asdict(metadata)))


def get_psa(node: Any) -> float | None:
    """Return the PSA in ng/mL that is stored with the result `node`; None if unset or 0."""
    return float(node.GetAttribute(_PSA_ATTRIBUTE) or 0) or None


def set_psa(node: Any, psa: float) -> None:
    """Store `psa`, in ng/mL, with the result `node`."""
    node.SetAttribute(_PSA_ATTRIBUTE, str(float(psa)))
