"""The position of each frame of a DICOM image or Segmentation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class Plane:
    """The geometry of one frame, as its header states it.

    Attributes:
        position: ImagePositionPatient, the centre of the first pixel in LPS millimetres.
        orientation: ImageOrientationPatient, the directions along a row and along a column.
        spacing_mm: PixelSpacing, between rows and between columns.
    """

    position: NDArray[np.float64]
    orientation: NDArray[np.float64]
    spacing_mm: NDArray[np.float64]

    @property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return np.asarray(normal / np.linalg.norm(normal))

    @property
    def axes(self) -> NDArray[np.float64]:
        """The steps in LPS millimetres to the next row and to the next column, (2, 3)."""
        return np.asarray(self.orientation.reshape(2, 3)[::-1] * self.spacing_mm[:, None])

    def to_lps(self, indices: NDArray[Any]) -> NDArray[np.float64]:
        """Return the LPS positions of (row, column) `indices`, which have the shape (..., 2)."""
        return np.asarray(indices @ self.axes + self.position)

    def build_index_to_lps(self, slice_step: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the matrix of a stack that starts here and advances by `slice_step` in LPS."""
        matrix = np.eye(4)
        matrix[:3] = np.transpose([slice_step, *self.axes, self.position])
        return matrix


def get_frame_value(dataset: Dataset, frame_index: int, group: str, keyword: str) -> Any:
    """Look up an attribute of one frame.

    Args:
        dataset: A single-frame or an enhanced multi-frame instance.
        frame_index: From 0.
        group: The keyword of the functional group that contains it in an enhanced instance.
        keyword: The attribute's keyword.

    Returns:
        Its per-frame, else shared, else top-level value; None if it is absent or empty.
    """
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence")
    containers = [per_frame[frame_index]] if per_frame else []
    containers += dataset.get("SharedFunctionalGroupsSequence") or []
    items = [item for container in containers for item in container.get(group) or []]
    values = (item.get(keyword) for item in (*items, dataset))
    return next((value for value in values if value not in (None, "")), None)


def read_plane(dataset: Dataset, frame_index: int = 0) -> Plane:
    """Read the geometry of a frame.

    Args:
        dataset: A single-frame or an enhanced multi-frame instance.
        frame_index: From 0.

    Returns:
        The plane.

    Raises:
        ValueError: An attribute is missing or has the wrong number of values.
    """

    def read_vector(group: str, keyword: str, length: int) -> NDArray[np.float64]:
        return np.array(get_frame_value(dataset, frame_index, group, keyword), float).reshape(
            length
        )

    return Plane(
        read_vector("PlanePositionSequence", "ImagePositionPatient", 3),
        read_vector("PlaneOrientationSequence", "ImageOrientationPatient", 6),
        read_vector("PixelMeasuresSequence", "PixelSpacing", 2),
    )
