"""What a data set's files declare, and the options that select among them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mpunet.models.config import Region
from mpunet_training.data.cases import SourceCase


@dataclass(frozen=True)
class CaseSelection:
    """Which cases of a data set to use, and where their labels are.

    Attributes:
        label_directory: A batch's output directory, or any directory of label files. None if the
            labels lie beside the scans.
        include_unedited: Also use the batch's results that nobody has corrected.
        excluded_names: The cases to leave out.
    """

    label_directory: Path | None = None
    include_unedited: bool = False
    excluded_names: Collection[str] = ()


ALL_CASES = CaseSelection()


@dataclass(frozen=True)
class Layout:
    """A data set's cases, and what its files declare about them.

    Attributes:
        cases: The selected cases.
        sequences: Titles by sequence key.
        labels: Values by name, from dataset.json or a batch's records.
        regions: Nested regions, from dataset.json.
        conventional_labels: Values by name, inferred from BraTS file names. Unlike `labels`,
            a description overrides them.
        omitted_names: The cases that were excluded, or that have no labels yet.
        warnings: What was left out, and what the user should check.
    """

    cases: list[SourceCase]
    sequences: dict[str, str]
    labels: dict[str, int] | None = None
    regions: tuple[Region, ...] = ()
    conventional_labels: dict[str, int] | None = None
    omitted_names: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
