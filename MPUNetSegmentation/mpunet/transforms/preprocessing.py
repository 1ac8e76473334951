"""From aligned volumes to the network's input, for training and inference alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Grid, Volume
from mpunet.models.config import Normalisation, Preprocessing
from mpunet.utils.parallel import map_in_threads

_CENTRE_BOX_MM = 90.0
_CLIP_INTERQUARTILE_RANGES = 10.0
_MAX_SAMPLE_VOXELS = 1_000_000

# Interpolating between thick slices blurs them, so a spacing within this ratio is kept.
_SLICE_SPACING_TOLERANCE_RATIO = 1.3


@dataclass(frozen=True)
class NetworkInput:
    channels: NDArray[np.float32]  # (sequence, slice, row, column); a missing sequence is zero
    grid: Grid


def preprocess_volumes(
    volumes: Mapping[str, Volume], keys: Sequence[str], reference: str, settings: Preprocessing
) -> NetworkInput:
    """Normalise volumes and resample them to the model's grid.

    Args:
        volumes: By sequence key; aligned, in canonical orientation, and zero where masked.
        keys: The model's sequence keys, in channel order.
        reference: The key of the volume whose field of view the grid covers.
        settings: The model's preprocessing.

    Returns:
        One channel for each key, and their grid.
    """
    grid = get_model_grid(volumes[reference].grid, settings)
    channels = np.zeros((len(keys), *grid.shape), np.float32)

    def fill_channel(key: str) -> None:
        normalized = normalize_intensity(volumes[key], settings.normalisation)
        channels[keys.index(key)] = resample_volume(normalized, grid)

    map_in_threads(fill_channel, [key for key in keys if key in volumes])
    if settings.normalisation == "foreground":
        _mask_to_reference(channels, channels[keys.index(reference)] != 0)
    return NetworkInput(channels, grid)


def get_model_grid(reference_grid: Grid, settings: Preprocessing) -> Grid:
    """Build the grid on which the network runs.

    Args:
        reference_grid: The grid to cover, in canonical orientation.
        settings: The model's preprocessing.

    Returns:
        An orthogonal grid of the model's spacing, or of a similar slice spacing of the reference.
    """
    model_spacing, own_spacing = np.array(settings.spacing_mm), reference_grid.spacing_mm
    similar = np.abs(np.log(own_spacing / model_spacing)) < math.log(_SLICE_SPACING_TOLERANCE_RATIO)
    spacing = np.where(similar & settings.thick_axes, own_spacing, model_spacing)
    return reference_grid.get_covering_grid(spacing)


def normalize_intensity(volume: Volume, mode: Normalisation) -> Volume:
    """Scale to median 0 and interquartile range 1, which a lesion barely affects.

    Args:
        volume: The scan.
        mode: Take the statistics from the nonzero voxels ("foreground"), which alone are
            scaled, or from a central box ("centre").

    Returns:
        A clipped float32 copy, in which only the background is exactly zero.
    """
    if mode == "foreground":
        step = max(round(math.sqrt(volume.array.size / _MAX_SAMPLE_VOXELS)), 1)
        sample = volume.array[:, ::step, ::step]
        sample = sample[sample != 0]
    else:
        margins = np.maximum(volume.grid.shape - _CENTRE_BOX_MM / volume.grid.spacing_mm, 0) // 2
        sample = volume.array[tuple(slice(int(m), -int(m) or None) for m in margins)]
    sample = np.sort(sample.astype(np.float32), axis=None)
    minimum, q1, median, q3, maximum = sample[np.linspace(0, len(sample) - 1, 5).astype(int)]
    array = np.subtract(volume.array, median, dtype=np.float32, order="C")
    array /= (q3 - q1) or (maximum - minimum) or 1
    np.clip(array, -_CLIP_INTERQUARTILE_RANGES, _CLIP_INTERQUARTILE_RANGES, out=array)
    # Zero denotes the background, so tissue that is exactly at the median is offset from it.
    array[array == 0] = 1e-3
    if mode == "foreground":
        array *= volume.array != 0
    return Volume(array, volume.index_to_lps)


def _mask_to_reference(channels: NDArray[np.float32], mask: NDArray[np.bool_]) -> None:
    """Zero what interpolation spread beyond the reference's `mask`: it resembles a lesion."""
    max_voxels = 1.02 * np.count_nonzero(mask[::4])
    oversized = [channel for channel in channels if np.count_nonzero(channel[::4]) > max_voxels]
    if oversized:
        filled_mask = np.ones_like(mask)
        for axis in range(3):
            filled_mask &= np.logical_or.accumulate(mask, axis)
            filled_mask &= np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
        for channel in oversized:
            channel *= filled_mask
