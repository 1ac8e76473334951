"""The features by which the pelvis classifier recognises a scan and its orientation."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.imaging.resampling import interpolate_at_indices
from mpunet.imaging.volume import Volume

_SLICE_OFFSETS_MM = (-16.0, -5.0, 5.0, 16.0)
_SAMPLE_SPACING_MM = 2.0
_PATCH_SIZE = 24  # pixels, of twice the sample spacing
_BACKGROUND_SIGMA_PIXELS = (0, 5, 5)
_CONTRAST_FLOOR = 0.3  # of the whole patch's contrast
_TEXTURE_BLOCK_PIXELS = 4


def sample_patch(volume: Volume, centre_lps: NDArray[np.float64]) -> NDArray[np.float32]:
    """Sample four axial squares of 96 mm around a position.

    Args:
        volume: In canonical orientation, on an orthogonal grid.
        centre_lps: The centre of the gland.

    Returns:
        (slice, row, column) at 2 mm. Beyond the volume, its edge is repeated.
    """
    in_plane = (np.arange(2 * _PATCH_SIZE) - _PATCH_SIZE + 0.5) * _SAMPLE_SPACING_MM
    offsets = np.stack(np.meshgrid(_SLICE_OFFSETS_MM, in_plane, in_plane, indexing="ij"), axis=-1)
    indices = volume.grid.to_index(centre_lps) + offsets / volume.grid.spacing_mm
    (values,) = interpolate_at_indices([volume.array], indices.reshape(-1, 3).T)
    return values.reshape(indices.shape[:3])


def extract_pelvis_features(patch: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the local contrast of a `patch`, which an endorectal coil's gain barely changes."""
    image = _average_blocks(patch, 2)
    detail = image - ndimage.gaussian_filter(image, _BACKGROUND_SIGMA_PIXELS, truncate=2)
    contrast = ndimage.gaussian_filter(np.abs(detail), _BACKGROUND_SIGMA_PIXELS, truncate=2)
    detail /= contrast + _CONTRAST_FLOOR * contrast.mean() + np.finfo(np.float32).tiny
    # The amount of edges by direction does not depend on their exact positions.
    edges = [
        _average_blocks(np.abs(np.gradient(detail, axis=axis)), _TEXTURE_BLOCK_PIXELS)
        for axis in (1, 2)
    ]
    return np.concatenate([np.tanh(detail / 2), *edges], axis=None)


def _average_blocks(image: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    blocks = image.reshape(len(image), -1, size, image.shape[2] // size, size)
    return np.asarray(blocks.mean(axis=(2, 4)))
