"""Brain extraction from a scan of any sequence: by its outline, or with an auxiliary network."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Grid, Volume, get_bounding_box
from mpunet.models.registry import AUXILIARY_DIRECTORY, find_model
from mpunet.networks.client import AnyPredictor, open_predictor
from mpunet.transforms.preprocessing import preprocess_volumes

MODEL_DIRECTORY = AUXILIARY_DIRECTORY / "brain-extraction"

# Less than any adult's brain, and more than the network ever predicted in a pelvis.
MIN_BRAIN_ML = 500.0
MAX_BRAIN_ML = 2600.0

_SURFACE_EROSION_VOXELS = 3
# A skull-stripped brain fills about half of its bounding box.
_MAX_STRIPPED_FILL_FRACTION = 0.8

_OUTLINE_SPACING_MM = 3.0  # the network's
# A whole head is larger, and so is a brain whose mask is loose enough to include bone.
_OUTLINE_VOLUME_ML = (1000, 1750)
# A slab of a head with that volume has a smaller inscribed sphere, or shows dark bone.
_MIN_INSCRIBED_RADIUS_MM = 44.0
_BONE_DEPTH_MM = (4, 16)
_BONE_INTENSITY_RATIO = 0.4
_MAX_BONE_FRACTION = 0.04


@dataclass(frozen=True, eq=False)
class BrainMask:
    """A brain on the extraction model's coarse grid.

    Attributes:
        probability: Above 0.5 in the brain.
    """

    probability: Volume

    @functools.cached_property
    def binary(self) -> Volume:
        return Volume(self.probability.array > 0.5, self.probability.index_to_lps)

    @functools.cached_property
    def interior(self) -> Volume:
        """The mask without its outer centimetre, unless that leaves nothing."""
        eroded = ndimage.binary_erosion(self.binary.array, iterations=_SURFACE_EROSION_VOXELS)
        return Volume(eroded, self.binary.index_to_lps) if eroded.any() else self.binary

    @functools.cached_property
    def depth_mm(self) -> Volume:
        """Each voxel's distance from the outside."""
        mask = self.binary
        depth = ndimage.distance_transform_edt(np.pad(mask.array, 1), mask.grid.spacing_mm)
        return Volume(depth[1:-1, 1:-1, 1:-1], mask.index_to_lps)

    @property
    def volume_ml(self) -> float:
        return self.binary.nonzero_ml

    def crop_grid(self, grid: Grid) -> Grid:
        """Return the part of `grid` that covers the mask's bounding box."""
        brain_grid = self.binary.grid.crop_to_box(get_bounding_box(self.binary.array))
        return grid.crop_to_box(grid.get_box_around(brain_grid))


def trace_stripped_brain(volume: Volume) -> BrainMask | None:
    """Return the outline of a scan that is evidently skull-stripped, without loading torch.

    Args:
        volume: A sanitised scan with thin slices, whose field of view cuts through no tissue.

    Returns:
        None unless the volume, the inscribed radius and the dark fraction are all in range.
    """
    if not _OUTLINE_VOLUME_ML[0] < volume.nonzero_ml < _OUTLINE_VOLUME_ML[1]:
        return None
    grid = volume.grid.get_covering_grid(_OUTLINE_SPACING_MM)
    brain = _keep_largest_component(_resample_foreground(volume, grid))
    depth_mm = brain.depth_mm.array
    if depth_mm.max() < _MIN_INSCRIBED_RADIUS_MM:
        return None
    image, (outer_mm, inner_mm) = resample_volume(volume, grid), _BONE_DEPTH_MM
    shell = image[(depth_mm > outer_mm) & (depth_mm < inner_mm)]
    is_dark = shell < _BONE_INTENSITY_RATIO * np.median(image[depth_mm >= inner_mm])
    return brain if is_dark.mean() < _MAX_BONE_FRACTION else None


def extract_brain(volume: Volume) -> BrainMask | None:
    """Locate the brain with the network or, where that fails on a stripped scan, by its outline.

    Args:
        volume: A sanitised scan whose background, if constant, is zero.

    Returns:
        None unless the mask has a plausible volume. Its texture is not checked.
    """
    brain = predict_brain_mask(volume)
    if brain.volume_ml < MIN_BRAIN_ML and np.mean(volume.array != 0) < _MAX_STRIPPED_FILL_FRACTION:
        brain = BrainMask(_resample_foreground(volume, brain.probability.grid))
    return brain if MIN_BRAIN_ML <= brain.volume_ml <= MAX_BRAIN_ML else None


def predict_brain_mask(volume: Volume) -> BrainMask:
    """Run the brain extraction network, on the CPU.

    Args:
        volume: A sanitised scan of any sequence and body part, with or without a skull.

    Returns:
        The brain, which is smaller than MIN_BRAIN_ML if the scan shows none.
    """
    predictor = _load_predictor()
    settings = predictor.config.preprocessing
    network_input = preprocess_volumes({"scan": volume}, ["scan"], "scan", settings)
    prediction = predictor.predict(network_input.channels)
    probability = np.zeros(network_input.grid.shape, np.float32)
    probability[prediction.box] = prediction.probabilities[1]
    return _keep_largest_component(Volume(probability, network_input.grid.index_to_lps))


def _resample_foreground(volume: Volume, grid: Grid) -> Volume:
    foreground = Volume(volume.array != 0, volume.index_to_lps)
    return Volume(resample_volume(foreground, grid), grid.index_to_lps)


def _keep_largest_component(volume: Volume) -> BrainMask:
    """Remove all other components from the probabilities in `volume`, and fill the holes."""
    probability = volume.array
    components, count = ndimage.label(probability > 0.5)
    if count:
        largest = components == np.bincount(components[components != 0]).argmax()
        filled = ndimage.binary_fill_holes(largest)
        probability[~ndimage.binary_dilation(filled)] = 0
        probability[filled & ~largest] = 1
    return BrainMask(volume)


@functools.cache
def _load_predictor() -> AnyPredictor:
    return open_predictor(find_model(MODEL_DIRECTORY), "cpu")
