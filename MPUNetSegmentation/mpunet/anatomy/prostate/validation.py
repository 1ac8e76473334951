"""The checks of a prostate study, before and after it is segmented."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.anatomy.brain.extraction import MAX_BRAIN_ML, MIN_BRAIN_ML, predict_brain_mask
from mpunet.anatomy.classifier import LogProbabilities, load_classifier
from mpunet.anatomy.prostate.pelvis_features import extract_pelvis_features, sample_patch
from mpunet.imaging.resampling import resample_isotropic, resample_volume
from mpunet.imaging.volume import Grid, Volume
from mpunet.models.registry import AUXILIARY_DIRECTORY
from mpunet.transforms.field_of_view import FieldOfView, check_field_of_view
from mpunet.transforms.input_validation import SanitizedStudy
from mpunet.transforms.preprocessing import normalize_intensity
from mpunet.utils.errors import CheckFailure, CheckOutcome

CLASSIFIER_FILE = AUXILIARY_DIRECTORY / "pelvis_classifier.npz"
EXPECTED_CLASS = "t2"
NO_GLAND_CLASS = "other"

_MAX_T2_PIXEL_MM = 1.5
_CENTRAL_REGION_MM = 80
# The slice count of a thick-slice series, which is its extent in mm once its spacing is lost.
_MAX_LOST_SPACING_EXTENT_MM = 45
_MIN_GLAND_ML = 5.0
_SLICE_SIDES = (["inferior"], ["superior"], ["inferior", "superior"])

# ADC maps have far less fine detail than T2 scans.
_MAX_ADC_TO_T2_DETAIL_RATIO = 1.15

# The natural logarithm of the odds against an upright T2 scan, above which the check fails.
_WRONG_CLASS_LOG_ODDS = 4.0
_CLEAR_LOG_PROBABILITY = -0.1
_ORIENTATION_FAULTS = {
    "flipped_rows": "anterior and posterior exchanged",
    "flipped_slices": "superior and inferior exchanged",
    "rotated": "rows and columns exchanged",
}


def check_prostate_study(study: SanitizedStudy) -> list[CheckFailure]:
    """Check that the reference can be an axial T2 of the pelvis.

    Args:
        study: From `sanitize_study`.

    Returns:
        At most one failure: the reference has lost its spacing, shows a brain, has coarse axial
        pixels or is swapped with ADC.
    """
    t2, source = study.volumes[study.reference], study.sources[study.reference]
    spacing_mm, slice_count = t2.grid.spacing_mm, min(t2.array.shape)
    if np.allclose(spacing_mm, 1) and slice_count <= _MAX_LOST_SPACING_EXTENT_MM:
        cause = (
            f"{source} has a spacing of exactly 1 x 1 x 1 mm and spans only {slice_count} mm, so "
            "its header has probably lost the voxel spacing"
        )
        return [CheckFailure("lost_spacing", cause, "convert it from DICOM again")]
    if _shows_brain(t2):
        cause = f"{source} shows a brain or another round object"
        return [CheckFailure("wrong_anatomy", cause, "provide a T2 scan of the prostate")]
    if (pixel_mm := spacing_mm[1:].max()) > _MAX_T2_PIXEL_MM:
        cause = (
            f"{source} has axial pixels of {pixel_mm:.1f} mm, like an ADC map or a sagittal or "
            "coronal scan"
        )
        return [CheckFailure("coarse_pixels", cause, "provide the axial T2")]
    if "adc" in study.volumes:
        grid = _get_central_grid(t2.grid)
        adc_detail, t2_detail = (_compute_fine_detail(v, grid) for v in (study.volumes["adc"], t2))
        if adc_detail > _MAX_ADC_TO_T2_DETAIL_RATIO * t2_detail:
            cause = f"{study.sources['adc']} (ADC) has finer detail than {source} (T2)"
            return [CheckFailure("sequences_swapped", cause, "check which sequence is which")]
    return []


def check_gland(
    labels: Volume, t2: Volume, field_of_view: FieldOfView, source: str
) -> list[CheckOutcome]:
    """Check that a segmented gland is whole, and lies in an upright T2 scan of the pelvis.

    Args:
        labels: The zones, which may be empty.
        t2: The reference on the model's grid.
        field_of_view: The reference's.
        source: Names the reference in messages.

    Returns:
        The failures, the most probable cause first, and any warning.
    """
    has_gland = labels.nonzero_ml >= _MIN_GLAND_ML
    centre = t2.grid.centre_lps
    if has_gland:
        centre = labels.grid.to_lps(np.argwhere(labels.array).mean(axis=0))
    name = choose_pelvis_class(_classify_patch(t2, centre))
    edge_outcomes = check_field_of_view(labels, field_of_view, source, "gland")
    if name == "adc":
        cause = f"{source} is given as T2 but looks like an ADC map"
        return [CheckFailure("sequence_mismatch", cause, "provide the axial T2"), *edge_outcomes]
    failures = []
    # Without a gland, the patch may be centred on anything.
    if name in _ORIENTATION_FAULTS and (has_gland or name != "flipped_slices"):
        cause = (
            f"The anatomy in {source} contradicts its header's orientation, with "
            f"{_ORIENTATION_FAULTS[name]}"
        )
        failures.append(CheckFailure("wrong_orientation", cause, "convert it from DICOM again"))
    elif name == NO_GLAND_CLASS or not has_gland:
        cause = f"{source} shows no prostate ({labels.nonzero_ml:.1f} mL found)"
        remedy = "check that it is an axial T2 that covers the gland, with the right voxel spacing"
        failures.append(CheckFailure("no_gland", cause, remedy))
    # Missing slices mislead the classifier about all but the axes within a slice.
    lacks_slices = any(outcome.values["sides"] in _SLICE_SIDES for outcome in edge_outcomes)
    if has_gland and lacks_slices and name in (NO_GLAND_CLASS, "flipped_slices"):
        return [*edge_outcomes, *failures]
    return [*failures, *edge_outcomes]


def choose_pelvis_class(scores: LogProbabilities) -> str:
    """Return EXPECTED_CLASS unless `scores` clearly exclude it; then the most probable class."""
    if scores[EXPECTED_CLASS] > -_WRONG_CLASS_LOG_ODDS:
        return EXPECTED_CLASS
    return max(scores, key=scores.__getitem__)


def _classify_patch(volume: Volume, centre_lps: NDArray[np.float64]) -> LogProbabilities:
    features = extract_pelvis_features(sample_patch(volume, centre_lps))
    return load_classifier(CLASSIFIER_FILE).predict_log_probabilities(features)


def _shows_brain(volume: Volume) -> bool:
    # Brain extraction takes an eighth of a run, so a clear pelvis skips it.
    if _classify_patch(volume, volume.grid.centre_lps)[EXPECTED_CLASS] > _CLEAR_LOG_PROBABILITY:
        return False
    return (
        MIN_BRAIN_ML <= predict_brain_mask(resample_isotropic(volume, 3)).volume_ml <= MAX_BRAIN_ML
    )


def _compute_fine_detail(volume: Volume, grid: Grid) -> float:
    """Return the ratio of the in-plane variation below 1 mm to that between 1 and 3 mm."""
    image = resample_volume(normalize_intensity(volume, "centre"), grid)
    blurred_1mm, blurred_3mm = (ndimage.gaussian_filter(image, (0, mm, mm)) for mm in (1, 3))
    fine_band, coarse_band = image - blurred_1mm, blurred_1mm - blurred_3mm
    return float(np.abs(fine_band).mean() / (np.abs(coarse_band).mean() or 1))


def _get_central_grid(t2_grid: Grid) -> Grid:
    grid = t2_grid.get_covering_grid((t2_grid.spacing_mm[0], 1, 1))
    margins = [0, *(max(size - _CENTRAL_REGION_MM, 0) // 2 for size in grid.shape[1:])]
    box = tuple(slice(m, size - m) for m, size in zip(margins, grid.shape, strict=True))
    return grid.crop_to_box(box)
