"""A network's output. This module does not import torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpunet.imaging.volume import Box
from mpunet.utils.errors import WarningRecord


@dataclass(frozen=True, eq=False)
class Prediction:
    """The output of `Predictor.predict`.

    Attributes:
        probabilities: (channel, slice, row, column), in `box`; may be read-only.
        warnings: One for each fallback taken: "gpu_out_of_memory", "gpu_failure" or
            "half_precision_overflow".
        origin: The index of the box's first voxel in the input.
    """

    probabilities: NDArray[np.float32]
    warnings: tuple[WarningRecord, ...] = ()
    origin: tuple[int, ...] = (0, 0, 0)

    @property
    def box(self) -> Box:
        """The part of the input beyond which all is background."""
        sizes = zip(self.origin, self.probabilities.shape[1:], strict=True)
        return tuple(slice(start, start + size) for start, size in sizes)
