"""Atomic writes: a failure leaves the old file or none, never a partial one."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpunet.utils.errors import InputError

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Provide a temporary file that replaces `path` if the block succeeds.

    Args:
        path: The file to create or replace. Missing parent directories are created.

    Yields:
        The path to write to, beside `path` and with its suffix in lower case.

    Raises:
        InputError: The block or the replacement raised an OSError, or the block left the
            file empty or missing.
    """
    # A process id would not be unique among the machines that share a directory.
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.urandom(4).hex()}-{path.name.lower()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch()
        try:
            yield temporary_path
            # A library can fail without raising, and none of our formats has an empty file.
            if not temporary_path.stat().st_size:
                raise OSError(errno.EIO, "0 bytes were written")
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}): choose another output path."
        ) from error


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the content of `path`; raises OSError if it cannot be read."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
