"""A tumour's part of the report."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from mpunet.analysis.findings import (
    Findings,
    Headline,
    KeyImage,
    Plane,
    Table,
    format_boolean,
    format_diameters,
    format_volume,
)
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import Measurement, crop_to_foreground, to_point
from mpunet.anatomy.brain.atlas import REGION_NAMES
from mpunet.anatomy.brain.atlas_registration import register_atlas
from mpunet.anatomy.brain.localization import Localizer, Location
from mpunet.anatomy.brain.rano import (
    ENHANCING_KIND,
    MIN_ENHANCING_ML,
    find_enhancing_values,
    get_min_diameter,
    select_largest_lesion,
)
from mpunet.anatomy.report_profile import select_labels
from mpunet.imaging.resampling import resample_isotropic
from mpunet.imaging.volume import Volume
from mpunet.models.config import ModelConfig
from mpunet.transforms.sanitization import sanitize_volume
from mpunet.utils.errors import WarningRecord

_LESION_COLUMNS = ("Lesions",)
_LOCATION_COLUMNS = (
    *("Side", "Crosses midline", "Precentral distance (mm)"),
    *(f"{name.capitalize()} (fraction)" for name in REGION_NAMES),
)
_RANO_COLUMNS = (
    *("Enhancing lesions", "Measurable lesions", "RANO longest (mm)", "RANO perpendicular (mm)"),
    "RANO sum of products (mm2)",
)
_LESION_KEYS = ("name", "volume_ml", "longest_axial_mm", "perpendicular_mm")
_POSITION_KEYS = ("centre_lps", "diameters_lps")

_MIN_BRAIN_DICE = 0.85
_MIN_BRAIN_ML = 300.0
_MAX_OUTSIDE_FRACTION = 0.5
_MIN_HEADLINE_FRACTION = 0.3
_MIN_PRINTED_FRACTION = 0.02
_MAX_PRINTED_LESIONS = 5
_VIEW_MARGIN_MM = 24.0


def list_tumour_columns(config: ModelConfig) -> list[str]:
    """Return the keys of the `row` of `analyse_tumour` for a model."""
    return [
        *_LESION_COLUMNS,
        *(_LOCATION_COLUMNS if config.preprocessing.anatomy == "brain" else ()),
        *(_RANO_COLUMNS if find_enhancing_values(config.task.labels) else ()),
    ]


def analyse_tumour(
    case: LabelledCase, measurements: Sequence[Measurement], headlines: Sequence[Headline]
) -> Findings:
    """Locate a tumour, and arrange its figures for the report.

    Args:
        case: The study and its labels. They are located only if the model's anatomy is the brain.
        measurements: The profile's rows for it.
        headlines: The profile's headlines, to which the location is added.

    Returns:
        The findings. A figure that cannot be measured is None.
    """
    config = case.model.config
    labels = crop_to_foreground(case.labels)
    tumour = select_labels(labels, [segment.value for segment in case.segments])
    is_brain = config.preprocessing.anatomy == "brain"
    brain = get_brain_mask(case)
    localizer, warnings = _create_localizer(case, brain, tumour)
    masks = {case.regions[0].name if case.regions else "Tumour": tumour}
    masks |= {region.name: select_labels(labels, region.values) for region in case.regions[1:2]}
    locations = {
        name: localizer.locate_mask(mask)
        for name, mask in masks.items()
        if localizer and mask.array.any()
    }
    location = next(iter(locations.values()), None)
    lesions = [row for row in measurements if row.kind == "lesion" and row.diameters_lps]
    enhancing = [row for row in measurements if row.kind == ENHANCING_KIND]
    count = next(row.lesions for row in measurements if row.lesions is not None)

    values: dict[str, Any] = {}
    row: dict[str, str | float | None] = dict.fromkeys(list_tumour_columns(config))
    row["Lesions"], method = count, []
    if is_brain:
        unknown = dict.fromkeys(field.name for field in dataclasses.fields(Location))
        values |= dataclasses.asdict(location) if location else unknown | {"lobes": {}}
        values["region_locations"] = {k: dataclasses.asdict(v) for k, v in locations.items()}
    if location:
        cells = (
            location.side,
            format_boolean(location.crosses_midline),
            location.precentral_distance_mm,
        )
        row |= zip(_LOCATION_COLUMNS, (*cells, *location.lobes.values()), strict=True)
        headlines = [headlines[0], ("Location", _summarise_location(location)), *headlines[1:]]
        method.append(
            "Location is approximate: it comes from the ICBM 152 template and FreeSurfer's "
            "Desikan-Killiany atlas, registered to this head. The precentral distance is no "
            "substitute for functional mapping, and midline crossing may be mass effect."
        )
    values["lesion_count"] = count
    values["lesions"] = [_describe_lesion(lesion, _LESION_KEYS, localizer) for lesion in lesions]
    values |= {"enhancing_lesions": None, "sum_of_products_mm2": None}
    if find_enhancing_values(case.segments):
        keys = (*_LESION_KEYS, "product_mm2", "measurable")
        products = [lesion.product_mm2 or 0.0 for lesion in enhancing if lesion.measurable]
        values["enhancing_lesions"] = [_describe_lesion(e, keys, localizer) for e in enhancing]
        values["sum_of_products_mm2"] = sum(products, 0.0)
        largest = select_largest_lesion(enhancing)
        lengths = (largest.longest_axial_mm, largest.perpendicular_mm) if largest else (None, None)
        row |= zip(
            _RANO_COLUMNS,
            (len(enhancing), len(products), *lengths, sum(products, 0.0)),
            strict=True,
        )
        details = _build_rano_table(values["enhancing_lesions"], sum(products))
        method.append(
            "RANO diameters lie within enhancing tissue, in one axial slice. A lesion is "
            f"measurable if both reach {get_min_diameter(labels):.0f} mm and it spans two slices; "
            f"fragments under {MIN_ENHANCING_ML} mL are not listed."
        )
    else:
        largest = next(iter(lesions), None)
        details = _build_outline_table(values["lesions"], count)
    return Findings(
        values=values,
        row=row,
        headlines=tuple(headlines),
        summary=_build_location_table(locations) if locations else None,
        details=details,
        key_images=_choose_key_images(case, brain, tumour, largest) if brain and localizer else (),
        method=" ".join(method),
        warnings=warnings,
    )


def get_brain_mask(case: LabelledCase) -> Volume | None:
    """Return a case's brain mask, extracted now if it has none; None for another anatomy."""
    if case.brain_mask or case.model.config.preprocessing.anatomy != "brain":
        return case.brain_mask
    from mpunet.anatomy.brain.extraction import predict_brain_mask
    from mpunet.anatomy.brain.preparation import COARSE_SPACING_MM

    volume, _ = sanitize_volume(case.reference_scan, True)
    return predict_brain_mask(resample_isotropic(volume, COARSE_SPACING_MM)).binary


def _create_localizer(
    case: LabelledCase, brain: Volume | None, tumour: Volume
) -> tuple[Localizer | None, tuple[WarningRecord, ...]]:
    """Register the atlas if there is a brain and a tumour; a failure gives a warning instead."""
    if brain is None or not tumour.array.any():
        return None, ()
    brain_dice = 0.0
    if brain.nonzero_ml >= _MIN_BRAIN_ML:
        keys = [case.reference, *(key for key in case.study if key != case.reference)]
        registration = register_atlas([case.get_aligned_volume(k) for k in keys], brain, tumour)
        brain_dice = registration.brain_dice
        if brain_dice >= _MIN_BRAIN_DICE:
            localizer = Localizer(registration)
            warnings = _check_inside_brain(localizer.compute_outside_fraction(tumour))
            return None if warnings else localizer, warnings
    message = (
        f"The atlas does not fit this brain (Dice {brain_dice:.2f}, below {_MIN_BRAIN_DICE}), so "
        "the location is omitted: check that the scan shows a whole adult brain."
    )
    return None, (WarningRecord("atlas_mismatch", message, {"dice": brain_dice}),)


def _check_inside_brain(outside_fraction: float) -> tuple[WarningRecord, ...]:
    if outside_fraction <= _MAX_OUTSIDE_FRACTION:
        return ()
    message = (
        f"{outside_fraction:.0%} of the labels lie outside the brain, so the location is omitted: "
        "check that they belong to this study."
    )
    return (WarningRecord("labels_outside_brain", message, {"fraction": outside_fraction}),)


def _describe_lesion(
    lesion: Measurement, keys: Sequence[str], localizer: Localizer | None
) -> dict[str, Any]:
    location = (
        localizer.describe_point(lesion.centre_lps) if localizer and lesion.centre_lps else None
    )
    return {key: getattr(lesion, key) for key in (*keys, *_POSITION_KEYS)} | {"location": location}


def _sort_regions(location: Location) -> list[str]:
    return sorted(location.lobes, key=location.lobes.__getitem__, reverse=True)


def _summarise_location(location: Location) -> str:
    first, second = _sort_regions(location)[:2]
    names = f"{first}, {second}" if location.lobes[second] >= _MIN_HEADLINE_FRACTION else first
    return f"{location.side.capitalize()} {names}"


def _format_side(location: Location) -> str:
    left = location.left_fraction
    if location.side == "bilateral":
        return f"{left:.0%} L, {1 - left:.0%} R"
    fraction = f"{max(left, 1 - left):.0%}"
    return location.side if fraction == "100%" else f"{fraction} {location.side}"


def _format_distance(distance_mm: float | None) -> str:
    if distance_mm is None:
        return "unknown"
    return f"{max(distance_mm, 1):.0f} mm" if distance_mm else "reaches it"


def _build_location_table(locations: Mapping[str, Location]) -> Table:
    columns = list(locations.values())
    rows = [
        ("Side", *map(_format_side, columns)),
        ("Crosses the midline", *(format_boolean(c.crosses_midline) for c in columns)),
        ("To precentral gyrus", *(_format_distance(c.precentral_distance_mm) for c in columns)),
    ]
    rows += [
        (name.capitalize(), *(f"{column.lobes[name]:.0%}" for column in columns))
        for name in _sort_regions(columns[0])
        if max(column.lobes[name] for column in columns) >= _MIN_PRINTED_FRACTION
    ]
    return Table("Location (approximate)", tuple(rows), ("", *locations))


def _format_lesion(lesion: Mapping[str, Any]) -> tuple[str, ...]:
    return (
        lesion["name"],
        lesion["location"] or "",
        format_volume(lesion["volume_ml"]),
        format_diameters(lesion["longest_axial_mm"], lesion["perpendicular_mm"]),
    )


def _build_rano_table(lesions: Sequence[Mapping[str, Any]], sum_mm2: float) -> Table:
    title = "Enhancing lesions (RANO)"
    if not lesions:
        return Table(title, (("None",),))
    ordered = sorted(lesions, key=lambda lesion: not lesion["measurable"])
    rows = [
        (*_format_lesion(e), f"{e['product_mm2']:.0f} mm²", format_boolean(e["measurable"]))
        for e in ordered[:_MAX_PRINTED_LESIONS]
    ]
    if omitted := ordered[_MAX_PRINTED_LESIONS:]:
        measurable_count = sum(lesion["measurable"] for lesion in omitted)
        volume = format_volume(sum(lesion["volume_ml"] for lesion in omitted))
        rows.append(
            (
                f"{len(omitted)} smaller ones",
                "",
                volume,
                "",
                "",
                f"{measurable_count} of {len(omitted)}",
            )
        )
    if sum(lesion["measurable"] for lesion in lesions) > 1:
        rows.append(("Sum of the measurable", "", "", "", f"{sum_mm2:.0f} mm²", ""))
    return Table(title, tuple(rows), ("", "Centre", "Volume", "Diameters", "Product", "Measurable"))


def _build_outline_table(lesions: Sequence[Mapping[str, Any]], count: int) -> Table:
    rows = [_format_lesion(lesion) for lesion in lesions[:_MAX_PRINTED_LESIONS]]
    if count > len(rows):
        rows.append((f"{count - len(rows)} smaller ones", "", "", ""))
    if not rows:
        return Table("Lesions", (("None",),))
    return Table(
        "Lesions (outline, not RANO)", tuple(rows), ("", "Centre", "Volume", "Axial diameters")
    )


def _choose_key_images(
    case: LabelledCase, brain: Volume, tumour: Volume, measured: Measurement | None
) -> tuple[KeyImage, ...]:
    """Show the reference through `measured`, and the last sequence through the largest sections."""
    grid = crop_to_foreground(brain).grid
    size_mm = float(np.max(grid.spacing_mm * grid.shape)) + _VIEW_MARGIN_MM
    normals = tumour.grid.get_covering_grid(1.0).index_to_lps[:3, :3].T
    areas = [tumour.array.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))]
    widest = tumour.grid.to_lps(np.array([area.argmax() for area in areas]))
    others = [key for key in case.model.config.task.sequence_keys if key in case.study]
    others.remove(case.reference)
    rows = [(case.reference, measured), *((key, None) for key in others[-1:])]
    images = []
    for key, lesion in rows:
        offset = (np.array(lesion.centre_lps) if lesion else widest) - grid.centre_lps
        for normal, plane in zip(normals, get_args(Plane), strict=True):
            centre = to_point(grid.centre_lps + normal * (offset @ normal))
            diameters = lesion.diameters_lps if lesion and plane == "axial" else ()
            images.append(KeyImage(key, plane, centre, size_mm, diameters))
    return tuple(images)
