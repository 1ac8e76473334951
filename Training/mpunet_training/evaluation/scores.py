"""The scores of one region in one case, and scores.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpunet.reporting.csv import write_csv
from mpunet_training.training.provenance import ScanUse

# Users' scripts may read these by position: add new columns at the end.
_COLUMNS = (
    *("case", "region", "dice", "hd95_mm", "true_ml", "predicted_ml", "volume_error_ml"),
    *("certainty", "lesion_dice", "lesion_hd95_mm"),
    *("matched_lesions", "missed_lesions", "false_lesions", "used_for", "note"),
)


@dataclass(frozen=True)
class Score:
    case: str
    region: str
    dice: float
    hd95_mm: float
    true_ml: float
    predicted_ml: float
    certainty: float
    # As in LesionScores.
    lesion_dice: float | None
    lesion_hd95_mm: float | None
    matched_lesions: int
    missed_lesions: int
    false_lesions: int
    used_for: ScanUse = ""
    note: str = ""  # what the input checks did with the case

    @property
    def volume_error_ml(self) -> float:
        return self.predicted_ml - self.true_ml


def group_by_region(scores: Sequence[Score]) -> dict[str, list[Score]]:
    """Return `scores` by region name, in the order in which the regions first occur."""
    groups: dict[str, list[Score]] = {}
    for score in scores:
        groups.setdefault(score.region, []).append(score)
    return groups


def write_scores(scores: Sequence[Score], path: Path) -> None:
    """Write `scores` to the CSV file at `path`, one row each."""
    write_csv(path, _COLUMNS, [[getattr(score, column) for column in _COLUMNS] for score in scores])
