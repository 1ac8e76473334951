"""The digests by which a batch recognises a study and unchanged inputs."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from mpunet.io.cohort import CohortCase
from mpunet.utils.atomic_file import compute_file_digest

PSEUDONYM_LENGTH = 10


def compute_json_digest(value: object) -> str:
    """Return the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def compute_study_digest(case: CohortCase) -> str:
    """Return a digest of StudyInstanceUID, which no list of names can reproduce; "" without one."""
    return compute_json_digest(case.study_uid)[:PSEUDONYM_LENGTH] if case.study_uid else ""


def compute_content_digest(paths: Iterable[Path]) -> str:
    """Return a digest of the files' content, independent of their names and order."""
    return compute_json_digest(sorted(map(compute_file_digest, paths)))


def compute_file_stats_digest(case: CohortCase) -> str:
    """Return a digest of the chosen scans' file sizes and modification times."""
    return compute_json_digest(
        {
            key: [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, c.candidate.files)]
            for key, c in case.choices.items()
        }
    )
