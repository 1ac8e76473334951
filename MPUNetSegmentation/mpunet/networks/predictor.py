"""Running a model's networks over a whole volume, with fallbacks for a failing device."""

import functools
import math
import threading
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mpunet.imaging.volume import Box
from mpunet.models.config import ModelConfig, Shape
from mpunet.models.labels import MIN_PROBABILITY, get_foreground_probability
from mpunet.models.registry import Model
from mpunet.networks.devices import CPU, choose_device, choose_precision, describe_device
from mpunet.networks.layers import cache_convolutions
from mpunet.networks.mpunet import MPUNet
from mpunet.networks.prediction import Prediction
from mpunet.networks.roi import activate_logits, compute_roi_logits, get_roi_box
from mpunet.networks.sliding_window import compute_tile_shape, run_sliding_window
from mpunet.networks.tensors import to_array, to_tensor
from mpunet.networks.weights import load_networks
from mpunet.utils.errors import InputError, WarningRecord

_MEMORY_BUDGET_BYTES = 1_500_000_000

# At its peak a forward pass holds about this many full-size maps of the first level's width.
_PEAK_FEATURE_MAPS = 10
_MIN_TILE_VOXELS = 64**3
_ROI_THRESHOLD = 0.1
_TTA_ROI_THRESHOLD = 0.4
_TTA_ROI_MARGIN_MM = 5.0


class Predictor:
    """A model's networks on a device. It falls back to settings that work, and keeps them.

    Args:
        config: The model's config.
        networks: The members of the ensemble, in evaluation mode.
        device: The device to try first.

    Attributes:
        roi_threshold: As in `compute_roi_logits`; 0 runs the whole network everywhere.
    """

    def __init__(self, config: ModelConfig, networks: list[MPUNet], device: torch.device) -> None:
        self.config = config
        self.networks = networks
        self._gpu_lock = threading.Lock()
        self.roi_threshold = _ROI_THRESHOLD
        self._set_device(device, choose_precision(device))

    @property
    def device_name(self) -> str:
        return describe_device(self.device, self.precision)

    def predict(
        self,
        channels: NDArray[np.floating],
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> Prediction:
        """Predict in one pass where memory allows, else with a sliding window.

        Args:
            channels: Normalised scans, (sequence, slice, row, column), of any size.
            progress: Called with the fraction done, if there are several tiles.

        Returns:
            The probabilities in a box around the foreground, with warnings.

        Raises:
            InputError: The output is not finite even in float32.
        """
        volume, unpadded = _pad_channels(channels, self.config.architecture.size_multiple)
        del channels  # frees them if the caller has no reference
        # Threads take turns on a GPU, whose fallbacks change the settings.
        with nullcontext() if self.device == CPU else self._gpu_lock:
            return self._predict_with_fallbacks(volume, unpadded, progress)

    def _predict_with_fallbacks(
        self, volume: Tensor, unpadded: Box, progress: Callable[[float], None]
    ) -> Prediction:
        warnings = []
        while True:
            try:
                box, probabilities = self._predict_padded(volume, unpadded, progress)
            except RuntimeError as error:
                if self.device == CPU:
                    raise
                warnings.append(self._recover_from_gpu_error(error))
                continue
            if math.isfinite(probabilities.sum().item()):
                origin = tuple(extent.start for extent in box)
                return Prediction(to_array(probabilities), tuple(warnings), origin)
            warnings.append(self._recover_from_overflow())

    def _set_device(self, device: torch.device, precision: torch.dtype) -> None:
        self.device, self.precision = device, precision
        channel_count = _PEAK_FEATURE_MAPS * self.config.architecture.channels_per_voxel
        bytes_per_voxel = channel_count * precision.itemsize
        self.max_voxels = max(_MEMORY_BUDGET_BYTES // bytes_per_voxel, _MIN_TILE_VOXELS)

    def _recover_from_gpu_error(self, error: RuntimeError) -> WarningRecord:
        if isinstance(error, torch.cuda.OutOfMemoryError) and self.max_voxels > _MIN_TILE_VOXELS:
            self.max_voxels //= 4
            return WarningRecord(
                "gpu_out_of_memory",
                "The GPU ran out of memory, so the scan was segmented in smaller tiles.",
                {"max_voxels": self.max_voxels},
            )
        self._set_device(CPU, choose_precision(CPU))
        cause = str(error).splitlines()[0]
        return WarningRecord(
            "gpu_failure", f"The GPU failed ({cause}), so the CPU was used.", {"error": cause}
        )

    def _recover_from_overflow(self) -> WarningRecord:
        if self.precision == torch.float32:
            raise InputError("The model's output is not finite: export or install it again.")
        failed_device = self.device_name
        self._set_device(self.device, torch.float32)
        return WarningRecord(
            "half_precision_overflow",
            "Half precision overflowed, so the scan was segmented in full precision.",
            {"device": failed_device},
        )

    @torch.no_grad()
    def _predict_padded(
        self, volume: Tensor, unpadded: Box, progress: Callable[[float], None]
    ) -> tuple[Box, Tensor]:
        volume = volume.to(self.device).to(self.precision)
        box, probabilities = self._predict_volume(volume, progress)
        if self._needs_mirrors(probabilities):
            self._apply_mirror_tta(volume, box, probabilities)
        if any(extent.start >= extent.stop for extent in _get_overlap(box, unpadded)):
            probabilities = self._fill_background(box, probabilities, volume)  # only padding is set
            box = tuple(slice(0, size) for size in volume.shape[1:])
        return _get_overlap(unpadded, box), probabilities[:, *_get_overlap(box, unpadded)]

    def _predict_volume(
        self, volume: Tensor, progress: Callable[[float], None]
    ) -> tuple[Box, Tensor]:
        shape, config = list(volume.shape[1:]), self.config
        tile_shape = compute_tile_shape(shape, config.architecture.size_multiple, self.max_voxels)
        if tile_shape == shape:
            return self._run_ensemble(volume)
        probabilities = run_sliding_window(
            volume,
            tile_shape,
            lambda tile: self._fill_background(*self._run_ensemble(tile), tile),
            config.task.out_channels,
            progress,
        )
        return tuple(slice(0, size) for size in shape), probabilities

    def _fill_background(self, box: Box, probabilities: Tensor, volume: Tensor) -> Tensor:
        """Return the `probabilities` of `box` at the size of `volume`."""
        filled = probabilities.new_zeros(len(probabilities), *volume.shape[1:])
        if not self.config.task.regions:
            filled[0] = 1
        filled[:, *box] = probabilities
        return filled

    def _needs_mirrors(self, probabilities: Tensor) -> bool:
        """Compare each output's soft Dice with its own mask to the model's `mirror_below`."""
        settings = self.config.postprocessing
        if not settings.mirrors or settings.mirror_below is None:
            return bool(settings.mirrors)
        for output in probabilities[-len(self.config.task.targets) :]:
            inside = torch.threshold(output, 0.5, 0)
            total = inside.count_nonzero() + torch.threshold(output, MIN_PROBABILITY, 0).sum()
            if 2 * inside.sum() < settings.mirror_below * total:
                return True
        return False

    def _apply_mirror_tta(self, volume: Tensor, box: Box, probabilities: Tensor) -> None:
        """Average mirrored predictions into the `probabilities` of `box`, near the foreground."""
        config = self.config
        is_foreground = get_foreground_probability(probabilities, config.task) > _TTA_ROI_THRESHOLD
        if not is_foreground.any():
            return
        roi_mask = is_foreground.new_zeros(volume.shape[1:])
        roi_mask[box] = is_foreground
        margins = [round(_TTA_ROI_MARGIN_MM / mm) for mm in config.preprocessing.spacing_mm]
        # The bounds lie on the network's coarsest grid, so that one more voxel seldom moves them.
        roi = get_roi_box(roi_mask, margins, config.architecture.size_multiple)
        mirrors, roi_sum = config.postprocessing.mirrors, probabilities[:, *_get_overlap(box, roi)]
        for axes in mirrors:
            dims = [axis + 1 for axis in axes]
            view = volume[:, *roi].flip(dims)
            mirrored = self._fill_background(*self._predict_volume(view, lambda _: None), view)
            roi_sum += mirrored.flip(dims)[:, *_get_overlap(roi, box)].to(roi_sum.device)
        roi_sum /= 1 + len(mirrors)

    def _run_ensemble(self, volume: Tensor) -> tuple[Box, Tensor]:
        task, outputs = self.config.task, []
        for network in self.networks:
            if next(network.parameters()).device != self.device:  # `to` visits every tensor
                network.to(self.device)
        box, member_logits = compute_roi_logits(self.networks, volume, task, self.roi_threshold)
        for logits in member_logits:
            logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
            if not math.isfinite(logits.sum().item()):
                return box, logits  # a sigmoid would hide the infinities
            logits /= self.config.postprocessing.temperature
            outputs.append(activate_logits(logits, task))
        return box, functools.reduce(Tensor.add_, outputs).div_(len(outputs))


def load_predictor(model: Model, device_name: str) -> Predictor:
    """Load a model for inference.

    Args:
        model: From `find_model`.
        device_name: "auto", "cpu" or "cuda".

    Returns:
        A predictor in the device's fastest precision.

    Raises:
        InputError: As `load_networks` and `choose_device`.
    """
    networks = [cache_convolutions(network) for network in load_networks(model)]
    return Predictor(model.config, networks, choose_device(device_name))


def _pad_channels(channels: NDArray[np.floating], size_multiple: Shape) -> tuple[Tensor, Box]:
    """Centre `channels` in a channels-last float32 volume, and return their box in it too."""
    shape = channels.shape[1:]
    margins = [-size % step for size, step in zip(shape, size_multiple, strict=True)]
    unpadded = tuple(slice(m // 2, m // 2 + n) for m, n in zip(margins, shape, strict=True))
    padded_shape = [*np.add(shape, margins).tolist(), len(channels)]
    volume = torch.zeros(padded_shape, dtype=torch.float32, device=CPU).movedim(-1, 0)
    volume[:, *unpadded] = to_tensor(channels)
    return volume, unpadded


def _get_overlap(box: Box, other: Box) -> Box:
    """Return the intersection of two boxes, as indices into the voxels of `box`."""
    return tuple(
        slice(max(a.start, b.start) - a.start, min(a.stop, b.stop) - a.start)
        for a, b in zip(box, other, strict=True)
    )
