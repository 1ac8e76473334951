"""Listing the files below a directory."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from mpunet.io.bids import select_raw_entries


def walk_files(
    directory: Path,
    excluded: Collection[Path] = (),
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[str]:
    """List files depth first, in sorted order, following links.

    Hidden entries are left out, and so are the parts of a BIDS data set that hold no raw data.

    Args:
        directory: The root of the tree.
        excluded: Directories to leave out.
        on_error: Called for a directory that cannot be listed, which is then left out.

    Yields:
        Each path, which starts with `directory`. A broken link counts as a file.
    """
    excluded_paths = {path.resolve() for path in excluded}

    def walk(path: Path, ancestors: tuple[Path, ...]) -> Iterator[str]:
        resolved = path.resolve()
        is_cycle = any(ancestor.is_relative_to(resolved) for ancestor in ancestors)
        if is_cycle or (ancestors and resolved in excluded_paths):
            return
        try:
            is_directory = _list_entries(path)
        except OSError as error:
            if on_error:
                on_error(error)
            return
        prefix = get_path_prefix(path)
        for name in sorted(select_raw_entries(is_directory)):
            if is_directory[name]:
                yield from walk(path / name, (*ancestors, resolved))
            else:
                yield prefix + name

    return walk(directory, ())


def list_directory_names(directory: Path, excluded: Collection[Path] = ()) -> list[str]:
    """Return the names of the children of `directory` that `walk_files` enters, even if empty."""
    is_directory, excluded_paths = _list_entries(directory), {path.resolve() for path in excluded}
    return sorted(
        name
        for name in select_raw_entries(is_directory)
        if is_directory[name] and (directory / name).resolve() not in excluded_paths
    )


def get_path_prefix(directory: Path) -> str:
    """Return the text that `walk_files` puts before the names in `directory`."""
    return str(directory / "_")[:-1]


def _list_entries(directory: Path) -> dict[str, bool]:
    """Return, for each visible name, whether it is a directory. Pipes would block their reader."""
    is_directory = {}
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            try:
                if entry.is_file() or entry.is_dir() or not Path(entry).exists():
                    is_directory[entry.name] = entry.is_dir()
            except OSError:  # a link to itself, or to a file that may not be read
                is_directory[entry.name] = False
    return is_directory
