"""Conversion between volumes and SimpleITK images, whose axes are in the reverse order."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mpunet.imaging.volume import Grid, Volume


def get_itk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Express a grid in SimpleITK's terms.

    Args:
        grid: Any grid; shear becomes a direction that is not orthogonal.

    Returns:
        The origin, the spacing and the row-major direction matrix, in (x, y, z) order.
    """
    spacing = grid.spacing_mm[::-1]
    direction = grid.index_to_lps[:3, 2::-1] / spacing
    return grid.index_to_lps[:3, 3].tolist(), spacing.tolist(), direction.ravel().tolist()


def to_itk_image(volume: Volume) -> sitk.Image:
    """Convert a volume to a SimpleITK image.

    Args:
        volume: Of any type but bool.

    Returns:
        A copy with the same geometry.
    """
    image = sitk.GetImageFromArray(volume.array)
    origin, spacing, direction = get_itk_geometry(volume.grid)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def get_itk_grid(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """Read the geometry of a SimpleITK image.

    Args:
        image: An image of two or more dimensions, or a reader that has read its header.

    Returns:
        The grid of the first three axes; a 2D image has one slice.
    """
    dimension = image.GetDimension()
    spatial = min(dimension, 3)
    axes = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    matrix = np.eye(4)
    matrix[:spatial, :spatial] = axes[:spatial, :spatial]
    matrix[:spatial, 3] = image.GetOrigin()[:spatial]
    return Grid((*image.GetSize(), 1)[2::-1], matrix[:, [2, 1, 0, 3]])


def get_itk_channels(image: sitk.Image) -> NDArray[Any]:
    """Copy the voxels of a SimpleITK image.

    Args:
        image: Its channels may be a fourth axis or vector components.

    Returns:
        An array of (channel, slice, row, column).
    """
    array = sitk.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = np.moveaxis(array, -1, 0)
    return array.reshape(-1, *get_itk_grid(image).shape)
