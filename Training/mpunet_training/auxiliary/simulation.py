"""Simulating the scans that the input checks must tolerate or reject."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Grid, Volume

_SLICE_THICKNESS_MM = (4.0, 6.0)
_MAX_LOG_GAIN_PER_MM = 0.003
_MAX_TILT_DEGREES = 10.0


def simulate_thick_slices(volume: Volume, rng: np.random.Generator) -> Volume:
    """Average a canonical `volume` into axial slices of 4 to 6 mm, and interpolate it back."""
    spacing_mm = volume.grid.spacing_mm[0]
    thickness = max(rng.uniform(*_SLICE_THICKNESS_MM) / spacing_mm, 1)
    indices = np.arange(len(volume.array))
    centres = np.arange(-rng.uniform(0, thickness), len(indices) + thickness, thickness)
    distances = np.abs(indices - centres[:, None])
    averaging = np.clip((thickness + 1) / 2 - distances, 0, 1) / thickness
    interpolation = np.maximum(1 - distances / thickness, 0).T
    array = np.tensordot((interpolation @ averaging).astype(np.float32), volume.array, 1)
    return Volume(array, volume.index_to_lps)


def simulate_coil_gain(volume: Volume, rng: np.random.Generator) -> Volume:
    """Multiply `volume` by an exponential ramp in a random direction."""
    slopes = rng.uniform(-1, 1, 3) * _MAX_LOG_GAIN_PER_MM * volume.grid.spacing_mm
    axes = np.ix_(*(np.arange(size) - size / 2 for size in volume.array.shape))
    z, y, x = (np.exp(s * axis).astype(np.float32) for s, axis in zip(slopes, axes, strict=True))
    return Volume(volume.array * (z * y * x), volume.index_to_lps)


def tilt_grid(grid: Grid, rng: np.random.Generator) -> Grid:
    """Rotate `grid` about its centre by up to 10 degrees about each axis."""
    angles = rng.uniform(-_MAX_TILT_DEGREES, _MAX_TILT_DEGREES, 3)
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    transform[:3, 3] = grid.centre_lps - transform[:3, :3] @ grid.centre_lps
    return Grid(grid.shape, transform @ grid.index_to_lps)


def synthesize_proton_density(t2: Volume, flair: Volume, rng: np.random.Generator) -> Volume:
    """Mix aligned, skull-stripped scans so that fluid is about as bright as grey matter."""
    t2_array, flair_array = t2.array, resample_volume(flair, t2.grid)
    mask = (t2_array != 0) & (flair_array != 0)
    t2_array, flair_array = (a / np.median(a[mask]) for a in (t2_array, flair_array))
    saturation = rng.uniform(0.3, 1.0)
    t2_contrast = saturation * np.tanh((t2_array - 1) / saturation)
    flair_weight = rng.uniform(0, 0.5) * saturation
    array = 1 + 0.5 * (t2_contrast + flair_weight * (flair_array - 1))
    array += rng.uniform(0, 0.02) * rng.standard_normal(array.shape, np.float32)
    return Volume((array * mask).astype(np.float32), t2.index_to_lps)


def generate_test_object(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.float32]:
    """Generate the inside of a quality assurance phantom: fluid, perhaps with rods and inserts."""
    axes = np.ix_(*(np.arange(size, dtype=np.float32) - size / 2 for size in shape))
    z, y, x = (axes[axis] for axis in (rng.permutation(3) if rng.random() < 0.3 else range(3)))
    image = np.ones(shape, np.float32)
    if rng.random() < 0.35:
        period, width = rng.uniform(4, 14), rng.uniform(0.7, 2.5)
        rows, columns = y % period < width, x % period < width
        lattice = rows & columns if rng.random() < 0.6 else rows | columns
        image *= 1 - rng.uniform(0.1, 1) * lattice
    for _ in range(rng.integers(12) * (rng.random() < 0.4)):
        centre, radii = rng.uniform(-25, 25, 3), rng.uniform(2, (40, 20, 20))
        offsets = [
            np.abs(axis - c) / r for axis, c, r in zip((z, y, x), centre, radii, strict=True)
        ]
        power = rng.choice([2, 8])
        insert = (offsets[0] < 1) & (offsets[1] ** power + offsets[2] ** power < 1)
        image[insert] = rng.choice([0.03, rng.uniform(0, 2)])
    radius_squared = (z**2 * rng.random() + y**2 + x**2) / 40**2
    image *= np.exp(rng.uniform(-0.4, 0.4) * radius_squared)
    image *= np.clip(1 + 10 * (rng.uniform(0.6, 1.8) - radius_squared), 0.03, 1)
    # Dielectric resonance and surface coils leave a gain that no quadratic describes.
    knots = rng.normal(0, 10 ** rng.uniform(-2.5, -0.8), [rng.integers(3, 7)] * 3)
    for size in shape:
        distances = np.linspace(0, len(knots) - 1, size) - np.arange(len(knots))[:, None]
        knots = np.tensordot(knots, np.exp(-(distances**2)), (0, 0))
    image = ndimage.gaussian_filter(image * np.exp(knots.astype(np.float32)), rng.uniform(0, 0.7))
    noise = rng.standard_normal(shape, np.float32)
    noise = ndimage.gaussian_filter(noise, 3 * rng.random() ** 3)
    noise *= 10 ** rng.uniform(-3, -0.7) / noise.std()
    return np.asarray(np.abs(image + noise), np.float32)


def insert_cyst(volumes: Mapping[str, Volume], rng: np.random.Generator) -> dict[str, Volume]:
    """Fill an ellipsoid of up to 300 mL with fluid in aligned, skull-stripped brain scans."""
    centre_lps = volumes["t1ce"].grid.centre_lps + rng.uniform(-25, 25, 3)
    radii_mm, modified = rng.uniform(20, 42, 3), {}
    for key, volume in volumes.items():
        grid, mask = volume.grid, volume.array != 0
        axes = np.ix_(*map(np.arange, grid.shape))
        scaled = zip(axes, grid.to_index(centre_lps), radii_mm / grid.spacing_mm, strict=True)
        cyst = mask & (sum(((axis - c) / radius) ** 2 for axis, c, radius in scaled) < 1)
        is_bright = key == "t2" or (key == "flair" and rng.random() < 0.4)
        fluid = np.quantile(volume.array[mask], 0.98 if is_bright else rng.uniform(0.01, 0.05))
        array = volume.array.copy()
        array[cyst] = fluid + 0.1 * (array[cyst] - np.median(array[mask]))
        modified[key] = Volume(array, volume.index_to_lps)
    return modified
