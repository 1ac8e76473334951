"""The bundled brain atlas. `Utilities/build_atlas.py` derives it; its notice lies beside it."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.volume import Grid, Points
from mpunet.models.registry import BUNDLED_DIRECTORY

ATLAS_PATH = BUNDLED_DIRECTORY / "atlas" / "brain_atlas.npz"
REGION_NAMES = (
    *("frontal", "parietal", "temporal", "occipital", "insula"),
    *("basal ganglia", "thalamus", "corpus callosum", "brainstem", "cerebellum"),
)


@dataclass(frozen=True, eq=False)
class BrainAtlas:
    """Arrays on one grid in MNI space, in LPS. All are symmetric about the midline, x = 0.

    Attributes:
        grid: Canonical, with cubic voxels.
        template: The T1 intensity, zero outside the brain.
        brain: The fraction of each voxel that lies in the brain.
        regions: Indices into REGION_NAMES; outside the brain, that of the nearest region.
        precentral: The precentral gyri.
    """

    grid: Grid
    template: NDArray[np.float32]
    brain: NDArray[np.float32]
    regions: NDArray[np.uint8]
    precentral: NDArray[np.bool_]

    def find_nearest_voxels(self, points: Points) -> NDArray[np.intp]:
        """Return the flat index of the voxel nearest to each of `points`, in MNI space."""
        indices = np.rint(self.grid.to_index(points)).astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(indices.T), self.grid.shape, mode="clip"))


@functools.cache
def load_brain_atlas() -> BrainAtlas:
    """Read the atlas, once."""
    with np.load(ATLAS_PATH) as arrays:
        return BrainAtlas(
            Grid(arrays["regions"].shape, arrays["index_to_lps"]),
            arrays["template"].astype(np.float32),
            arrays["brain"].astype(np.float32) / 255,
            arrays["regions"],
            arrays["precentral"] != 0,
        )
