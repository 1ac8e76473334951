"""A batch's output directory: its records, its files and their owner."""

import dataclasses
import itertools
import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from mpunet.cli.batch.key_file import KEY_FILE
from mpunet.cli.batch.migration import parse_legacy_record
from mpunet.reporting.batch_report import (
    LEGACY_IMAGE_SUFFIX,
    RECORD_FORMAT_VERSION,
    REVIEW_DIRECTORY,
    CaseRecord,
)
from mpunet.reporting.review_page import REVIEW_IMAGE_SUFFIX
from mpunet.utils.atomic_file import TEMPORARY_PREFIX, compute_file_digest, write_atomically
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import parse_record, read_document, write_record

TABLE_FILE = "volumes.csv"
REVIEW_PAGE = "review.html"
SUPERSEDED_DIRECTORY = "superseded"
# The formats that corrections are read from; a file in any of them counts, requested or not.
LABEL_SUFFIXES = (".nii.gz", ".seg.nrrd", ".nii", ".nrrd", ".mha", ".dcm")

_LOCK_FILE = ".mpunet-batch.lock"
_DIGEST_FILE = ".mpunet-batch-digests"  # of the files that describe all cases


@dataclass(frozen=True)
class CaseFiles:
    """A case's existing outputs. Each is named by what follows the record's stem in its path.

    Attributes:
        unedited: Those that are as the batch wrote them.
        foreign: The SHA-256 of those that it did not write, or that were changed since.
        correction: The most recently saved foreign label file, if there is one.
    """

    unedited: frozenset[str]
    foreign: Mapping[str, str]
    correction: str | None


def is_batch_directory(path: Path) -> bool:
    """Return whether a batch of any release has written to the directory `path`."""
    markers = [path / KEY_FILE, path / _LOCK_FILE]
    return any(map(Path.is_file, markers)) or (
        (path / REVIEW_DIRECTORY).is_dir()
        and ((path / TABLE_FILE).is_file() or any((path / REVIEW_DIRECTORY).glob("*.json")))
    )


class OutputDirectory:
    """Several processes may share it: every method that writes needs `lock`.

    Args:
        path: The directory, which need not exist yet.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers. The operating system releases the lock of a killed process."""
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.path / _LOCK_FILE))
            except OSError as error:
                raise InputError(
                    f"{self.path} cannot be written ({error.strerror}): "
                    "choose another output directory."
                ) from error
            yield

    def get_output_path(self, record: CaseRecord, suffix: str) -> Path:
        """Return the path of a case's output with `suffix`."""
        return self.path / f"{record.stem}{suffix}"

    def read_record(self, name: str) -> CaseRecord | None:
        """Return the record of the case `name`, if there is one.

        Raises:
            InputError: The record is damaged or of a later release.
        """
        path = self._get_review_path(name, ".json")
        if not path.is_file():
            return None
        document = read_document(path)
        version = document.get("format_version")
        if version is None:
            return parse_legacy_record(document, path)
        if isinstance(version, int) and version > RECORD_FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version={version}, newer than {RECORD_FORMAT_VERSION}: "
                "update SlicerMPUNet."
            )
        return parse_record(CaseRecord, document, path)

    def read_records(self) -> dict[str, CaseRecord]:
        """Return all records, by case name."""
        paths = sorted((self.path / REVIEW_DIRECTORY).glob("[!.]*.json"))
        return {path.stem: record for path in paths if (record := self.read_record(path.stem))}

    def write_record(self, record: CaseRecord) -> None:
        """Store `record` in the current format."""
        record = dataclasses.replace(record, format_version=RECORD_FORMAT_VERSION, output="")
        write_record(record, self._get_review_path(record.case, ".json"))

    def delete_record(self, name: str) -> None:
        """Delete the record of the case `name`, and so its row."""
        self._get_review_path(name, ".json").unlink()

    def inspect_files(self, record: CaseRecord, new_suffixes: Collection[str] = ()) -> CaseFiles:
        """Compare a case's files with its record.

        Args:
            record: Its stem locates the files.
            new_suffixes: Those to look for besides the recorded ones and the label formats.
        """
        unedited, foreign, mtimes = set(), {}, {}
        for suffix in dict.fromkeys([*LABEL_SUFFIXES, *record.files, *new_suffixes]):
            path = self.get_output_path(record, suffix)
            if path.is_file() and path.stat().st_size:  # an empty file is no result
                digest = compute_file_digest(path)
                if digest == record.files.get(suffix):
                    unedited.add(suffix)
                else:
                    foreign[suffix] = digest
                    if suffix in LABEL_SUFFIXES:
                        mtimes[suffix] = path.stat().st_mtime_ns
        correction = max(mtimes, key=mtimes.__getitem__, default=None)
        return CaseFiles(frozenset(unedited), foreign, correction)

    def commit_result(
        self,
        record: CaseRecord,
        output_paths: Mapping[str, Path],
        review_image: bytes,
        superseded: tuple[CaseRecord, Collection[str]] | None,
    ) -> None:
        """Install a case's outputs. After an interruption, the case merely runs again.

        Args:
            record: Lists the digests of `output_paths`.
            output_paths: The complete new files, anywhere, by suffix.
            review_image: The content of the case's image.
            superseded: An earlier record and the suffixes of its files, to keep.

        Raises:
            InputError: A file cannot be written; the earlier ones are then untouched.
        """
        with ExitStack() as stack:
            for suffix, path in output_paths.items():
                target_path = self.get_output_path(record, suffix)
                shutil.copyfile(path, stack.enter_context(write_atomically(target_path)))
            image_path = self._get_review_path(record.case, REVIEW_IMAGE_SUFFIX)
            stack.enter_context(write_atomically(image_path)).write_bytes(review_image)
            if superseded:
                self._archive_result(*superseded)
            # A file that outlived its record would pass for a correction.
            for suffix in output_paths:
                self.get_output_path(record, suffix).unlink(missing_ok=True)
            self.write_record(record)
        self._get_review_path(record.case, LEGACY_IMAGE_SUFFIX).unlink(missing_ok=True)

    def rename_case(self, record: CaseRecord, name: str, stem: str) -> CaseRecord:
        """Move a case's label files, image and record to another name and stem.

        Raises:
            InputError: A file of the new name exists.
        """
        renamed = dataclasses.replace(record, case=name, stem=stem)
        moves = {
            self.get_output_path(record, suffix): self.get_output_path(renamed, suffix)
            for suffix in LABEL_SUFFIXES
        }
        moves[self._get_review_path(record.case, LEGACY_IMAGE_SUFFIX)] = self._get_review_path(
            name, LEGACY_IMAGE_SUFFIX
        )
        moves = {old: new for old, new in moves.items() if old != new and old.is_file()}
        if occupied_paths := [path for path in moves.values() if path.exists()]:
            raise InputError(f"{occupied_paths[0]} is not this batch's: move it away.")
        for old_path, new_path in moves.items():
            new_path.parent.mkdir(parents=True, exist_ok=True)
            old_path.rename(new_path)
        self.write_record(renamed)
        if name != record.case:
            self.delete_record(record.case)
        return renamed

    def is_shared_file_edited(self, name: str) -> bool:
        """Return whether the file `name` exists, and is not as `write_shared_file` left it."""
        path = self.path / name
        return path.is_file() and compute_file_digest(path) not in self._read_digests().get(
            name, ()
        )

    def write_shared_file(self, name: str, write: Callable[[Path], None]) -> Path | None:
        """Replace a file that describes all cases, keeping a version that the user changed.

        Args:
            name: The file's name.
            write: Writes the new content to the path that it is given.

        Returns:
            Where the user's version now lies, if there was one.
        """
        path, archive_path = self.path / name, None
        with write_atomically(path) as temporary_path:
            write(temporary_path)
            if self.is_shared_file_edited(name):
                archive_path = self._create_archive_directory(path.stem) / name
                path.replace(archive_path)
            self.claim_shared_file(name, temporary_path)
        return archive_path

    def claim_shared_file(self, name: str, *successor_paths: Path) -> None:
        """Record that the file `name` is ours, as it is and with any successor's content."""
        paths = filter(Path.is_file, [self.path / name, *successor_paths])
        digests = self._read_digests() | {name: list(map(compute_file_digest, paths))}
        with write_atomically(self.path / _DIGEST_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(digests), encoding="utf-8")

    def delete_temporary_files(self) -> None:
        """Delete what a killed process was writing; under the lock, no batch is writing."""
        # Other subdirectories are the user's, and may hold a training run or another batch.
        for directory_pattern in ("", f"{REVIEW_DIRECTORY}/", "sub-*/**/"):
            for path in filter(
                Path.is_file, self.path.glob(f"{directory_pattern}{TEMPORARY_PREFIX}*")
            ):
                path.unlink(missing_ok=True)

    def _archive_result(self, record: CaseRecord, suffixes: Collection[str]) -> None:
        archive_directory = self._create_archive_directory(record.case)
        write_record(record, archive_directory / "record.json")
        for suffix in suffixes:
            path = self.get_output_path(record, suffix)
            path.replace(archive_directory / path.name)

    def _create_archive_directory(self, name: str) -> Path:
        paths = (self.path / SUPERSEDED_DIRECTORY / name / str(n) for n in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        path.mkdir(parents=True)
        return path

    def _get_review_path(self, name: str, suffix: str) -> Path:
        return self.path / REVIEW_DIRECTORY / f"{name}{suffix}"

    def _read_digests(self) -> dict[str, list[str]]:
        path = self.path / _DIGEST_FILE
        return read_document(path) if path.is_file() else {}
