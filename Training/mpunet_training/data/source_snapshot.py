"""The state of the files that `prepare` read, by which later commands notice a change."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mpunet.io.formats import get_image_suffix
from mpunet.utils.atomic_file import compute_file_digest
from mpunet.utils.errors import InputError
from mpunet_training.data.cases import SourceCase

_DETACHED_HEADER_SUFFIXES = (".mhd", ".nhdr")
_MISSING = "missing"


@dataclass(frozen=True)
class SourceSnapshot:
    """All paths are absolute.

    Attributes:
        directories: Searched for new images: a correction may be saved under another name.
        digests: The SHA-256 of each label file and description.
        stats: The size and modification time of each scan and of every other image.
    """

    directories: tuple[str, ...]
    digests: dict[str, str]
    stats: dict[str, str]

    @property
    def is_reachable(self) -> bool:
        """False where only the prepared directory was copied, as onto a training machine."""
        return any(Path(path).exists() for path in self.stats) or any(
            _list_images(self.directories)
        )

    def list_changes(self) -> list[str]:
        """Return a phrase for each file that was changed, removed or added, label files first."""
        current = {path: _compute_file_digest(path) for path in self.digests}
        current |= {path: _format_file_stat(path) for path in self.stats}
        changes = [
            f"{path} was {'removed' if current[path] == _MISSING else 'changed'}"
            for path, state in (self.digests | self.stats).items()
            if current[path] != state
        ]
        added = (path for path in _list_images(self.directories) if path not in current)
        return changes + [f"{path} was added" for path in added]


def take_snapshot(
    cases: Iterable[SourceCase], directories: Iterable[Path] = (), config_paths: Iterable[Path] = ()
) -> SourceSnapshot:
    """Record the state of a data set's files.

    Args:
        cases: Their scans and labels are recorded.
        directories: Every image and .dcm file below them is recorded.
        config_paths: The files that declare the labels; they need not exist.

    Returns:
        The snapshot.

    Raises:
        InputError: A label file cannot be read.
    """
    roots = tuple(str(directory.resolve()) for directory in directories)
    hashed_paths: list[str] = []
    other_paths = list(_list_images(roots))
    for case in cases:
        hashed_paths += _add_data_files([case.labels])
        other_paths += _add_data_files(file.path for file in case.scans.values())
        other_paths += [path for file in case.scans.values() for path in file.dicom_files]
    hashed_paths += [str(path.resolve()) for path in config_paths]
    digests = {path: _compute_file_digest(path) for path in hashed_paths}
    stats = {path: _format_file_stat(path) for path in other_paths if path not in digests}
    return SourceSnapshot(roots, digests, stats)


def _add_data_files(paths: Iterable[str]) -> Iterator[str]:
    """Yield each path, and for a detached header the files of its stem, which hold the voxels."""
    for path in map(Path, paths):
        yield str(path)
        if path.suffix.lower() in _DETACHED_HEADER_SUFFIXES:
            yield from map(str, sorted(path.parent.glob(f"{glob.escape(path.stem)}.*")))


def _list_images(roots: Iterable[str]) -> Iterator[str]:
    visited: set[str] = set()
    for root in roots:
        for directory, subdirectories, names in os.walk(root, followlinks=True):
            if (real_path := os.path.realpath(directory)) in visited:
                subdirectories.clear()
                continue
            visited.add(real_path)
            subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
            for path in (Path(directory, name) for name in sorted(names) if name[0] != "."):
                if get_image_suffix(path) or path.suffix.lower() == ".dcm":
                    yield str(path)


def _compute_file_digest(path: str) -> str:
    try:
        return compute_file_digest(Path(path))
    except FileNotFoundError:
        return _MISSING
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}): check the path.") from error


def _format_file_stat(path: str) -> str:
    try:
        stat = Path(path).stat()
    except OSError:
        return _MISSING
    return f"{stat.st_size} {stat.st_mtime_ns}"
