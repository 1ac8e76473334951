"""Similarity metrics that judge whether two scans of different contrast are aligned."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special

from mpunet.imaging.resampling import interpolate_at_points
from mpunet.imaging.volume import Points, Volume

_BIN_COUNT = 16
# An offset of half this counts as aligned; the network is trained for that much.
_ALIGNMENT_PERTURBATION_MM = 3.5
_ROTATION_RADIUS_MM = 50.0  # a perturbing rotation displaces points at this radius as a shift does
_MIN_ALIGNED_INFORMATION = 0.12
_MIN_POINT_COUNT = 200
_BASELINE_DISPLACEMENT_MM = 5.0
_GRADIENT_STEPS_MM = 3.0 * np.eye(3)


class MutualInformationMetric:
    """The mutual information between a fixed volume and moving ones.

    Args:
        fixed: The volume that others are compared with.
        points: The LPS positions at which they are compared, (n, 3).
    """

    def __init__(self, fixed: Volume, points: Points) -> None:
        self.points = points
        self._fixed_bins = _compute_quantile_bins(interpolate_at_points(fixed, points))

    def compute_information(self, moving: Volume) -> float:
        """Return the mutual information with `moving` in nats, weighted by their overlap."""
        return self._compute_at_points(moving, self.points)

    def is_aligned(self, moving: Volume) -> bool:
        """Return whether the metric is high for `moving`, and falls under each perturbation."""
        information = self.compute_information(moving)
        return information >= _MIN_ALIGNED_INFORMATION and all(
            perturbed < information
            for perturbed in self._compute_perturbed(moving, _ALIGNMENT_PERTURBATION_MM)
        )

    def _compute_perturbed(self, moving: Volume, distance_mm: float) -> Iterator[float]:
        """Yield the metric after a shift along, and a rotation about, each signed axis."""
        radii = (self.points - self.points.mean(axis=0)) / _ROTATION_RADIUS_MM
        for shift in distance_mm * np.vstack([np.eye(3), -np.eye(3)]):
            for perturbation in (shift, np.cross(shift, radii)):
                yield self._compute_at_points(moving, self.points + perturbation)

    def _compute_at_points(self, moving: Volume, points: Points) -> float:
        values = interpolate_at_points(moving, points)
        valid = np.isfinite(values) & (values != 0)
        if np.count_nonzero(valid) < _MIN_POINT_COUNT:
            return 0.0
        pairs = self._fixed_bins[valid] * _BIN_COUNT + _compute_quantile_bins(values[valid])
        joint = np.bincount(pairs, minlength=_BIN_COUNT**2).reshape(_BIN_COUNT, -1) / len(pairs)
        independent = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True)
        # Without the weight, reducing the overlap would raise the metric.
        return float(special.rel_entr(joint, independent).sum() * valid.mean())


class GradientSimilarityMetric:
    """How parallel two scans' gradients are, whatever their sign, magnitude and coil gain.

    The value for displaced gradients is subtracted, because any two organs share coarse structure.

    Args:
        fixed: The volume that others are compared with.
        points: The LPS positions at which they are compared, (n, 3).
    """

    def __init__(self, fixed: Volume, points: Points) -> None:
        self.points = points
        offsets = np.random.default_rng(0).normal(size=points.shape)
        offsets *= _BASELINE_DISPLACEMENT_MM / np.linalg.norm(offsets, axis=1, keepdims=True)
        self._fixed_directions = np.array(
            [_compute_gradient_directions(fixed, p) for p in (points, points + offsets)]
        )

    def compute_similarity(self, moving: Volume) -> float:
        """Return about 0 if `moving` is unrelated or overlaps too little, and at most 1."""
        directions = _compute_gradient_directions(moving, self.points)
        aligned, displaced = 1.5 * (self._fixed_directions * directions).sum(axis=1) ** 2
        excess = aligned - displaced
        excess = excess[np.isfinite(excess)]
        return float(excess.mean()) if len(excess) >= _MIN_POINT_COUNT else 0.0


def _compute_gradient_directions(volume: Volume, points: Points) -> NDArray[np.float64]:
    """Return unit vectors, (3, n); NaN where the volume is constant or has no data."""
    differences = [
        interpolate_at_points(volume, points + step) - interpolate_at_points(volume, points - step)
        for step in _GRADIENT_STEPS_MM
    ]
    gradients = np.array(differences, float)
    norms = np.linalg.norm(gradients, axis=0)
    return np.asarray(gradients / np.where(norms > 0, norms, np.nan))


def _compute_quantile_bins(values: NDArray[np.float32]) -> NDArray[np.intp]:
    """Bin into equal populations, which no intensity scale or outlier can distort."""
    bins = np.empty(len(values), np.intp)
    bins[np.argsort(values)] = np.arange(len(values)) * _BIN_COUNT // len(values)
    return bins
