"""The table of measurements, for the panel and for CSV files."""

from collections.abc import Iterable

from mpunet.analysis.findings import format_boolean
from mpunet.analysis.measurements import Measurement
from mpunet.anatomy.report_registry import get_report_profile
from mpunet.models.config import ReportKind
from mpunet.reporting.csv import Cell

_COMMON_COLUMNS = {"name": "Name", "kind": "Kind", "volume_ml": "Volume (mL)"}


def build_measurement_table(
    measurements: Iterable[Measurement], report: ReportKind
) -> tuple[list[str], list[list[Cell]]]:
    """Arrange measurements in the columns of a report kind.

    Args:
        measurements: One for each row.
        report: The model's or the stored result's `report`.

    Returns:
        The column titles and the rows.
    """
    columns = {**_COMMON_COLUMNS, **get_report_profile(report).measurement_columns}
    rows = [[_to_cell(getattr(row, field)) for field in columns] for row in measurements]
    return list(columns.values()), rows


def _to_cell(value: Cell) -> Cell:
    return format_boolean(value) if isinstance(value, bool) else value
