"""The files that make an output directory a BIDS derivative."""

import json
from collections.abc import Mapping
from pathlib import Path

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.models.config import ModelConfig
from mpunet.utils.atomic_file import write_atomically
from mpunet.version import __version__

SIDECAR_SUFFIX = ".json"

_BIDS_VERSION = "1.10.0"
_IGNORED_PATTERNS = (
    *("*.csv", "review.html", "review", "superseded"),
    *("*.report.*", "*.nrrd", "*.mha", "*.dcm", "*.stl"),
)


def build_bids_stem(entities: Mapping[str, str], number: str) -> str:
    """Return a segmentation's path without its suffix.

    Args:
        entities: The subject's and, if there is one, the session's label.
        number: Tells apart different studies that have the same entities; usually empty.
    """
    parts = [f"{key}-{entities[key]}" for key in ("sub", "ses") if entities.get(key)]
    return "/".join([*parts, "anat", "_".join([*parts, f"desc-mpunet{number}", "dseg"])])


def format_bids_sidecar(case: LabelledCase, root: Path) -> str:
    """Return the JSON sidecar of a case's labels, whose scans lie in the data set at `root`."""
    uris = {
        key: f"bids:raw:{scan.files[0].relative_to(root).as_posix()}"
        for key, scan in case.study.items()
    }
    sidecar = {
        "Description": f"{case.model.config.title}. For research only.",
        "Manual": case.origin != "automatic",
        "SpatialReference": uris[case.reference],
        "Sources": list(uris.values()),
    }
    return json.dumps(sidecar, indent=2)


def write_bids_dataset_files(output_directory: Path, root: Path, config: ModelConfig) -> None:
    """Write the data set's description, label table and ignore list, where they are missing."""
    description = {
        "Name": config.title,
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [
            {"Name": "SlicerMPUNet", "Version": __version__, "Description": config.intended_use}
        ],
        "DatasetLinks": {"raw": root.as_uri()},
    }
    label_rows = (
        f"{label.value}\t{' '.join(label.name.split())}\t#{bytes(label.color).hex()}"
        for label in [*config.task.labels, *filter(None, [config.undivided])]
    )
    texts = {
        "dataset_description.json": json.dumps(description, indent=2),
        "dseg.tsv": "\n".join(["index\tname\tcolor", *label_rows]),
        ".bidsignore": "\n".join(_IGNORED_PATTERNS),
    }
    for name, text in texts.items():
        if not (output_directory / name).exists():  # users add authors and licences
            with write_atomically(output_directory / name) as temporary_path:
                temporary_path.write_bytes(f"{text}\n".encode())
