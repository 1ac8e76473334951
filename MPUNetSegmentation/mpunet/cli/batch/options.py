"""The settings of a batch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Shard:
    """One of `count` equal parts of a cohort. Job arrays count from 0 or 1: both cover it."""

    index: int = 1
    count: int = 1

    def contains(self, case_index: int) -> bool:
        """Return whether the case at `case_index`, from 0, belongs to this part."""
        return (case_index + 1) % self.count == self.index % self.count


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """The command line's options.

    Attributes:
        root: The cohort's directory, absolute.
        output_directory: Receives all outputs.
        suffixes: Those of the formats to write.
        report: Add each case's report.
        manifest: Selects the cases and their series.
        shard: The part of the selected cases that this process runs.
        any_examination: Allow DICOM series of different patients or examinations.
        override_checks: Use scans that the input checks would drop or refuse.
        overwrite: Supersede corrected labels and another model's results too.
    """

    root: Path
    output_directory: Path
    suffixes: tuple[str, ...]
    report: bool
    manifest: Path | None
    shard: Shard
    any_examination: bool
    override_checks: bool
    overwrite: bool
