"""A gland's part of the report."""

from collections.abc import Mapping, Sequence

import numpy as np

from mpunet.analysis.findings import Findings, Headline, KeyImage, Table, format_volume
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import Measurement, crop_to_foreground, to_point
from mpunet.imaging.resampling import interpolate_at_points
from mpunet.imaging.volume import Volume
from mpunet.models.config import ModelConfig
from mpunet.utils.errors import WarningRecord

_ADC_KEY = "adc"
_ADC_UNIT = "1e-6 mm2/s"
_PRINTED_ADC_UNIT = "\N{MULTIPLICATION SIGN}10⁻⁶ mm²/s"
# Maps are stored in 1e-6, 1e-3 or 1 mm2/s, or in m2/s. Only one makes the gland's median plausible.
_ADC_FACTORS = (1.0, 1e3, 1e6, 1e12)
_PLAUSIBLE_ADC = (500.0, 2800.0)
_MIN_ADC_COVERAGE = 0.8

_GLAND_COLUMNS = {
    "gland_volume_ml": "Whole gland (mL)",
    "transverse_mm": "Transverse (mm)",
    "anteroposterior_mm": "Anteroposterior (mm)",
    "longitudinal_mm": "Longitudinal (mm)",
    "ellipsoid_volume_ml": "Ellipsoid (mL)",
    "psa": "PSA (ng/mL)",
    "psa_density": "PSA density (ng/mL/mL)",
}
_MIN_VIEW_MM = 80.0
_VIEW_RATIO = 1.6  # of the longest diameter
_METHOD = (
    "Diameters follow PI-RADS v2.1: transverse on the widest axial slice, anteroposterior and "
    "longitudinal on the mid-sagittal plane, here reformatted from the axial slices. The ellipsoid "
    "volume is 0.52 times their product. PSA density uses the segmented volume."
)


def list_gland_columns(config: ModelConfig) -> list[str]:
    """Return the keys of the `row` of `analyse_gland` for a model."""
    zones = config.task.labels if _ADC_KEY in config.task.sequence_keys else ()
    return [*_GLAND_COLUMNS.values(), *(_get_adc_column(zone.name) for zone in zones)]


def analyse_gland(
    case: LabelledCase, measurements: Sequence[Measurement], headlines: Sequence[Headline]
) -> Findings:
    """Measure each zone's ADC, and arrange the gland's figures for the report.

    Args:
        case: The study and its labels.
        measurements: The profile's rows for it.
        headlines: The profile's headlines.

    Returns:
        The findings. A figure that cannot be measured is None.
    """
    empty = Measurement("Whole gland", "gland", 0.0)
    gland = next((row for row in measurements if row.kind == "gland"), empty)
    lengths_mm = gland.width_mm, gland.depth_mm, gland.height_mm
    figures = gland.volume_ml, *lengths_mm, gland.ellipsoid_ml, case.psa, gland.psa_density
    labels = crop_to_foreground(case.labels)
    medians, warnings = _measure_median_adc(case, labels) if gland.volume_ml else ({}, ())
    row: dict[str, str | float | None] = dict.fromkeys(list_gland_columns(case.model.config))
    row |= zip(_GLAND_COLUMNS.values(), figures, strict=True)
    row |= {_get_adc_column(name): median for name, median in medians.items()}
    values = {
        **dict(zip(_GLAND_COLUMNS, figures, strict=True)),
        "diameters_lps": gland.diameters_lps,
        "median_adc": {segment.name: medians.get(segment.name) for segment in case.segments},
        "adc_unit": _ADC_UNIT,
    }
    if not gland.volume_ml:
        return Findings(values=values, row=row, headlines=tuple(headlines))
    return Findings(
        values=values,
        row=row,
        headlines=tuple(headlines),
        summary=_build_gland_table(gland, case.psa),
        details=_build_adc_table(medians) if medians else None,
        key_images=_choose_key_images(case, labels, gland),
        method=_METHOD + (" The ADC map is positioned by its header." if medians else ""),
        warnings=warnings,
    )


def _get_adc_column(zone_name: str) -> str:
    return f"{zone_name} median ADC ({_ADC_UNIT})"


def _measure_median_adc(
    case: LabelledCase, labels: Volume
) -> tuple[dict[str, float], tuple[WarningRecord, ...]]:
    """Return the medians in _ADC_UNIT by zone, and a warning for what cannot be measured."""
    if _ADC_KEY not in case.study:
        return {}, ()
    points, zones = labels.grid.to_lps(np.argwhere(labels.array)), labels.array[labels.array != 0]
    samples = interpolate_at_points(case.get_aligned_volume(_ADC_KEY), points)
    is_valid = np.isfinite(samples) & (samples != 0)  # scanners store 0 where the fit failed
    coverage = float(is_valid.mean())
    if coverage < _MIN_ADC_COVERAGE:
        message = f"The ADC map covers only {coverage:.0%} of the gland, so no ADC is reported."
        return {}, (WarningRecord("adc_coverage", message, {"coverage": coverage}),)
    median, (low, high) = float(np.median(samples[is_valid])), _PLAUSIBLE_ADC
    factor = next((factor for factor in _ADC_FACTORS if low <= median * factor <= high), None)
    if factor is None:
        message = (
            f"The ADC map's median in the gland is {median:.3g}, which fits no usual unit, so no "
            "ADC is reported: provide the scanner's map without normalisation."
        )
        return {}, (WarningRecord("adc_unit", message, {"median": median}),)
    zone_samples = {s.name: samples[is_valid & (zones == s.value)] for s in case.segments}
    return {k: factor * float(np.median(v)) for k, v in zone_samples.items() if len(v)}, ()


def _build_gland_table(gland: Measurement, psa: float | None) -> Table:
    rows = [
        ("Transverse diameter", f"{gland.width_mm:.1f} mm"),
        ("Anteroposterior diameter", f"{gland.depth_mm:.1f} mm"),
        ("Longitudinal diameter", f"{gland.height_mm:.1f} mm"),
        ("Ellipsoid volume", format_volume(gland.ellipsoid_ml or 0)),
        ("Segmented volume", format_volume(gland.volume_ml)),
        ("PSA", f"{psa:g} ng/mL" if psa else "not provided"),
    ]
    if gland.psa_density:
        rows.append(("PSA density", f"{gland.psa_density:.3f} ng/mL/mL"))
    return Table("Gland (PI-RADS v2.1)", tuple(rows))


def _build_adc_table(medians: Mapping[str, float]) -> Table:
    rows = ((name, f"{median:.0f} {_PRINTED_ADC_UNIT}") for name, median in medians.items())
    return Table("Median ADC", tuple(rows))


def _choose_key_images(
    case: LabelledCase, labels: Volume, gland: Measurement
) -> tuple[KeyImage, ...]:
    """Show the measured planes and a coronal one, then the base, the apex and the ADC map."""
    transverse, *sagittal = gland.diameters_lps
    size_mm = max(
        _MIN_VIEW_MM,
        _VIEW_RATIO * max(gland.width_mm or 0, gland.depth_mm or 0, gland.height_mm or 0),
    )
    centre = np.array(gland.centre_lps)
    centre_index, slice_step = labels.grid.to_index(centre)[0], labels.index_to_lps[:3, 0]

    def create_axial_image(key: str, slice_index: float, caption: str) -> KeyImage:
        position = to_point(centre + slice_step * (round(slice_index) - centre_index))
        lines = () if caption else (transverse,)
        return KeyImage(key, "axial", position, size_mm, lines, caption)

    apex, middle, base = np.quantile(np.nonzero(labels.array)[0], [0.1, 0.5, 0.9])
    widest_index = labels.grid.to_index(np.array(transverse[0]))[0]
    key = case.reference
    return (
        create_axial_image(key, widest_index, ""),
        KeyImage(key, "sagittal", to_point(centre), size_mm, tuple(sagittal), "mid-sagittal"),
        KeyImage(key, "coronal", to_point(centre), size_mm),
        create_axial_image(key, base, "base"),
        create_axial_image(key, apex, "apex"),
        create_axial_image(_ADC_KEY if _ADC_KEY in case.study else key, middle, "mid-gland"),
    )
