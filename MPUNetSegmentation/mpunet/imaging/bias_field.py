"""Estimating and removing the smooth multiplicative gain of a receive coil."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.resampling import interpolate_at_points
from mpunet.imaging.volume import Points, Volume

_POINT_COUNT = 4000
_ITERATION_COUNT = 8
_MIN_POSITIVE_FRACTION = 0.95
_MIN_POINT_COUNT = 200
_SCALE_MM = 100.0  # conditions the least squares problem
_MAX_LOG_GAIN = 2.0
_TUKEY_CUTOFF_MADS = 4.0


@dataclass(frozen=True, eq=False)
class BiasField:
    """A gain whose logarithm is a quadratic polynomial of the position.

    Attributes:
        quadric: 4x4; the log-gain at the homogeneous LPS position p is p @ quadric @ p.
        log_range: The log-gain's extremes where it was fitted. It is clipped to them elsewhere.
        centre_lps: The centroid of the points at which it was fitted.
    """

    quadric: NDArray[np.float64]
    log_range: tuple[float, float]
    centre_lps: NDArray[np.float64]

    @property
    def slope_per_mm(self) -> NDArray[np.float64]:
        """The log-gain's gradient at the centre."""
        return np.asarray((self.quadric + self.quadric.T)[:3] @ np.append(self.centre_lps, 1))

    def to_ramp(self, weight: float) -> "BiasField":
        """Return `weight` times the linear part. The curvature is largely the organ's own."""
        quadric = np.zeros((4, 4))
        quadric[:, 3] = weight * np.append(self.slope_per_mm, -self.slope_per_mm @ self.centre_lps)
        return BiasField(quadric, (-_MAX_LOG_GAIN, _MAX_LOG_GAIN), self.centre_lps)

    def correct_volume(self, volume: Volume) -> Volume:
        """Return a float32 copy of `volume`, divided by the gain."""
        q = (volume.index_to_lps.T @ self.quadric @ volume.index_to_lps).astype(np.float32)
        q = np.triu(q) + np.tril(q, -1).T
        z, y, x = np.ix_(*(np.arange(size, dtype=np.float32) for size in volume.array.shape))
        gain = x * (q[1, 2] * y + q[2, 2] * x + q[2, 3]) + y * (q[1, 1] * y + q[1, 3]) + q[3, 3]
        gain = gain + z * (q[0, 0] * z + q[0, 1] * y + q[0, 3])
        gain += q[0, 2] * z * x
        np.exp(np.clip(gain, *self.log_range, out=gain), out=gain)
        return Volume(np.divide(volume.array, gain, out=gain), volume.index_to_lps)


def estimate_bias_field(volume: Volume, points: Points) -> BiasField:
    """Fit the gain by robust regression, to which fluid and lesions are outliers.

    Args:
        volume: A magnitude image.
        points: LPS positions in one organ, (n, 3).

    Returns:
        The field; a constant 1 if `volume` has no data there, or is not a magnitude image.
    """
    values = np.nan_to_num(interpolate_at_points(volume, points[:_POINT_COUNT]))
    positive = values > 0
    if positive.sum() < max(_MIN_POSITIVE_FRACTION * np.count_nonzero(values), _MIN_POINT_COUNT):
        return BiasField(np.zeros((4, 4)), (0.0, 0.0), points.mean(axis=0))
    positions, log_values = points[:_POINT_COUNT][positive], np.log(values[positive])
    to_local = np.eye(4)
    to_local[:3] = np.column_stack([np.eye(3), -positions.mean(axis=0)]) / _SCALE_MM
    local = np.column_stack([positions, np.ones(len(positions))]) @ to_local.T
    rows, columns = np.triu_indices(4)
    design = local[:, rows] * local[:, columns]
    residuals = log_values - np.median(log_values)
    for _ in range(_ITERATION_COUNT):
        cutoff = _TUKEY_CUTOFF_MADS * np.median(np.abs(residuals)) + 1e-6
        weighted = design.T * np.maximum(1 - (residuals / cutoff) ** 2, 0) ** 2
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ log_values, rcond=None)[0]
        residuals = log_values - design @ coefficients
    coefficients[-1] -= np.mean(design @ coefficients)
    quadric = np.zeros((4, 4))
    quadric[rows, columns] = coefficients
    low, high = np.quantile(design @ coefficients, (0.005, 0.995))
    return BiasField(
        to_local.T @ quadric @ to_local, (float(low), float(high)), positions.mean(axis=0)
    )
