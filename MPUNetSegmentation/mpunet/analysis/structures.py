"""The structures that an export contains: labels, their unions, a margin and the user's own."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.analysis.label_origin import get_algorithm_type
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.margin import dilate_mask, get_margin_voxels
from mpunet.imaging.resampling import resample_labels, resample_volume
from mpunet.imaging.volume import Box, Grid, Volume, get_bounding_box
from mpunet.models.config import Label
from mpunet.models.labels import get_region_mask
from mpunet.utils.errors import WarningRecord

StructureKind = Literal["label", "region", "margin", "extra"]

_REGION_COLORS = ((60, 200, 90), (255, 160, 40), (200, 80, 220), (70, 120, 255))
_MARGIN_COLOR = (255, 230, 0)
_EMPTY_BOX = (slice(0, 0),) * 3


@dataclass(frozen=True, eq=False)
class Structure:
    """A named mask.

    Attributes:
        label: Its name, colour and terminology. The value has a meaning for a "label" alone.
        kind: A "region" is a union of labels, and an "extra" a segment of the user's.
        algorithm_type: "AUTOMATIC", "SEMIAUTOMATIC" or "MANUAL", as in DICOM.
        grid: The whole grid, which all structures of an export share.
        box: The bounding box of the mask in `grid`; of size 0 if the mask is empty.
        cropped_mask: The voxels in `box`.
    """

    label: Label
    kind: StructureKind
    algorithm_type: str
    grid: Grid
    box: Box
    cropped_mask: NDArray[np.bool_]

    @property
    def cropped_volume(self) -> Volume:
        return Volume(self.cropped_mask, self.grid.crop_to_box(self.box).index_to_lps)

    def build_mask(self) -> NDArray[np.bool_]:
        """Return the mask on the whole grid."""
        mask = np.zeros(self.grid.shape, bool)
        mask[self.box] = self.cropped_mask
        return mask


def build_structures(
    case: LabelledCase, grid: Grid, foreground: Label, margin_mm: float = 0.0
) -> tuple[list[Structure], list[WarningRecord]]:
    """List all structures of a case.

    Args:
        case: Its brain mask, if it has one, confines the margin.
        grid: The reference scan's grid, in any axis order.
        foreground: The name of the union of the labels, unless the model has a region for it, and
            the terminology of every union.
        margin_mm: The width of a margin around that union; 0 for none.

    Returns:
        The union of all labels, the inner regions, the labels, the margin and the extra segments,
        with unique names; and a warning if the margin is cut off.
    """
    box, labels = _resample_to_box(case.labels, grid)
    algorithm_type = get_algorithm_type(case.origin)

    def select(label: Label, kind: StructureKind, values: Sequence[int]) -> Structure:
        mask = get_region_mask(labels, values)
        return Structure(label, kind, algorithm_type, grid, *_crop_mask(box, mask))

    all_values = tuple(segment.value for segment in case.segments)
    unions = [(r.name, r.values) for r in case.regions] or [(foreground.name, all_values)]
    structures = [
        select(Label(1, name, color, foreground.terminology), "region", values)
        for (name, values), color in zip(unions, itertools.cycle(_REGION_COLORS))
        if len(values) > 1
    ]
    structures += [select(segment, "label", [segment.value]) for segment in case.segments]
    warnings: list[WarningRecord] = []
    if margin_mm:
        margin, warnings = _build_margin(structures[0], margin_mm, case)
        structures.append(margin)
    for extra in case.extra_segments:
        mask_box, mask = _resample_to_box(extra.mask, grid)
        structures.append(
            Structure(extra.label, "extra", "MANUAL", grid, *_crop_mask(mask_box, mask != 0))
        )
    return _deduplicate_names(structures), warnings


def _resample_to_box(volume: Volume, grid: Grid) -> tuple[Box, NDArray[np.uint8]]:
    """Return a box of `grid` that contains the foreground of `volume`, and the values in it."""
    if not volume.array.any():
        return _EMPTY_BOX, np.zeros((0, 0, 0), np.uint8)
    cropped = volume.crop_to_box(get_bounding_box(volume.array != 0))
    # Without a border of background, interpolation would fill the box to its faces.
    padded_grid = cropped.grid.crop_to_box(tuple(slice(-1, n + 1) for n in cropped.array.shape))
    padded = Volume(np.pad(cropped.array.astype(np.uint8), 1), padded_grid.index_to_lps)
    box = grid.get_box_around(padded_grid)
    if any(extent.start >= extent.stop for extent in box):
        return _EMPTY_BOX, np.zeros((0, 0, 0), np.uint8)
    return box, resample_labels(padded, grid.crop_to_box(box))


def _crop_mask(box: Box, mask: NDArray[np.bool_]) -> tuple[Box, NDArray[np.bool_]]:
    """Shrink `box`, whose voxels are `mask`, to their bounding box."""
    inner_box = get_bounding_box(mask) if mask.any() else _EMPTY_BOX
    shifted_box = tuple(
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip(box, inner_box, strict=True)
    )
    return shifted_box, mask[inner_box]


def _build_margin(
    whole: Structure, margin_mm: float, case: LabelledCase
) -> tuple[Structure, list[WarningRecord]]:
    name = f"{whole.label.name} + {margin_mm:g} mm"
    label = Label(1, name, _MARGIN_COLOR, whole.label.terminology)
    margin = dataclasses.replace(whole, label=label, kind="margin")
    if not whole.cropped_mask.size:
        return margin, []
    grid = whole.grid
    radii = get_margin_voxels(margin_mm, grid.spacing_mm).tolist()
    reach = [slice(e.start - r, e.stop + r) for e, r in zip(whole.box, radii, strict=True)]
    box = tuple(
        slice(max(extent.start, 0), min(extent.stop, size))
        for extent, size in zip(reach, grid.shape, strict=True)
    )
    source = whole.build_mask()[box]
    mask = dilate_mask(source, margin_mm, grid.spacing_mm)
    if case.brain_mask is not None:
        brain = _resample_brain(case.brain_mask, case.reference_scan.volume, grid.crop_to_box(box))
        mask = source | (mask & brain)
    is_truncated = any(
        (extent.start < 0 and mask.take(0, axis).any())
        or (extent.stop > size and mask.take(-1, axis).any())
        for axis, (extent, size) in enumerate(zip(reach, grid.shape, strict=True))
    )
    message = f"'{name}' reaches the edge of the scan, and is cut off there."
    warning = WarningRecord("truncated_margin", message, {"margin_mm": margin_mm})
    box, mask = _crop_mask(box, mask)
    return dataclasses.replace(margin, box=box, cropped_mask=mask), [warning] * is_truncated


def _resample_brain(brain_mask: Volume, scan: Volume, grid: Grid) -> NDArray[np.bool_]:
    # The mask is coarse, whereas a skull-stripped scan is zero exactly outside the brain.
    is_nonzero = resample_volume(scan.crop_to_box(scan.grid.get_box_around(grid)), grid) != 0
    return np.asarray((resample_volume(brain_mask, grid) > 0.5) & _fill_holes(is_nonzero))


def _fill_holes(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Unlike `binary_fill_holes`, which iterates a dilation, this takes linear time."""
    components, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return np.asarray(components[1:-1, 1:-1, 1:-1] != components[0, 0, 0])


def _deduplicate_names(structures: Sequence[Structure]) -> list[Structure]:
    """Number repeated names, which planning systems reject. The model's labels keep theirs."""
    used_names = {s.label.name.casefold() for s in structures if s.kind == "label"}
    unique = []
    for structure in structures:
        name = structure.label.name
        if structure.kind != "label":
            candidates = (f"{name} {n}" if n > 1 else name for n in itertools.count(1))
            name = next(text for text in candidates if text.casefold() not in used_names)
            used_names.add(name.casefold())
        label = dataclasses.replace(structure.label, name=name)
        unique.append(dataclasses.replace(structure, label=label))
    return unique
