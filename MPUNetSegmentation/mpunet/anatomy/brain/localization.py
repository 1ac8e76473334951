"""Where a tumour lies: its side, its lobes and its distance to the precentral gyrus."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from mpunet.analysis.measurements import Point, crop_to_foreground
from mpunet.anatomy.brain.atlas import REGION_NAMES, load_brain_atlas
from mpunet.anatomy.brain.atlas_registration import AtlasRegistration
from mpunet.imaging.resampling import sample_mask_points
from mpunet.imaging.volume import Points, Volume

Side = Literal["left", "right", "bilateral"]

# A tumour is bilateral if each hemisphere has at least this fraction of it.
BILATERAL_FRACTION = 0.25
# A lesion crosses the midline if this much lies this far from it on each side. Mass effect
# displaces the falx further than the registration follows, so touching the midline is not enough.
CROSSING_ML, CROSSING_MM = 0.5, 6.0

_MAX_SAMPLE_COUNT = 150_000


@dataclass(frozen=True)
class Location:
    """The location of a mask. Field names are keys of the report's JSON.

    Attributes:
        side: The hemisphere, or "bilateral".
        left_fraction: The fraction of the volume in the left hemisphere.
        crosses_midline: One connected lesion extends into both hemispheres.
        lobes: The fraction of the volume in each of REGION_NAMES; they sum to 1.
        precentral_distance_mm: From the mask's border to the nearer precentral gyrus; 0 if they
            overlap, None if the gyri lie outside the registered brain.
    """

    side: Side
    left_fraction: float
    crosses_midline: bool
    lobes: dict[str, float]
    precentral_distance_mm: float | None


class Localizer:
    """Looks up positions of one patient in the atlas."""

    def __init__(self, registration: AtlasRegistration) -> None:
        self._registration, self._atlas = registration, load_brain_atlas()
        self._precentral_points = self._sample_precentral_gyri()

    def locate_mask(self, mask: Volume) -> Location:
        """Return the location of a boolean volume that is not empty."""
        mask = crop_to_foreground(mask)
        components = ndimage.label(mask.array, np.ones((3, 3, 3)))[0][mask.array]
        indices = np.argwhere(mask.array)
        if len(indices) > _MAX_SAMPLE_COUNT:
            sample = np.random.default_rng(0).choice(len(indices), _MAX_SAMPLE_COUNT, replace=False)
            indices, components = indices[sample], components[sample]
        atlas_points = self._registration.map_to_atlas(mask.grid.to_lps(indices))
        leftward_mm = atlas_points[:, 0]
        left_fraction = float(np.mean(leftward_mm > 0))
        side: Side = "left" if left_fraction > 0.5 else "right"
        left_ml, right_ml = (
            np.bincount(components, sign * leftward_mm > CROSSING_MM)
            * mask.nonzero_ml
            / len(indices)
            for sign in (1, -1)
        )
        voxels = self._atlas.find_nearest_voxels(atlas_points)
        counts = np.bincount(self._atlas.regions.ravel()[voxels], minlength=len(REGION_NAMES))
        overlaps = self._atlas.precentral.ravel()[voxels].any()
        return Location(
            side="bilateral"
            if min(left_fraction, 1 - left_fraction) >= BILATERAL_FRACTION
            else side,
            left_fraction=left_fraction,
            crosses_midline=bool(np.minimum(left_ml, right_ml).max() >= CROSSING_ML),
            lobes=dict(zip(REGION_NAMES, (counts / counts.sum()).tolist(), strict=True)),
            precentral_distance_mm=0.0 if overlaps else self._measure_precentral_distance(mask),
        )

    def compute_outside_fraction(self, mask: Volume) -> float:
        """Return the fraction of a boolean volume, not empty, that lies outside the brain."""
        voxels = self._atlas.find_nearest_voxels(
            self._registration.map_to_atlas(sample_mask_points(mask))
        )
        return float(np.mean(self._atlas.brain.ravel()[voxels] == 0))

    def describe_point(self, point: Point) -> str:
        """Return the hemisphere and the region at an LPS position, such as "left frontal"."""
        atlas_points = self._registration.map_to_atlas(np.array([point]))
        name = REGION_NAMES[
            self._atlas.regions.flat[self._atlas.find_nearest_voxels(atlas_points)[0]]
        ]
        return f"{'left' if atlas_points[0, 0] > 0 else 'right'} {name}"

    def _measure_precentral_distance(self, mask: Volume) -> float | None:
        if not len(self._precentral_points):
            return None
        border = np.argwhere(mask.array & ~ndimage.binary_erosion(mask.array))
        gyrus_tree, points = KDTree(self._precentral_points), mask.grid.to_lps(border)
        # A sparse sample bounds the distance, so that the exact query can skip most points.
        bound_mm = gyrus_tree.query(points[:: len(points) // 300 + 1])[0].min()
        return float(gyrus_tree.query(points, distance_upper_bound=bound_mm + 1e-6)[0].min())

    def _sample_precentral_gyri(self) -> Points:
        """Return a lattice of the patient's positions within the gyri."""
        grid = self._registration.grid
        coarse_indices = np.indices(grid.shape).reshape(3, -1).T
        coarse = self._is_precentral(grid.to_lps(coarse_indices)).reshape(grid.shape)
        centres = np.argwhere(ndimage.binary_dilation(coarse))
        octants = np.indices((2, 2, 2)).reshape(3, -1).T / 2 - 0.25
        points = grid.to_lps((centres[:, None] + octants).reshape(-1, 3))
        return points[self._is_precentral(points)]

    def _is_precentral(self, points: Points) -> NDArray[np.bool_]:
        voxels = self._atlas.find_nearest_voxels(self._registration.map_to_atlas(points))
        return np.asarray(self._atlas.precentral.ravel()[voxels])
