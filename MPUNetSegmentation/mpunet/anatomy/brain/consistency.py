"""Checking that a study's sequences show a brain, the same one, and equally much of it."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from mpunet.anatomy.brain.coregistration import Registration
from mpunet.anatomy.brain.extraction import BrainMask, extract_brain
from mpunet.imaging.resampling import interpolate_at_points, sample_mask_points
from mpunet.imaging.volume import Points, Volume
from mpunet.transforms.input_validation import SanitizedStudy, find_covered_points
from mpunet.utils.errors import CheckFailure

# The shell lies beyond the rim by which the masks of two stripped scans can differ.
_SHELL_GAP_VOXELS, _SHELL_VOXELS = 2, 4
_SHELL_POINT_COUNT = 4000
_MIN_UNCOVERED_SHELL_FRACTION = 0.04
_MIN_REFERENCE_COVERAGE = 0.88

# The median relative difference between points this far apart: under 0.016 in water phantoms,
# and over 0.026 in any sequence of a brain.
_TEXTURE_OFFSET_MM = (6.0, 6.0, 0.0)
_MIN_TEXTURE = 0.02
_TEXTURE_POINT_COUNT = 2000


def check_texture(
    study: SanitizedStudy, volumes: Mapping[str, Volume], brain: BrainMask
) -> list[CheckFailure]:
    """Return a "no_brain" failure if all `volumes`, free of coil gain, are uniform in `brain`."""
    points = sample_mask_points(brain.interior)[:_TEXTURE_POINT_COUNT]
    for volume in volumes.values():
        values = interpolate_at_points(volume, points)
        differences = np.abs(values - interpolate_at_points(volume, points + _TEXTURE_OFFSET_MM))
        valid = np.isfinite(differences) & (values != 0)
        if valid.any() and np.median(differences[valid]) >= _MIN_TEXTURE * np.median(values[valid]):
            return []
    cause = f"{study.sources[study.reference]} shows no brain, but a uniform object"
    return [CheckFailure("no_brain", cause, "provide an MRI scan of the head")]


def check_same_head(
    study: SanitizedStudy, registrations: Mapping[str, Registration]
) -> list[CheckFailure]:
    """Find the sequences whose cortical edges do not match those of the majority.

    Args:
        study: Names the sequences in messages.
        registrations: Of each other sequence to the reference.

    Returns:
        At most one "anatomy_mismatch" failure. Without a majority, no drop resolves it.
    """
    mismatched = [key for key, result in registrations.items() if not result.is_match]
    if not mismatched:
        return []
    matched = [study.reference, *(key for key in registrations if key not in mismatched)]
    minority, majority = sorted([mismatched, matched], key=len)
    first, second = (" and ".join(study.sources[k] for k in keys) for keys in (minority, majority))
    cause = f"{first} could not be aligned with {second}, as if distorted or of another patient"
    remedy = "check that all scans show the same head"
    if any(result.is_mirrored for result in registrations.values()):
        cause = f"{first} is mirrored left to right, compared with {second}"
        remedy = "convert the scans from DICOM again"
    sequences = tuple(minority) if len(minority) < len(majority) else ()
    values = {"edge_similarity": {key: result.similarity for key, result in registrations.items()}}
    return [CheckFailure("anatomy_mismatch", cause, remedy, sequences, values)]


def check_reference_coverage(
    study: SanitizedStudy, volumes: Mapping[str, Volume], brain: BrainMask
) -> list[CheckFailure]:
    """Check that no other sequence shows much more of the brain than the reference does.

    Args:
        study: Names the sequences in messages.
        volumes: Registered, at a coarse spacing; the reference is among them.
        brain: The reference's brain.

    Returns:
        At most one "partial_coverage" failure, of the reference.
    """
    shell_points = _sample_shell_points(brain)
    uncovered = ~find_covered_points(volumes[study.reference], shell_points)
    fractions = {
        key: np.mean(uncovered & find_covered_points(volume, shell_points))
        for key, volume in volumes.items()
    }
    key = max(fractions, key=fractions.__getitem__)
    # This spares most studies a second brain extraction.
    if fractions[key] < _MIN_UNCOVERED_SHELL_FRACTION:
        return []
    other_brain = extract_brain(volumes[key])
    if other_brain is None:
        return []
    points = sample_mask_points(other_brain.interior)
    coverage = float(np.mean(find_covered_points(volumes[study.reference], points)))
    if coverage >= _MIN_REFERENCE_COVERAGE:
        return []
    cause = (
        f"{study.sources[study.reference]} covers only {coverage:.0%} of the brain that "
        f"{study.sources[key]} shows"
    )
    remedy, values = "provide it with all its slices", {"coverage": coverage}
    return [CheckFailure("partial_coverage", cause, remedy, (study.reference,), values)]


def _sample_shell_points(brain: BrainMask) -> Points:
    """Sample a layer about a centimetre outside the brain, also beyond the grid of its mask."""
    mask = np.pad(brain.binary.array, _SHELL_VOXELS)
    mask = ndimage.binary_dilation(mask, iterations=_SHELL_GAP_VOXELS)
    shell = ndimage.binary_dilation(mask, iterations=_SHELL_VOXELS - _SHELL_GAP_VOXELS) & ~mask
    grid = brain.binary.grid.crop_to_box(tuple(slice(-_SHELL_VOXELS, n) for n in mask.shape))
    return sample_mask_points(Volume(shell, grid.index_to_lps))[:_SHELL_POINT_COUNT]
