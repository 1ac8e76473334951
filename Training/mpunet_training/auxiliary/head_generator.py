"""Generating a skull, a face and a neck around a skull-stripped brain.

Contrasts and thicknesses vary far more than in real heads, so that a network learns the shape.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.volume import Grid, Volume, get_bounding_box

Field = NDArray[Any]

SPACING_MM = 3.0
SHAPE = (80, 88, 72)

_BRAIN_CENTRE_INDEX = (48, 44, 36)
_SKULL_STRIPPED_PROBABILITY = 0.15
_DIPLOE_LAYER_INDEX = 3


class HeadGenerator:
    """Generates images of SHAPE, with a fixed seed.

    Positions are in mm from the brain's centre; intensities are 1 at the brain's median.

    Args:
        textures: Images of soft tissue at SPACING_MM, each with a mean of 1.
    """

    def __init__(self, textures: list[Field]) -> None:
        self.rng, self.textures = np.random.default_rng(0), textures
        self.z, self.y, self.x = np.ix_(
            *[
                (np.arange(size, dtype=np.float32) - centre) * SPACING_MM
                for size, centre in zip(SHAPE, _BRAIN_CENTRE_INDEX, strict=True)
            ]
        )

    def get_grid_around(self, brain_mask: Volume) -> Grid:
        """Return the grid of a generated head, positioned around `brain_mask`."""
        matrix = np.diag([SPACING_MM] * 3 + [1.0])[:, [2, 1, 0, 3]]
        centre = brain_mask.grid.crop_to_box(get_bounding_box(brain_mask.array)).centre_lps
        matrix[:3, 3] = centre + [axis.min() for axis in (self.x, self.y, self.z)]
        return Grid(SHAPE, matrix)

    def generate_head(
        self, brain: Field, brain_fraction: Field, distance_mm: Field, key: str
    ) -> Field:
        """Generate a head, or at times a skull-stripped brain.

        Args:
            brain: The brain's intensities, already weighted by `brain_fraction`.
            brain_fraction: The fraction of each voxel that the brain fills.
            distance_mm: The signed distance from the brain's envelope, positive outside.
            key: The sequence, which determines the intensity of fluid and dura.

        Returns:
            The image.
        """
        uniform = self.rng.uniform
        if self.rng.random() < _SKULL_STRIPPED_PROBABILITY:
            head = brain - brain_fraction * (self.rng.random() < 0.2)  # some inputs are z-scored
            return np.asarray(head + self._sample_noise(0.05 * (self.rng.random() < 0.3)))
        fluid = uniform(1.2, 2.6) if key == "t2" else uniform(0.05, 0.6)
        fat = uniform(0.9, 3.0) if self.rng.random() < 0.8 else uniform(0.2, 0.8)
        muscle = uniform(0.25, 1.1)
        muscle_taper = np.clip(0.6 - self.z / 50, 0, 1.5)
        # (thickness, intensity): fluid, dura, inner table, diploe, outer table, muscle, fat, skin.
        layers = [
            (self._sample_thickness(0, 3.5), fluid),
            (self._sample_thickness(0, 1.5), uniform(0.8, 2.5) if key == "t1ce" else 0.3),
            (self._sample_thickness(1, 3), uniform(0, 0.2)),
            (self._sample_thickness(0, 4.5), uniform(0.1, 1.6)),
            (self._sample_thickness(1, 3), uniform(0, 0.2)),
            (self._sample_thickness(0, 8) * muscle_taper, muscle),
            (self._sample_thickness(2, 7), fat),
            (self._sample_thickness(0.5, 3), uniform(0.3, 1.2)),
        ]
        boundaries_mm = np.cumsum([thickness for thickness, _ in layers], axis=0)
        face = self._generate_face(fluid, fat, muscle)
        head = np.zeros(SHAPE, np.float32)
        for index in reversed(range(len(layers))):
            intensity = layers[index][1] * (1 + 0.25 * self._sample_smooth_field(uniform(8, 30)))
            head += _to_partial_volume(boundaries_mm[index] - distance_mm) * (intensity - head)
            if index == _DIPLOE_LAYER_INDEX:  # the skull base has only its inner table
                head += self._generate_face_and_neck_mask() * (face - head)
        cord_depth_mm = uniform(4, 9) - np.hypot(self.x, self.y - uniform(10, 30))
        head += _to_partial_volume(cord_depth_mm) * (self.z < -55) * (uniform(0.7, 1.2) - head)
        bias_field = np.exp(uniform(0, 0.25) * self._sample_smooth_field(120))
        head = (brain + (1 - brain_fraction) * head) * bias_field
        return np.asarray(abs(head + self._sample_noise(uniform(0.005, 0.07))))

    def generate_body(self) -> Field:
        """Return a textured ellipsoid with a rim: a negative example, without a brain."""
        uniform = self.rng.uniform
        radii = uniform((60, 45, 45), (250, 120, 130))
        depth_mm = self._get_ellipsoid_depth((0, 0, 0), radii) + 8 * self._sample_smooth_field(60)
        rim = uniform(0.3, 3) * (1 - _to_partial_volume(depth_mm - uniform(0, 20)))
        body = _to_partial_volume(depth_mm) * np.maximum(self._sample_texture(), rim)
        return np.asarray(abs(body + self._sample_noise(0.03)))

    def _generate_face_and_neck_mask(self) -> Field:
        uniform = self.rng.uniform
        neck = self._get_ellipsoid_depth(
            (-100, uniform(0, 25), 0), (90, uniform(55, 80), uniform(55, 78))
        )
        face = self._get_ellipsoid_depth(
            (-65, -45, 0), (uniform(55, 75), uniform(45, 62), uniform(55, 72))
        )
        return _to_partial_volume(np.maximum(neck, face) + 3 * self._sample_smooth_field(30))

    def _generate_face(self, fluid: float, fat: float, muscle: float) -> Field:
        uniform = self.rng.uniform
        face = self._sample_texture()
        if self.rng.random() < 0.5:
            field = self._sample_smooth_field(uniform(9, 24)) + 0.4 * self._sample_smooth_field(6)
            intensities = self.rng.permutation([0.05, muscle, muscle, fat, uniform(0, 1.6)])
            face = np.interp(field, np.linspace(-1.3, 1.3, 10), np.repeat(intensities, 2))
            face = face.astype(np.float32)
        sinuses = _to_partial_volume(4 * self._sample_smooth_field(25) - 4) * (self.y < 0)
        face *= 1 - sinuses
        eye_z, eye_y = uniform(-45, -20), uniform(-80, -62)
        for eye_x in (-32, 32):
            orbit = self._get_ellipsoid_depth((eye_z, eye_y + 12, eye_x), (16, 24, 16))
            globe = self._get_ellipsoid_depth((eye_z, eye_y, eye_x), (12, 12, 12))
            face += _to_partial_volume(orbit) * (fat - face)
            face += _to_partial_volume(globe) * (fluid - face)
        return face

    def _sample_texture(self) -> Field:
        texture = self.textures[self.rng.integers(len(self.textures))]
        texture = texture.transpose(self.rng.permutation(3).tolist())
        tiled = np.pad(texture, [(0, size) for size in SHAPE], "reflect")
        start = self.rng.integers(texture.shape)
        crop = tiled[tuple(map(slice, start, start + SHAPE))]
        return np.asarray(crop * self.rng.uniform(0.5, 1.3), np.float32)

    def _get_ellipsoid_depth(
        self, centre: tuple[float, ...], radii: tuple[float, ...] | Field
    ) -> Field:
        """Return the approximate signed distance from the surface in mm, positive inside."""
        axes = zip((self.z, self.y, self.x), centre, radii, strict=True)
        return np.asarray((1 - np.sqrt(sum(((x - c) / r) ** 2 for x, c, r in axes))) * min(radii))

    def _sample_thickness(self, min_mean_mm: float, max_mean_mm: float) -> Field:
        mean_mm = self.rng.uniform(min_mean_mm, max_mean_mm)
        return np.maximum(mean_mm * (1 + 0.45 * self._sample_smooth_field(40)), 0)

    def _sample_smooth_field(self, knot_spacing_mm: float) -> Field:
        """Interpolate linearly between random knots, for a standard deviation of about 1."""
        axes = [np.arange(size, dtype=np.float32) * SPACING_MM / knot_spacing_mm for size in SHAPE]
        field = self.rng.standard_normal([int(axis[-1]) + 2 for axis in axes], np.float32)
        for positions in axes:
            weights = np.maximum(1 - np.abs(positions - np.arange(len(field))[:, None]), 0)
            field = np.tensordot(field, weights.astype(np.float32), (0, 0))
        return field * 1.7

    def _sample_noise(self, sigma: float) -> Field:
        return sigma * self.rng.standard_normal(SHAPE, np.float32)


def _to_partial_volume(depth_mm: Field) -> Field:
    """Return the fraction of each voxel that is inside a surface, from its depth below it."""
    return np.asarray(np.clip(depth_mm / SPACING_MM + 0.5, 0, 1))
