"""A synthetic head with a glioma, for the demo and for tests. It comes from no patient."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.imaging.volume import Volume

_SHAPE = (112, 144, 120)
_SPACING_MM = 1.5
_SEQUENCE_KEYS = ("t1", "t1ce", "t2", "flair")

# In the order of _SEQUENCE_KEYS.
_TISSUE_INTENSITIES = {
    "air": (0, 0, 0, 0),
    "scalp": (900, 950, 600, 700),
    "skull": (90, 100, 70, 60),
    "fluid": (200, 210, 1100, 170),
    "grey matter": (450, 520, 560, 520),
    "white matter": (640, 650, 400, 420),
    "vessel": (250, 1300, 300, 330),
    "oedema": (440, 490, 850, 860),
    "enhancing": (400, 1250, 740, 740),
    "necrosis": (300, 330, 1050, 620),
}
_LABEL_VALUES = {"necrosis": 1, "oedema": 2, "enhancing": 3}


def generate_head_phantom(seed: int = 0, skull: bool = False) -> tuple[dict[str, Volume], Volume]:
    """Generate a study of a head with a glioma.

    Args:
        seed: For the cortical pattern and the noise.
        skull: Keep the skull, the scalp and the background noise.

    Returns:
        The four brain sequences by key, and the ground-truth labels.
    """
    rng = np.random.default_rng(seed)
    tissue_masks, brain_mask = _generate_tissue_masks(rng)
    tissue_indices = np.zeros(_SHAPE, np.uint8)
    for index, name in enumerate(_TISSUE_INTENSITIES):
        tissue_indices[tissue_masks[name]] = index
    matrix = np.diag([_SPACING_MM] * 3 + [1.0])[:, [2, 1, 0, 3]]
    matrix[:3, 3] = -_SPACING_MM * np.array(_SHAPE[::-1]) / 2
    volumes = {}
    intensities_by_sequence = np.transpose(list(_TISSUE_INTENSITIES.values()))
    for key, intensities in zip(_SEQUENCE_KEYS, intensities_by_sequence, strict=True):
        image = ndimage.gaussian_filter(intensities.astype(np.float32)[tissue_indices], 0.6)
        image *= 1 + 0.03 * _generate_smooth_noise(rng, 6)
        image = np.abs(image + 14 * rng.standard_normal(_SHAPE, np.float32)) + 1
        volumes[key] = Volume((image if skull else image * brain_mask).astype(np.int16), matrix)
    values = np.array([_LABEL_VALUES.get(name, 0) for name in _TISSUE_INTENSITIES], np.uint8)
    return volumes, Volume(values[tissue_indices], matrix)


def _generate_tissue_masks(
    rng: np.random.Generator,
) -> tuple[dict[str, NDArray[np.bool_]], NDArray[np.bool_]]:
    """Return each tissue's mask, of which later ones take precedence, and the brain mask."""
    z, y, x = np.ix_(*[(np.arange(n, dtype=np.float32) - n / 2) * _SPACING_MM for n in _SHAPE])

    def compute_radius(centre: tuple[float, ...], radii: tuple[float, ...]) -> NDArray[np.float32]:
        """Return a map that is 1 on the surface of an ellipsoid."""
        axes = zip((z, y, x), centre, radii, strict=True)
        return np.asarray(np.sqrt(sum(((axis - c) / r) ** 2 for axis, c, r in axes)))

    head = compute_radius((0, 0, 0), (60, 84, 67))
    cortical_noise = np.abs(_generate_smooth_noise(rng, 3))
    shape_noise = _generate_smooth_noise(rng, 4)
    ventricles = np.minimum(*(compute_radius((4, 0, side), (9, 30, 6)) for side in (-9, 9))) < 1
    sulci = ((cortical_noise < 0.13) & (head > 0.7)) | ((np.abs(x) < 1) & (head > 0.45))
    parenchyma = (head < 0.98) & ~sulci & ~ventricles
    cortex = (head > 0.93) | ((cortical_noise < 0.75) & (head > 0.62))
    cortex |= (np.abs(x) < 6) & (head > 0.4)
    nuclei = np.minimum(*(compute_radius((-10, 0, side), (13, 24, 13)) for side in (-16, 16))) < 1
    core = compute_radius((10, -18, -34), (16, 19, 16)) + 0.08 * shape_noise
    oedema = compute_radius((10, -12, -33), (27, 37, 25)) + 0.1 * shape_noise
    masks = {
        "air": head >= 1.2,
        "scalp": head < 1.2,
        "skull": head < 1.11,
        "fluid": head < 1.02,
        "grey matter": parenchyma,
        "white matter": parenchyma & ~cortex & ~nuclei,
        "vessel": sulci & (head < 1) & (head > 0.88) & (shape_noise > 0.3),
        "oedema": parenchyma & (oedema < 1) & (head < 0.93),
        "enhancing": core < 1,
        "necrosis": core < 0.68,
    }
    return masks, head < 1


def _generate_smooth_noise(rng: np.random.Generator, sigma_voxels: float) -> NDArray[np.float32]:
    white_noise = rng.standard_normal(_SHAPE, np.float32)
    noise = ndimage.gaussian_filter(white_noise, sigma_voxels, truncate=3)
    return np.asarray(noise / noise.std())
