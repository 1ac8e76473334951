"""The brain's input stage: scans become like the training data, aligned and skull-stripped."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from mpunet.anatomy.brain.consistency import (
    check_reference_coverage,
    check_same_head,
    check_texture,
)
from mpunet.anatomy.brain.coregistration import BrainRegistration, Registration
from mpunet.anatomy.brain.extraction import BrainMask, extract_brain, trace_stripped_brain
from mpunet.anatomy.brain.sequence_classifier import (
    check_brain_tissue,
    check_sequence_types,
    classify_sequences,
)
from mpunet.imaging.bias_field import estimate_bias_field
from mpunet.imaging.resampling import resample_isotropic, resample_volume, sample_mask_points
from mpunet.imaging.volume import Points, Transform, Volume, expand_box, get_bounding_box
from mpunet.transforms.input_validation import (
    AlignedStudy,
    SanitizedStudy,
    align_by_headers,
    check_coverage,
    find_covered_points,
)
from mpunet.utils.errors import CheckFailure, CheckOutcome, WarningRecord, split_outcomes

# Extraction, registration and classification run at this spacing.
COARSE_SPACING_MM = 2.0

# Below 0.5, because removing cortex costs more than keeping some dura.
_MASK_THRESHOLD = 0.2

# A scan whose foreground is this much larger than the brain has a skull or a noisy background.
_UNSTRIPPED_VOLUME_RATIO = 1.25
_ADULT_BRAIN_ML = (850, 2200)
_THICK_SLICE_MM = 2.5
# A stripped scan keeps a gain ramp like the training data's; over this range, it is removed.
_GAIN_SLOPE_PER_MM = (0.007, 0.008)

# Fractions of the brain that a sequence covers.
_MIN_REGISTRATION_COVERAGE = 0.3
_MIN_COVERAGE = 0.5
_FULL_COVERAGE = 0.9


def prepare_brain_study(study: SanitizedStudy) -> AlignedStudy:
    """Extract the brain, register the sequences, check their types and remove the skull.

    Args:
        study: From `sanitize_study`. Scans that are aligned and stripped pass unchanged.

    Returns:
        The masked volumes, with their transforms, the brain mask and the checks' outcomes.
    """
    reference = study.reference
    coarse = {key: resample_isotropic(v, COARSE_SPACING_MM) for key, v in study.volumes.items()}
    brain = _locate_brain(study, coarse[reference])
    if brain is None:
        cause = f"{study.sources[reference]} shows no whole brain"
        failure = CheckFailure("no_brain", cause, "provide an MRI scan of the head", (reference,))
        return dataclasses.replace(align_by_headers(study), failures=(failure,))
    points = sample_mask_points(brain.binary)
    transforms, outcomes = _register_and_check(study, coarse, brain, points)
    volumes = {
        key: _prepare_volume(volume.apply_transform(transforms[key]), brain, points)
        for key, volume in study.volumes.items()
    }
    failures, warnings = split_outcomes([*_check_brain_volume(brain.volume_ml, study), *outcomes])
    return AlignedStudy(
        reference, study.field_of_view, volumes, transforms, warnings, brain.binary, failures
    )


def _locate_brain(study: SanitizedStudy, coarse_reference: Volume) -> BrainMask | None:
    """Return the brain of the reference of `study`; `coarse_reference` is at COARSE_SPACING_MM."""
    volume = study.volumes[study.reference]
    has_exact_outline = not (_has_thick_slices(volume) or study.field_of_view.cut_faces)
    outline = trace_stripped_brain(volume) if has_exact_outline else None
    return outline or extract_brain(coarse_reference)


def _register_and_check(
    study: SanitizedStudy, coarse: Mapping[str, Volume], brain: BrainMask, points: Points
) -> tuple[dict[str, Transform], list[CheckOutcome]]:
    """Register each sequence to the reference, and check its coverage, anatomy and type.

    Args:
        study: From `sanitize_study`.
        coarse: Its volumes at COARSE_SPACING_MM.
        brain: The reference's brain.
        points: Sample positions within it.

    Returns:
        Each sequence's transform, and the checks' outcomes with the most fundamental first.
    """
    reference = study.reference
    volumes, registrations = register_sequences(coarse, reference, brain, points)
    transforms = {key: np.eye(4) for key in volumes}
    transforms |= {key: result.transform for key, result in registrations.items()}
    volumes = {key: volume.apply_transform(transforms[key]) for key, volume in volumes.items()}
    coverage_outcomes = [
        outcome
        for key, volume in volumes.items()
        for outcome in check_coverage(study, key, volume, points, _MIN_COVERAGE, _FULL_COVERAGE)
    ]
    mismatches = check_same_head(study, registrations)
    # The remaining checks presume that a scan lies on the reference's brain.
    failed_keys = {k for f in split_outcomes(coverage_outcomes)[0] for k in f.sequences}
    failed_keys |= {key for key, result in registrations.items() if not result.is_match}
    usable = {key: v for key, v in volumes.items() if key == reference or key not in failed_keys}
    fine = {key: study.volumes[key].apply_transform(transforms[key]) for key in usable}
    scores = classify_sequences(usable, fine, reference, brain, study.acquisitions)
    return transforms, [
        *check_texture(study, volumes, brain),
        *check_brain_tissue(scores, study.sources),
        *mismatches,
        *coverage_outcomes,
        *check_reference_coverage(study, usable, brain),
        *check_sequence_types(scores, study.sources),
    ]


def register_sequences(
    coarse_volumes: Mapping[str, Volume], reference: str, brain: BrainMask, points: Points
) -> tuple[dict[str, Volume], dict[str, Registration]]:
    """Remove each scan's coil gain, and register those that overlap the reference.

    Args:
        coarse_volumes: By sequence key, at COARSE_SPACING_MM.
        reference: The reference's key.
        brain: The reference's brain.
        points: Sample positions within it.

    Returns:
        The corrected volumes, at their original positions, and the registrations.
    """
    volumes = {
        key: estimate_bias_field(volume, points).correct_volume(volume)
        for key, volume in coarse_volumes.items()
    }
    moving = {
        key: volume
        for key, volume in volumes.items()
        if key != reference
        and find_covered_points(volume, points[:2000]).mean() >= _MIN_REGISTRATION_COVERAGE
    }
    return volumes, BrainRegistration(volumes[reference], brain, points).register_all(moving)


def _check_brain_volume(volume_ml: float, study: SanitizedStudy) -> list[WarningRecord]:
    source = study.sources[study.reference]
    if _ADULT_BRAIN_ML[0] < volume_ml < _ADULT_BRAIN_ML[1]:
        return []
    message = (
        f"{source} shows {volume_ml:.0f} mL of brain, unlike a whole adult's: check the result."
    )
    values = {"sequence": study.reference, "volume_ml": volume_ml}
    return [WarningRecord("unusual_brain_volume", message, values)]


def _prepare_volume(volume: Volume, brain: BrainMask, points: Points) -> Volume:
    """Remove the skull and the coil's gain ramp, unless the scan is like the training data."""
    is_stripped = volume.nonzero_ml < _UNSTRIPPED_VOLUME_RATIO * brain.volume_ml
    if not is_stripped or _has_thick_slices(volume):
        volume = _apply_brain_mask(volume, brain)
    field, weight = estimate_bias_field(volume, points), 1.0
    if is_stripped:
        weight = float(np.interp(np.linalg.norm(field.slope_per_mm), _GAIN_SLOPE_PER_MM, (0, 1)))
    return field.to_ramp(weight).correct_volume(volume) if weight else volume


def _has_thick_slices(volume: Volume) -> bool:
    """Even in a stripped scan, these leave a dark partial-volume rim around the brain."""
    return bool(volume.grid.spacing_mm.max() >= _THICK_SLICE_MM)


def _apply_brain_mask(volume: Volume, brain: BrainMask) -> Volume:
    brain_box = expand_box(get_bounding_box(brain.binary.array), 1, brain.binary.array.shape)
    brain_grid = brain.binary.grid.crop_to_box(brain_box)
    cropped = volume.crop_to_box(volume.grid.get_box_around(brain_grid))
    if not cropped.array.any():  # it has failed the coverage check
        return volume
    mask = resample_volume(brain.probability, cropped.grid) > _MASK_THRESHOLD
    masked = Volume(cropped.array * mask, cropped.index_to_lps)
    return masked.crop_to_box(get_bounding_box(mask)) if masked.array.any() else volume
