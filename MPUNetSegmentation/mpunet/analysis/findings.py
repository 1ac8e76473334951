"""What an anatomy contributes to a report, independent of the output format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mpunet.analysis.measurements import Diameter, Point
from mpunet.utils.errors import WarningRecord

Plane = Literal["axial", "coronal", "sagittal"]
Headline = tuple[str, str]  # a title and a formatted value


@dataclass(frozen=True)
class Table:
    """Formatted text for the page.

    Attributes:
        title: The heading.
        rows: The first cell of each row is its name.
        columns: The header row; empty for a list of names and values.
    """

    title: str
    rows: tuple[tuple[str, ...], ...]
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeyImage:
    """One slice on the page.

    Attributes:
        sequence: The key of the scan to show.
        plane: The slice is parallel to this plane of the reference's grid.
        centre_lps: The centre of the view.
        size_mm: The least width and height of the view.
        diameters: Lines to draw.
        caption: Replaces the plane's name after the sequence's title.
    """

    sequence: str
    plane: Plane
    centre_lps: Point
    size_mm: float
    diameters: tuple[Diameter, ...] = ()
    caption: str = ""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The part of a report that depends on the anatomy.

    Attributes:
        values: Top-level entries of the JSON document.
        row: Cells of the flat table, by the profile's `list_report_columns`.
        headlines: The most important figures.
        summary: Shown beside the volumes.
        details: Shown below them, across the page.
        key_images: In rows of three; if empty, each plane through the labels is shown.
        method: Sentences that define the figures.
        warnings: About these figures.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    row: Mapping[str, str | float | None] = field(default_factory=dict)
    headlines: tuple[Headline, ...] = ()
    summary: Table | None = None
    details: Table | None = None
    key_images: tuple[KeyImage, ...] = ()
    method: str = ""
    warnings: tuple[WarningRecord, ...] = ()


def format_volume_number(volume_ml: float) -> str:
    """Format a volume without its unit; a small one keeps two decimals, so that it is not 0."""
    return f"{volume_ml:.{2 if 0 < volume_ml < 1 else 1}f}"


def format_volume(volume_ml: float) -> str:
    """Format a volume with its unit."""
    return f"{format_volume_number(volume_ml)} mL"


def format_diameters(*lengths_mm: float | None) -> str:
    """Format lengths as a product of dimensions, with one decimal and their unit."""
    return " \N{MULTIPLICATION SIGN} ".join(f"{length:.1f}" for length in lengths_mm) + " mm"


def format_boolean(value: bool) -> str:
    """Return "yes" or "no"."""
    return "yes" if value else "no"
