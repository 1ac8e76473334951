"""The record that a report or an export takes: a study with its labels, corrected or not."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mpunet.imaging.study import Scan, Study
from mpunet.imaging.volume import Transform, Volume, get_bounding_box
from mpunet.models.config import Label, Region
from mpunet.models.registry import Model
from mpunet.utils.errors import InputError, WarningRecord

# "automatic" and "edited" need evidence: the labels equal, or differ from, the model's output.
LabelOrigin = Literal["automatic", "edited", "unknown"]

MAX_PSA = 100_000.0


@dataclass(frozen=True, eq=False)
class ExtraSegment:
    """A structure that the user added and did not assign to one of the model's labels.

    Attributes:
        label: Its name, colour and terminology; the value is not used.
        mask: A boolean volume in the reference's space, on any grid. It may overlap the labels.
    """

    label: Label
    mask: Volume


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledCase:
    """A study with labels in a model's convention.

    Attributes:
        model: The model whose label values, anatomy and measurements apply.
        study: The scans that were used, as they were provided, by sequence key.
        reference: The key of the sequence on whose grid the labels lie.
        labels: uint8 values of `segments`, on the reference's grid or a cropped part of it.
        segments: The labels that can occur.
        origin: Whether the labels are the model's unchanged output.
        transforms: By sequence key, from its own LPS space to the reference's. A sequence without
            an entry is positioned by its header.
        brain_mask: A boolean volume in the reference's space, on any grid; None if the model's
            anatomy extracts no brain, or if it was not kept.
        warnings: Their messages may contain `Scan.source`, so they may identify the patient.
        dropped_scans: The scans that the input checks left out, by sequence key.
        certainty: By region, of the model's output; empty if unknown.
        psa: The prostate-specific antigen in ng/mL, if known.
        extra_segments: Structures besides `segments`.

    Raises:
        InputError: `psa` is not in (0, MAX_PSA].
    """

    model: Model
    study: Study
    reference: str
    labels: Volume
    segments: tuple[Label, ...]
    origin: LabelOrigin
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    brain_mask: Volume | None = None
    warnings: tuple[WarningRecord, ...] = ()
    dropped_scans: Study = field(default_factory=dict)
    certainty: Mapping[str, float] = field(default_factory=dict)
    psa: float | None = None
    extra_segments: tuple[ExtraSegment, ...] = ()

    def __post_init__(self) -> None:
        check_psa(self.psa)

    @property
    def reference_scan(self) -> Scan:
        return self.study[self.reference]

    @property
    def regions(self) -> tuple[Region, ...]:
        """The model's nested regions, outermost first; none if the finding is undivided."""
        regions, values = self.model.config.task.regions, {s.value for s in self.segments}
        return regions if len(regions) > 1 and set(regions[0].values) <= values else ()

    def get_aligned_volume(self, key: str) -> Volume:
        """Return the voxels of the sequence `key`, positioned in the reference's space."""
        return self.study[key].volume.apply_transform(self.transforms.get(key, np.eye(4)))


def check_psa(psa: float | None) -> None:
    """Raise InputError unless `psa` is None or a plausible concentration in ng/mL."""
    if psa is not None and not 0 < psa <= MAX_PSA:
        raise InputError(f"psa must be in (0, {MAX_PSA:.0f}] ng/mL, got {psa}: correct or omit it.")


def compute_label_digest(labels: Volume) -> str:
    """Hash a label map's content, to tell later whether it was edited.

    Args:
        labels: Integer label values in [0, 255].

    Returns:
        32 hexadecimal digits, independent of the voxel order, the data type and the empty margin.
        The position is not hashed, because file formats round it differently.
    """
    digest = hashlib.sha256()
    if labels.array.any():
        array = labels.crop_to_box(get_bounding_box(labels.array != 0)).to_canonical().array
        digest.update("x".join(map(str, array.shape)).encode())
        digest.update(np.ascontiguousarray(array, np.uint8).data)
    return digest.hexdigest()[:32]
