"""The features that show faint enhancement: small bright structures, at 1 mm within slices."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mpunet.anatomy.brain.extraction import BrainMask
from mpunet.anatomy.brain.sequence_features import (
    compute_quantiles,
    group_by_zone,
    group_indices,
    list_neighbour_pairs,
)
from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Grid, Volume

_SPACING_MM = (4.0, 1.0, 1.0)
_LOCAL_MEAN_VOXELS = (5, 31, 31)
_NEIGHBOUR_OFFSETS_VOXELS = (2, 4)
_MIN_DEPTH_MM, _DEEP_MM, _SHELL_DEPTHS_MM = 4, 12, (9, 18)
_ZONE_BOUNDARIES = ((-0.6, 0.5), (-0.4, 0.3), (0.2, 1.0))
_SHELL_QUANTILES = (0.5, 0.9, 0.97, 0.99, 0.997, 0.999, 0.9997)
_ZONE_QUANTILES = (0.97, 0.997)


class VesselFeatureExtractor:
    """Summarises vessels and the choroid plexus by depth and by zone.

    Args:
        brain: The brain that the scans are aligned with.
        grid: The reference's grid, whose slices are sampled.
    """

    def __init__(self, brain: BrainMask, grid: Grid) -> None:
        self.grid = brain.crop_grid(grid).get_covering_grid(_SPACING_MM)
        depth_mm = resample_volume(brain.depth_mm, self.grid)
        self.brain, self.mask = depth_mm > _MIN_DEPTH_MM / 2, depth_mm > _MIN_DEPTH_MM
        depth_mm = depth_mm[self.mask]
        self.is_deep = depth_mm > _DEEP_MM
        self.zones = group_by_zone(self.mask, _ZONE_BOUNDARIES, self.is_deep)
        self.shells = group_indices(np.digitize(depth_mm, _SHELL_DEPTHS_MM), 3)

    def extract_features(self, volume: Volume) -> NDArray[np.float32]:
        """Return the feature vector of a scan, at any intensity scale and offset."""
        image = resample_volume(volume, self.grid)
        has_data = self.brain & (image != 0)
        total, weight = (
            ndimage.uniform_filter(values, _LOCAL_MEAN_VOXELS, np.float32)
            for values in (image * has_data, has_data)
        )
        image = (image - total / weight.clip(min=1e-3)) * has_data
        intensity, valid = image[self.mask], has_data[self.mask]
        bright_maps, contrast_maps = [], []
        for offset in _NEIGHBOUR_OFFSETS_VOXELS:
            pairs = list_neighbour_pairs(image, offset)
            maxima = [np.maximum(*pair)[self.mask] for pair in pairs]
            minima = [np.minimum(*pair)[self.mask] for pair in pairs]
            ridge = intensity - np.minimum.reduce(maxima)
            bright_maps += [np.minimum(ridge, intensity), intensity - np.maximum.reduce(maxima)]
            contrast_maps += [ridge, np.maximum.reduce(minima) - intensity]
        (noise,), (contrast,) = (
            compute_quantiles(values[valid & self.is_deep], (0.8,))
            for values in (contrast_maps[0], intensity)
        )
        by_shell, by_zone = (
            np.concatenate(
                [
                    compute_quantiles(values[group[valid[group]]], quantiles)
                    for group in groups
                    for values in maps
                ]
            )
            for groups, maps, quantiles in (
                (self.shells, [*bright_maps, *contrast_maps, intensity], _SHELL_QUANTILES),
                (self.zones, bright_maps, _ZONE_QUANTILES),
            )
        )
        scaled = by_shell / (contrast or 1), by_shell / (noise or 1), by_zone / (noise or 1)
        return np.asarray(np.arcsinh(np.concatenate(scaled)), np.float32)
