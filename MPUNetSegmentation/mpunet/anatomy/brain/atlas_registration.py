"""Registering the brain atlas to a head of any sequences, with or without its skull.

Two channels are matched by least squares: the brain mask, and a T1-like contrast that is regressed
from the patient's sequences, without the tumour. Gauss-Newton steps fit a similarity transform,
an affine one, then a smooth deformation that follows the head's shape and some midline shift.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg
from scipy.spatial.transform import Rotation

from mpunet.analysis.measurements import compute_centroid, crop_to_foreground
from mpunet.anatomy.brain.atlas import load_brain_atlas
from mpunet.imaging.resampling import interpolate_at_indices, resample_volume
from mpunet.imaging.volume import Grid, Points, Transform, Volume, transform_points

_Image = NDArray[np.float32]

_SPACING_MM = 3.0
_MARGIN_MM = 12.0
_HIGH_PASS_MM = 39.0  # removes coil gain, and keeps the ventricles
_MAX_Z_SCORE = 3.0
_MASK_WEIGHT = 3.0  # against an intensity of unit variance
_COARSE_SIGMA_MM, _MEDIUM_SIGMA_MM, _FINE_SIGMA_MM = 6.0, 4.0, 2.0
_START_DEGREES = (
    (0, 0, 0),
    (25, 0, 0),
    (-25, 0, 0),
    (0, 0, 25),
    (0, 0, -25),
    (0, 25, 0),
    (0, -25, 0),
)
_BASIS_SIZES = (7, 8, 8)  # half-waves of about 25 mm
_BENDING_WEIGHT = 100.0
_DAMPING = 1e-3
_SOLVER_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class AtlasRegistration:
    """A mapping from the patient's LPS space to the atlas's.

    Attributes:
        grid: Covers the patient's brain.
        affine: From the patient to the atlas.
        displacements: (3, *grid.shape), in mm; added after `affine`.
        brain_dice: The overlap of the two brains within the field of view, after `affine` alone.
        correlation: Between the template and the patient's regressed contrast, from 0 to 1.
    """

    grid: Grid
    affine: Transform
    displacements: NDArray[np.float32]
    brain_dice: float
    correlation: float

    def map_to_atlas(self, points: Points) -> Points:
        """Return the MNI positions, in LPS, of the patient's `points`."""
        offsets = interpolate_at_indices(list(self.displacements), self.grid.to_index(points).T)
        return transform_points(self.affine, points) + np.transpose(offsets)


def register_atlas(
    volumes: Sequence[Volume], brain_mask: Volume, tumour_mask: Volume
) -> AtlasRegistration:
    """Register the atlas to a head.

    Args:
        volumes: Aligned scans of any contrast. The first one's extent is the field of view.
        brain_mask: A boolean volume that is not empty.
        tumour_mask: A boolean volume, within which the intensities are ignored.

    Returns:
        The mapping, which does not depend on the voxel order.
    """
    head = _Head(volumes, brain_mask, tumour_mask)
    affine = _find_initial_transform(head)
    for sigma_mm in (_COARSE_SIGMA_MM, _MEDIUM_SIGMA_MM):
        metric = _Metric(head, transform_points(affine, head.points), sigma_mm, stride=2)
        affine = _fit_affine(metric, affine, np.eye(12), step_count=5)
    atlas_points = transform_points(affine, head.points)
    brain_dice = head.compute_brain_dice(atlas_points)
    basis = _CosineBasis(head.grid)
    coefficients = np.zeros((3, *_BASIS_SIZES))
    for sigma_mm in (_MEDIUM_SIGMA_MM, _FINE_SIGMA_MM):
        warped = atlas_points + basis.evaluate(coefficients)[:, head.region].T
        metric = _Metric(head, warped, sigma_mm, stride=1)
        coefficients = _fit_deformation(metric, atlas_points, basis, coefficients, step_count=3)
    displacements = basis.evaluate(coefficients).astype(np.float32)
    return AtlasRegistration(head.grid, affine, displacements, brain_dice, metric.correlation)


class _Head:
    """A patient's brain mask and normalised sequences, on a coarse grid along the LPS axes."""

    def __init__(self, volumes: Sequence[Volume], brain_mask: Volume, tumour_mask: Volume) -> None:
        brain_mask = crop_to_foreground(brain_mask)
        self.centroid, self.volume_ml = compute_centroid(brain_mask), brain_mask.nonzero_ml
        offsets = brain_mask.grid.to_lps(np.argwhere(brain_mask.array)) - self.centroid
        radii = np.ceil((np.abs(offsets).max(axis=0) + _MARGIN_MM) / _SPACING_MM).astype(int)
        matrix = np.diag([_SPACING_MM] * 3 + [1.0])[:, [2, 1, 0, 3]]
        matrix[:3, 3] = self.centroid - _SPACING_MM * radii
        self.grid = Grid(tuple((2 * radii[::-1] + 1).tolist()), matrix)

        self.brain = self._resample(brain_mask)
        points = self.grid.to_lps(np.moveaxis(np.indices(self.grid.shape), 0, -1))
        size = np.array(volumes[0].array.shape)
        is_imaged = (np.abs(volumes[0].grid.to_index(points) - (size - 1) / 2) <= size / 2).all(-1)
        self.region = is_imaged & (ndimage.maximum_filter(self.brain, 7) > 0.5)
        self.points = points[self.region]
        self.is_healthy = ndimage.maximum_filter(self._resample(tumour_mask), 3) < 0.5
        self.tissue = (self.brain > 0.5) & self.is_healthy
        features = [_normalise_locally(self._resample(volume), self.tissue) for volume in volumes]
        # With its magnitude too, FLAIR can tell dark fluid from dark white matter.
        self.features = np.array([*features, *np.abs(features)])

    def compute_brain_dice(self, atlas_points: Points) -> float:
        atlas = load_brain_atlas()
        first = atlas.brain.ravel()[atlas.find_nearest_voxels(atlas_points)] > 0.5
        second = self.brain[self.region] > 0.5
        return float(2 * np.sum(first & second) / (first.sum() + second.sum()))

    def _resample(self, volume: Volume) -> _Image:
        # Canonical first, because downsampling bins voxels from the first index on.
        volume = volume.to_canonical()
        box = volume.grid.get_box_around(self.grid)
        if not volume.array[box].size:
            return np.zeros(self.grid.shape, np.float32)
        resampled = resample_volume(volume.crop_to_box(box), self.grid)
        return np.nan_to_num(resampled, posinf=0, neginf=0)


class _Metric:
    """The squared difference between a head and the atlas, both smoothed by `sigma_mm`."""

    def __init__(self, head: _Head, atlas_points: Points, sigma_mm: float, stride: int) -> None:
        atlas = load_brain_atlas()
        is_tissue = head.tissue[head.region]
        target = _get_template_contrast().ravel()[
            atlas.find_nearest_voxels(atlas_points[is_tissue])
        ]
        features = np.vstack([head.features[:, head.tissue & head.region], np.ones(len(target))])
        weights = np.linalg.lstsq(features @ features.T, features @ target, rcond=1e-8)[0]
        predicted = weights @ features
        self.correlation = float(predicted.std() / target.std()) if len(target) > 1 else 0.0
        contrast = np.zeros(head.grid.shape, np.float32)
        contrast[head.tissue & head.region] = predicted / max(self.correlation, 0.1)

        self.region = np.zeros_like(head.region)
        self.region[::stride, ::stride, ::stride] = head.region[::stride, ::stride, ::stride]
        self.points = head.points[self.region[head.region]]
        self._values = [
            ndimage.gaussian_filter(image, sigma_mm / _SPACING_MM, truncate=3)[self.region]
            for image in (head.brain, contrast)
        ]
        self._weights = (_MASK_WEIGHT, head.is_healthy[self.region].astype(np.float32))
        self._channels = _get_atlas_channels(sigma_mm)

    def linearise(self, atlas_points: Points) -> tuple[_Image, _Image]:
        """Return the residuals, (2, n), and their gradients by atlas position, (2, 3, n)."""
        atlas = load_brain_atlas()
        images, image_gradients = zip(*self._channels, strict=True)
        samples = interpolate_at_indices(images, atlas.grid.to_index(atlas_points).T)
        nearest = atlas.find_nearest_voxels(atlas_points)
        residuals, gradients = [], []
        for sample, gradient, values, weight in zip(
            samples, image_gradients, self._values, self._weights, strict=True
        ):
            residuals.append(weight * (sample - values))
            gradients.append(weight * gradient.take(nearest, axis=1))
        return np.array(residuals, np.float32), np.array(gradients, np.float32)


class _CosineBasis:
    """Products of one function for each axis of a grid: a constant, a ramp, then cosines."""

    def __init__(self, grid: Grid) -> None:
        self.shape, self._functions = grid.shape, []
        squared_frequencies = np.zeros(_BASIS_SIZES)
        for axis, (size, count) in enumerate(zip(grid.shape, _BASIS_SIZES, strict=True)):
            positions, orders = (np.arange(size) + 0.5) / size, np.arange(count)
            functions = np.cos(np.pi * positions[:, None] * orders)
            functions[:, 1] = 1 - 2 * positions
            self._functions.append(functions.astype(np.float32))
            frequencies = np.pi * orders / (size * _SPACING_MM)
            squared_frequencies += np.expand_dims(frequencies**2, tuple({0, 1, 2} - {axis}))
        self.bending_energies = squared_frequencies.ravel() ** 2 * np.prod(grid.shape)

    def evaluate(self, coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the fields, (3, *shape), of `coefficients`, (3, *_BASIS_SIZES)."""
        for functions in self._functions:
            coefficients = np.tensordot(coefficients, functions, (1, 1))
        return coefficients

    def project(self, image: _Image) -> _Image:
        """Return the inner product of `image` with each basis function."""
        for functions in self._functions:
            image = np.tensordot(image, functions, (0, 0))
        return image.ravel()

    def project_pairs(self, image: _Image) -> _Image:
        """Return the matrix of inner products of `image` with each pair of basis functions."""
        for functions in self._functions:
            image = np.tensordot(image, functions[:, :, None] * functions[:, None], (0, 0))
        return image.transpose(0, 2, 4, 1, 3, 5).reshape(len(self.bending_energies), -1)


def _find_initial_transform(head: _Head) -> Transform:
    """Fit a similarity transform from each start rotation, and return the best."""
    atlas = load_brain_atlas()
    atlas_brain = Volume(atlas.brain > 0.5, atlas.grid.index_to_lps)
    scale, centroid = (
        np.cbrt(atlas_brain.nonzero_ml / head.volume_ml),
        compute_centroid(atlas_brain),
    )
    starts = []
    for degrees in _START_DEGREES:
        start = np.eye(4)
        start[:3, :3] = scale * Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        start[:3, 3] = centroid - start[:3, :3] @ head.centroid
        starts.append(start)
    generators = np.zeros((7, 3, 4))  # three rotations, three translations and the scale
    generators[:3, :, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
    generators[3:6, :, 3], generators[6, :, :3] = np.eye(3), np.eye(3)
    metric = _Metric(head, transform_points(starts[0], head.points), _COARSE_SIGMA_MM, stride=3)
    fits = (_fit_affine(metric, start, generators.reshape(7, 12), step_count=8) for start in starts)
    return min(
        fits, key=lambda fit: np.sum(metric.linearise(transform_points(fit, metric.points))[0] ** 2)
    )


def _fit_affine(
    metric: _Metric, affine: Transform, generators: NDArray[np.float64], step_count: int
) -> Transform:
    """Compose `affine` with increments that are combinations of `generators`, flat 3x4 matrices."""
    for _ in range(step_count):
        points = transform_points(affine, metric.points)
        residuals, gradients = metric.linearise(points)
        homogeneous = np.vstack([points.T, np.ones(len(points))])
        products = gradients.swapaxes(0, 1)[:, None] * homogeneous[:, None]
        jacobian = generators @ products.reshape(12, -1)
        step = np.linalg.lstsq(jacobian @ jacobian.T, -jacobian @ residuals.ravel())[0]
        velocity = np.vstack([(step @ generators).reshape(3, 4), np.zeros(4)])
        # The exponential as a limit: scipy.linalg has its own thread pool, which stalls numpy's.
        affine = np.linalg.matrix_power(np.eye(4) + velocity / 2**20, 2**20) @ affine
    return affine


def _fit_deformation(
    metric: _Metric,
    atlas_points: Points,
    basis: _CosineBasis,
    coefficients: NDArray[np.float64],
    step_count: int,
) -> NDArray[np.float64]:
    """Refine the displacements that are added to `atlas_points`, penalising their bending."""

    def scatter(values: _Image) -> _Image:
        image = np.zeros(basis.shape, np.float32)
        image[metric.region] = values.sum(axis=0)
        return image

    penalties = np.tile(_BENDING_WEIGHT * basis.bending_energies, 3)
    for _ in range(step_count):
        displacements = basis.evaluate(coefficients)[:, metric.region].T
        residuals, gradients = metric.linearise(atlas_points + displacements)
        components = gradients.swapaxes(0, 1)
        blocks = {
            (i, j): basis.project_pairs(scatter(components[i] * components[j]))
            for i in range(3)
            for j in range(i, 3)
        }
        hessian = np.block([[blocks[min(i, j), max(i, j)] for j in range(3)] for i in range(3)])
        gradient = np.concatenate([basis.project(scatter(c * residuals)) for c in components])
        hessian[np.diag_indices_from(hessian)] += penalties + _DAMPING * hessian.diagonal().mean()
        penalized_gradient = (gradient + penalties * coefficients.ravel()).astype(np.float32)
        preconditioner = sparse.diags_array(1 / hessian.diagonal())
        step, _ = cg(hessian, penalized_gradient, rtol=_SOLVER_TOLERANCE, M=preconditioner)
        coefficients = coefficients - step.reshape(coefficients.shape)
    return coefficients


def _normalise_locally(
    image: _Image, mask: NDArray[np.bool_], spacing_mm: float = _SPACING_MM
) -> _Image:
    """Subtract the local mean within `mask`, and scale to unit variance; zero outside it."""
    size = round(_HIGH_PASS_MM / spacing_mm) | 1
    weights = ndimage.uniform_filter(mask.astype(np.float32), size)[mask]
    values = image[mask] - ndimage.uniform_filter(image * mask, size)[mask] / weights
    normalised = np.zeros(image.shape, np.float32)
    if values.any():
        normalised[mask] = np.clip(
            values / np.sqrt(np.mean(values**2)), -_MAX_Z_SCORE, _MAX_Z_SCORE
        )
    return normalised


@functools.cache
def _get_template_contrast() -> _Image:
    atlas = load_brain_atlas()
    return _normalise_locally(atlas.template, atlas.brain > 0.5, atlas.grid.spacing_mm[0])


@functools.cache
def _get_atlas_channels(sigma_mm: float) -> list[tuple[_Image, _Image]]:
    """Return the smoothed brain mask and contrast, each with its flat LPS gradient, (3, n)."""
    atlas, channels = load_brain_atlas(), []
    spacing_mm = float(atlas.grid.spacing_mm[0])
    for image in (atlas.brain, _get_template_contrast()):
        smoothed = ndimage.gaussian_filter(image, sigma_mm / spacing_mm, truncate=3)
        gradient = np.stack(np.gradient(smoothed, spacing_mm)[::-1])
        channels.append((smoothed, gradient.reshape(3, -1)))
    return channels
