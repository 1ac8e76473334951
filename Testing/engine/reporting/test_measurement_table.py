import pytest

from mpunet.analysis.measurements import Measurement
from mpunet.reporting.measurement_table import build_measurement_table


@pytest.mark.parametrize(
    ("report", "extra_cells"),
    [
        ("volumes", []),
        ("lesions", [None, None, 2, None, "no"]),
        ("gland", [None, None, None, 0.1, None]),
    ],
)
def test_report_kind_selects_the_columns(report, extra_cells):
    measurement = Measurement("A", "segment", 1.5, lesions=2, psa_density=0.1, measurable=False)
    columns, (row,) = build_measurement_table([measurement], report)
    assert row == ["A", "segment", 1.5, *extra_cells]
    assert len(columns) == len(row)
