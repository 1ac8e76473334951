"""What an exported model records of its origin, and of the scans that shaped it."""

from collections.abc import Iterable
from typing import Any, Literal

from mpunet.models.config import ModelConfig

# Keys of `ModelConfig.provenance`. They are stored: never rename one.
ORIGIN_KEY = "fine_tuned_from"
SCAN_DIGESTS_KEY = "scan_digests"

# "selection": the scan was among the validation cases that chose the checkpoint.
ScanUse = Literal["training", "selection", ""]


def list_weight_digests(config: ModelConfig) -> list[str]:
    """Return the SHA-256 of each of the weights files of `config`."""
    return [file.sha256 for file in config.weights]


def build_inherited_provenance(initial: ModelConfig) -> dict[str, Any]:
    """Return the provenance that a model inherits when it is fine-tuned from `initial`."""
    # The licence terms of the initial model's data also apply to this one.
    origin = {
        "title": initial.title,
        "credit": initial.provenance.get("credit", ""),
        "weights": list_weight_digests(initial),
    }
    return {ORIGIN_KEY: origin, SCAN_DIGESTS_KEY: initial.provenance.get(SCAN_DIGESTS_KEY, {})}


def add_scan_digests(
    provenance: dict[str, Any], use: ScanUse, digests: Iterable[str]
) -> dict[str, Any]:
    """Return a copy of `provenance` that also lists the scans `digests` under `use`."""
    recorded = provenance.get(SCAN_DIGESTS_KEY, {})
    merged = recorded | {use: sorted({*recorded.get(use, ()), *digests})}
    return provenance | {SCAN_DIGESTS_KEY: merged}


def get_scan_use(config: ModelConfig, scan_digest: str) -> ScanUse:
    """Return how the scan `scan_digest` shaped the model `config`; empty if it is not recorded."""
    recorded = config.provenance.get(SCAN_DIGESTS_KEY, {})
    if scan_digest in recorded.get("training", ()):
        return "training"
    return "selection" if scan_digest in recorded.get("selection", ()) else ""
