"""Writing an output without losing a scan, a correction or another study's result.

Each output has a hidden record beside it, which says whose it is and what was written.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.volume import Volume
from mpunet.io.formats import get_image_suffix
from mpunet.models.registry import BUNDLED_DIRECTORY, Model
from mpunet.utils.atomic_file import compute_file_digest, write_atomically
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import read_record, write_record

_MAX_LABEL_MAP_VALUES = 32  # an image with more distinct values is taken for a scan
_MAX_SAMPLED_VOXELS = 1_000_000


class OutputExistsError(InputError):
    """The output path holds a file that only `overwrite` may replace."""


@dataclass(frozen=True)
class _Owner:
    """The record beside an output. Field names are stored keys: never rename one."""

    format_version: int
    content: str  # the SHA-256 of the output
    scan: str  # the SHA-256 of the reference scan's geometry and voxels
    model: str  # from `compute_model_id`
    automatic: bool  # whether the labels were the model's unchanged output


def compute_model_id(model: Model) -> str:
    """Identify a model across releases and changes to its post-processing.

    Args:
        model: Any model.

    Returns:
        A bundled model's name; else a digest of the title, the task and the weights.
    """
    if model.directory.parent == BUNDLED_DIRECTORY.resolve():
        return model.directory.name
    identity = json.dumps([model.document[k] for k in ("title", "task", "weights")], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def check_output_file(path: Path, input_paths: Iterable[Path], *, overwrite: bool = False) -> None:
    """Make those checks of `write_output` that need no study, so that a command can fail early.

    Args:
        path: The file to write.
        input_paths: Files that must not be replaced.
        overwrite: Allow replacing any file but an input or a scan.

    Raises:
        InputError: `path` is a directory, an input or a scan.
        OutputExistsError: `path` is not our unedited output, and `overwrite` is false.
    """
    _check_existing_file(path, input_paths, overwrite)


@contextmanager
def write_output(path: Path, case: LabelledCase, *, overwrite: bool = False) -> Iterator[Path]:
    """Write any output of a case atomically, and record its owner.

    An existing file is replaced only if we wrote it, for the same study and model, and it is
    unchanged. Automatic labels never replace an output of corrected ones.

    Args:
        path: The file to create or replace.
        case: What the file is derived from.
        overwrite: Allow replacing any file but a scan.

    Yields:
        The temporary path to write to, as `write_atomically`.

    Raises:
        InputError: `path` is a directory or a scan, or cannot be written.
        OutputExistsError: `path` may not be replaced, and `overwrite` is false.
    """
    owner = _check_existing_file(
        path, [file for scan in case.study.values() for file in scan.files], overwrite
    )
    scan_digest = _compute_scan_digest(case.reference_scan.volume)
    if owner and not overwrite:
        _check_same_owner(path, owner, case, scan_digest)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        content_digest = compute_file_digest(temporary_path)
    model_id, is_automatic = compute_model_id(case.model), case.origin == "automatic"
    # Written last: after an interruption the file counts as edited, which loses nothing.
    write_record(
        _Owner(1, content_digest, scan_digest, model_id, is_automatic), _get_owner_path(path)
    )


def _check_existing_file(path: Path, input_paths: Iterable[Path], overwrite: bool) -> _Owner | None:
    """Return the owner of `path` if it is our unedited output."""
    if path.is_dir():
        raise InputError(f"{path} is a directory: name a file for the output.")
    if not path.is_file():
        return None
    if any(other.exists() and path.samefile(other) for other in input_paths):
        raise InputError(f"{path} is one of the inputs: choose another name for the output.")
    if not path.stat().st_size:  # as `tempfile.mkstemp` creates it
        return None
    owner = _read_owner(path)
    try:
        if owner and owner.content == compute_file_digest(path):
            return owner
    except OSError as error:
        raise InputError(
            f"{path} exists and cannot be read ({error.strerror}): choose another output path."
        ) from error
    if is_scan_file(path):
        raise InputError(f"{path} is a scan: choose another name for the output.")
    if not overwrite:
        cause = "was edited after it was written" if owner else "is not recorded as our output"
        raise _create_exists_error(path, cause)
    return None


def is_scan_file(path: Path) -> bool:
    """Return whether `path` is a DICOM image other than a SEG, or an image that is no label map."""
    if path.suffix.lower() == ".dcm":
        import pydicom

        try:
            dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            return "Rows" in dataset and dataset.get("Modality") != "SEG"
        except Exception:  # with `force`, pydicom has no common error type for arbitrary bytes
            return False
    if not get_image_suffix(path):
        return False
    from mpunet.io.readers import read_channels

    try:
        array = read_channels(path)[0].array.ravel(order="K")
    except InputError:
        return False
    return len(np.unique(array[:: array.size // _MAX_SAMPLED_VOXELS + 1])) > _MAX_LABEL_MAP_VALUES


def _check_same_owner(path: Path, owner: _Owner, case: LabelledCase, scan_digest: str) -> None:
    # The reference changes when a sequence is added, so the other scans count too.
    other_digests = (_compute_scan_digest(scan.volume) for scan in case.study.values())
    if owner.scan != scan_digest and owner.scan not in other_digests:
        raise _create_exists_error(path, "holds the result of another study")
    if owner.model != compute_model_id(case.model):
        raise _create_exists_error(path, "holds the result of another model")
    if not owner.automatic and case.origin == "automatic":
        raise _create_exists_error(path, "was made from corrected labels")


def _create_exists_error(path: Path, cause: str) -> OutputExistsError:
    return OutputExistsError(
        f"{path} {cause}: choose another name, or replace it with --overwrite "
        "(in Python, overwrite=True)."
    )


def _get_owner_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.mpunet")


def _read_owner(path: Path) -> _Owner | None:
    try:
        return read_record(_Owner, _get_owner_path(path))
    except InputError:
        return None


def _compute_scan_digest(volume: Volume) -> str:
    digest = hashlib.sha256(np.rint(volume.index_to_lps * 100).astype("<i8").tobytes())
    for plane in volume.array[::2]:  # every other slice tells studies apart in half the time
        digest.update(np.ascontiguousarray(plane).data)
    return digest.hexdigest()
