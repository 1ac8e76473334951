"""Correcting head motion between sequences, and checking that they show the same head."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.anatomy.brain.extraction import MIN_BRAIN_ML, BrainMask, predict_brain_mask
from mpunet.imaging.registration import register_rigid
from mpunet.imaging.resampling import resample_volume, sample_mask_points
from mpunet.imaging.similarity import GradientSimilarityMetric, MutualInformationMetric
from mpunet.imaging.volume import Points, Transform, Volume
from mpunet.utils.parallel import map_in_threads

_METRIC_POINT_COUNT = 6000
_EDGE_POINT_COUNT = 10_000

# Edge similarities after registration. Another patient's scan seldom reaches the first, or the
# second with any of several sequences. A mirror image stays below the last.
_MIN_SIMILARITY = 0.04
_MIN_BEST_SIMILARITY = 0.06
_GOOD_SIMILARITY = 0.05
_MAX_MIRRORED_SIMILARITY = 0.1
# Another transform is preferred only if it multiplies the similarity by this.
_MIN_SIMILARITY_GAIN = 1.5

_MASK_DILATION_VOXELS = 3
_MIDLINE_HALF_WIDTH_MM = 14.0
_MIN_CENTROID_SHIFT_MM = 5.0


class Registration(NamedTuple):
    """The outcome of registering one scan.

    Attributes:
        transform: From the scan's LPS space to the reference's.
        similarity: Of the cortical edges under that transform.
        is_mirrored: The scan matches far better with left and right exchanged.
        best_similarity: The highest with any sequence that matches the reference well;
            None if there is no such sequence, or if `similarity` suffices.
    """

    transform: Transform
    similarity: float
    is_mirrored: bool = False
    best_similarity: float | None = None

    @property
    def is_match(self) -> bool:
        if self.best_similarity is None:
            return self.similarity >= _MIN_SIMILARITY and not self.is_mirrored
        return self.best_similarity >= _MIN_BEST_SIMILARITY and not self.is_mirrored


class BrainRegistration:
    """Registers scans rigidly to a reference scan of the brain.

    Args:
        fixed: The reference, at a coarse isotropic spacing and without coil gain.
        brain: The reference's brain.
        points: Sample positions within it.
    """

    def __init__(self, fixed: Volume, brain: BrainMask, points: Points) -> None:
        self.fixed, self.brain = fixed, brain
        self.information = MutualInformationMetric(fixed, points[:_METRIC_POINT_COUNT])
        # Any two brains share their outline, their midline and roughly their ventricles.
        interior_points = sample_mask_points(brain.interior)
        midline_mm = interior_points[:, 0].mean()
        self.reflection = np.diag([-1.0, 1, 1, 1])
        self.reflection[0, 3] = 2 * midline_mm
        offsets_mm = np.abs(interior_points[:, 0] - midline_mm)
        lateral_points = interior_points[offsets_mm > _MIDLINE_HALF_WIDTH_MM]
        self.edges = GradientSimilarityMetric(fixed, lateral_points[:_EDGE_POINT_COUNT])

    def register_all(self, volumes: Mapping[str, Volume]) -> dict[str, Registration]:
        """Apply `register` to each of `volumes`, and compare weak matches with the strong ones.

        FLAIR, above all, can share few edges with T1ce but many with T2.
        """
        results = map_in_threads(lambda key: self.register(volumes[key]), volumes)
        weak_keys = [key for key, r in results.items() if r.similarity < _MIN_BEST_SIMILARITY]
        registered = {key: volumes[key].apply_transform(r.transform) for key, r in results.items()}
        metrics = {
            key: GradientSimilarityMetric(registered[key], self.edges.points)
            for key, result in results.items()
            if weak_keys and result.similarity >= _GOOD_SIMILARITY and not result.is_mirrored
        }
        for key in weak_keys:
            similarities = [
                m.compute_similarity(registered[key]) for k, m in metrics.items() if k != key
            ]
            results[key] = results[key]._replace(best_similarity=max(similarities, default=None))
        return results

    def register(self, moving: Volume) -> Registration:
        """Align a scan with the reference, unless it is aligned already.

        Args:
            moving: Resampled and corrected like the reference.

        Returns:
            The transform, and how well the scan then matches.
        """
        best = self._evaluate(moving, np.eye(4))
        if not self.information.is_aligned(moving):
            moved = self._evaluate(moving, self._register_multistart(moving))
            # Mutual information can mislead where the reference has little contrast.
            if best.similarity < max(_MIN_SIMILARITY_GAIN * moved.similarity, _MIN_SIMILARITY):
                best = moved
        if best.similarity >= _MAX_MIRRORED_SIMILARITY:
            return best
        # Scans that were stripped with one mask have the same outline, even if the head had moved.
        interior = self._resample_mask(self.brain.interior)
        if best.similarity < _GOOD_SIMILARITY:
            refined = self._evaluate(moving, self._register_from(best.transform, moving, interior))
            if refined.similarity > max(_MIN_SIMILARITY_GAIN * best.similarity, _GOOD_SIMILARITY):
                best = refined
        start = self.reflection @ best.transform
        mirrored = self._evaluate(moving, self._register_from(start, moving, interior))
        limit = max(_MIN_SIMILARITY_GAIN * best.similarity, _GOOD_SIMILARITY)
        return best._replace(is_mirrored=mirrored.similarity > limit)

    def _evaluate(self, moving: Volume, transform: Transform) -> Registration:
        similarity = self.edges.compute_similarity(moving.apply_transform(transform))
        return Registration(transform, similarity)

    def _register_multistart(self, moving: Volume) -> Transform:
        """Register from the headers and, if the edges do not match, from the brains' centroids."""
        mask = self._resample_mask(self.brain.probability)
        mask = ndimage.binary_dilation(mask, iterations=_MASK_DILATION_VOXELS)
        transforms = [np.eye(4), self._register_from(np.eye(4), moving, mask)]
        if self._evaluate(moving, transforms[-1]).similarity < _GOOD_SIMILARITY:
            shift = _align_centroids(moving, self.brain)
            if np.linalg.norm(shift[:3, 3]) >= _MIN_CENTROID_SHIFT_MM:
                transforms.append(self._register_from(shift, moving, mask))
        metric = self.information
        return max(transforms, key=lambda t: metric.compute_information(moving.apply_transform(t)))

    def _register_from(
        self, start: Transform, moving: Volume, mask: NDArray[np.bool_]
    ) -> Transform:
        return np.asarray(register_rigid(self.fixed, mask, moving.apply_transform(start)) @ start)

    def _resample_mask(self, mask: Volume) -> NDArray[np.bool_]:
        return resample_volume(mask, self.fixed.grid) > 0.5


def _align_centroids(moving: Volume, fixed_brain: BrainMask) -> Transform:
    """Return the translation between the brains' centroids; none if `moving` shows no brain."""
    moving_brain, transform = predict_brain_mask(moving), np.eye(4)
    if moving_brain.volume_ml >= MIN_BRAIN_ML:
        fixed_centroid, moving_centroid = (
            mask.grid.to_lps(np.argwhere(mask.array).mean(0))
            for mask in (fixed_brain.binary, moving_brain.binary)
        )
        transform[:3, 3] = fixed_centroid - moving_centroid
    return transform
