"""Sampling the position and orientation of patches, and reading only the voxels they need."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from mpunet.models.config import Shape
from mpunet.networks.devices import CPU
from mpunet_training.config.recipe import Recipe
from mpunet_training.data.cache import PreparedCase, PreparedDataset
from mpunet_training.data.case_weights import compute_case_probabilities
from mpunet_training.data.voxel_store import VoxelStore

_MARGIN_VOXELS = 3  # for interpolation and for simulated misalignment
_ZOOM_END_PROGRESS = 0.5
_CENTRE_CANDIDATE_COUNT = 4
_ELASTIC_SIGMA_RANGE_MM = (1.0, 3.5)
_MAX_LESION_DOWNSCALE = 1.8  # small lesions are rare in labelled data, and the hardest


@dataclass(frozen=True)
class Crop:
    """The voxels from which one patch is resampled.

    Patch index `i` maps to the index `matrix @ (i - (patch_shape - 1) / 2) + centre` of the arrays.

    Attributes:
        case_name: For error messages.
        channels: float16 (sequence, slice, row, column); zero for a sequence that the case lacks.
        labels: uint8 (slice, row, column).
        matrix: 3x3.
        centre: A continuous index.
        sequence_keys: The sequences that the case has.
        elastic_sigma_mm: The standard deviation of a further, smooth displacement; 0 for none.
        lesion_source: Another crop, whose lesion is to be blended into this one.
    """

    case_name: str
    channels: Tensor
    labels: Tensor
    matrix: NDArray[np.float64]
    centre: NDArray[np.float64]
    sequence_keys: list[str]
    elastic_sigma_mm: float
    lesion_source: "Crop | None" = None


class PatchSampler:
    """Draws crops. It has no random state, so that a resumed run draws the same ones.

    Args:
        dataset: Supplies the arrays.
        cases: The training cases.
        patch_shape: In voxels.
        recipe: Supplies the batch size, the case weights and the spatial augmentation.
        device: The training device, as for `VoxelStore`.

    Raises:
        InputError: Every case has the weight 0, or as `VoxelStore`.
    """

    def __init__(
        self,
        dataset: PreparedDataset,
        cases: list[PreparedCase],
        patch_shape: Shape,
        recipe: Recipe,
        device: torch.device = CPU,
    ) -> None:
        self.dataset, self.cases = dataset, cases
        self.schedule, self.augmentation = recipe.schedule, recipe.augmentation
        self.half_extent = (np.array(patch_shape) - 1) / 2
        config = dataset.manifest.description
        self.spacing_mm = np.array(config.preprocessing.spacing_mm)
        self.thick_axes = np.array(config.preprocessing.thick_axes)
        self.case_probabilities = compute_case_probabilities(cases, config, recipe.sampling)
        self.voxels = VoxelStore(dataset, cases, device)

    def sample_batch(self, rng: np.random.Generator, progress: float) -> list[Crop]:
        """Draw the crops of one step.

        Args:
            rng: The step's generator.
            progress: The completed fraction of the run.

        Returns:
            One crop for each patch of the batch.

        Raises:
            InputError: A case's array is missing or damaged.
        """
        zoom = self.schedule.initial_zoom ** max(1 - progress / _ZOOM_END_PROGRESS, 0)
        return [
            self._sample_mixed_crop(rng, zoom)
            if rng.random() < self.augmentation.transplant
            else self._sample_crop(rng, self.schedule.foreground_share, zoom)
            for _ in range(self.schedule.batch)
        ]

    def _sample_mixed_crop(self, rng: np.random.Generator, zoom: float) -> Crop:
        lesion_zoom = zoom * _MAX_LESION_DOWNSCALE ** rng.random()
        background = self._sample_crop(rng, 0, zoom)
        lesion_source = self._sample_crop(rng, 1, lesion_zoom)
        if set(background.sequence_keys) <= set(lesion_source.sequence_keys):
            return dataclasses.replace(background, lesion_source=lesion_source)
        return lesion_source

    def _sample_crop(
        self, rng: np.random.Generator, foreground_probability: float, zoom: float
    ) -> Crop:
        case = self.cases[rng.choice(len(self.cases), p=self.case_probabilities)]
        channels = self.dataset.load_array(case, "channels")
        points = self.dataset.load_array(case, "points")
        centre = self._sample_centre(rng, channels, points, foreground_probability)
        matrix = self._sample_matrix(rng, zoom)
        is_elastic = rng.random() < self.augmentation.elastic
        elastic_sigma_mm = rng.uniform(*_ELASTIC_SIGMA_RANGE_MM) if is_elastic else 0
        deformed_extent = self.half_extent + 2 * elastic_sigma_mm / self.spacing_mm
        radius = np.abs(matrix) @ deformed_extent + _MARGIN_VOXELS
        start = np.maximum(centre - radius, 0).astype(int)
        box = tuple(map(slice, start, np.ceil(centre + radius).astype(int) + 1))
        return Crop(
            case.source.name,
            *self.voxels.read_box(case, box),
            matrix,
            centre - start,
            list(case.source.scans),
            elastic_sigma_mm,
        )

    def _sample_centre(
        self,
        rng: np.random.Generator,
        channels: NDArray[np.float16],
        points: NDArray[np.int16],
        foreground_probability: float,
    ) -> NDArray[np.float64]:
        shape, half_extent = np.array(channels.shape[1:]), self.half_extent
        if len(points) and rng.random() < foreground_probability:
            point = points[rng.integers(len(points)), rng.integers(points.shape[1])]
            centre = point + rng.uniform(-0.5, 0.5, 3) * half_extent
        else:
            # Prefer a non-zero voxel: the background of a masked scan is uninformative.
            candidates = rng.integers(0, shape, (_CENTRE_CANDIDATE_COUNT, 3))
            centre = candidates[channels[:, *candidates.T].any(axis=0).argmax()]
        # Keep most of the patch inside the scan, and an unwarped patch on whole voxels.
        inset = np.minimum(0.7 * half_extent, (shape - 1) / 2)
        clipped = np.clip(centre, inset, shape - 1 - inset)
        return np.asarray(np.rint(clipped - half_extent) + half_extent)

    def _sample_matrix(self, rng: np.random.Generator, zoom: float) -> NDArray[np.float64]:
        settings = self.augmentation
        degrees, scale, stretch = np.zeros(3), zoom, np.ones(3)
        if rng.random() < settings.warp:
            # Thick slices are rotated and scaled only in their own plane.
            degrees = rng.uniform(-1, 1, 3) * settings.rotation_degrees
            degrees *= self.thick_axes if self.thick_axes.any() else 1
            scale *= settings.scale ** rng.uniform(-1, 1)
            stretch = settings.stretch ** rng.uniform(-1, 1, 3)
        axis_scales = np.where(self.thick_axes, 1.0, scale) * stretch
        for axis in settings.mirror_axes:
            axis_scales[axis] *= rng.choice([-1, 1])
        rotation = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        return np.asarray(rotation * (axis_scales * self.spacing_mm) / self.spacing_mm[:, None])
