"""Running the finest level, which is half of the network's work, only around the foreground.

The coarser levels see the whole volume, and their deep-supervision head locates the foreground.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mpunet.imaging.volume import Box
from mpunet.models.config import Task
from mpunet.models.labels import get_foreground_probability
from mpunet.networks.mpunet import MPUNet, PathFeatures

# In voxels of level 1. It covers the finest decoder's receptive field.
_MARGIN_VOXELS = 2


def compute_roi_logits(
    networks: Sequence[MPUNet], volume: Tensor, task: Task, threshold: float
) -> tuple[Box, list[Tensor]]:
    """Run an ensemble, and return its logits in one box around all that any member finds.

    Args:
        networks: In evaluation mode, on the device of `volume`.
        volume: (sequence, slice, row, column), of a size that the networks take.
        task: Tells sigmoid outputs from softmax outputs.
        threshold: The coarse foreground probability from which a voxel must be in the box.

    Returns:
        The box, which is a small one if there is no foreground, and each network's logits in it.
    """
    x = volume[None].contiguous(memory_format=torch.channels_last_3d)
    features = [network.compute_coarse_features(x) for network in networks]
    pairs = list(zip(networks, features, strict=True))
    foreground = torch.stack([_locate_foreground(n, maps, task) for n, maps in pairs]).amax(0)
    # NaN counts as foreground, so that the caller sees an overflow.
    box = get_roi_box(~(foreground < threshold), [_MARGIN_VOXELS] * 3, [1] * 3)

    def scale_box(shape: Sequence[int]) -> Box:
        factors = [fine // size for fine, size in zip(shape, foreground.shape, strict=True)]
        return tuple(slice(n * s.start, n * s.stop) for n, s in zip(factors, box, strict=True))

    def crop_map(tensor: Tensor) -> Tensor:
        cropped = tensor[:, :, *scale_box(tensor.shape[2:])]
        return cropped.contiguous(memory_format=torch.channels_last_3d)

    for path_features in (maps for member in features for maps in member):
        path_features[:] = map(crop_map, path_features[:2])  # in place, to free the whole maps
    x = crop_map(x)
    return scale_box(volume.shape[1:]), [n.compute_fine_logits(x, maps)[0] for n, maps in pairs]


def activate_logits(logits: Tensor, task: Task) -> Tensor:
    """Return the probabilities of `logits`, (channel, ...), which may be overwritten."""
    return logits.sigmoid_() if task.regions else logits.softmax(0)


def get_roi_box(mask: Tensor, margins: Sequence[int], steps: Sequence[int]) -> Box:
    """Find the box around a mask.

    Args:
        mask: 3D. If it is empty, its centre counts as set: a corner may be only padding.
        margins: For each axis, in voxels.
        steps: For each axis, what the bounds must be multiples of. They divide the mask's shape.

    Returns:
        A box within the mask's shape.
    """
    box, plane = [], mask.any(0)
    projections = mask.flatten(1).any(1), plane.any(1), plane.any(0)
    for projection, margin, step in zip(projections, margins, steps, strict=True):
        indices = projection.nonzero()[:, 0].tolist() or [len(projection) // 2]
        stop = min(((indices[-1] + margin) // step + 1) * step, len(projection))
        box.append(slice(max(indices[0] - margin, 0) // step * step, stop))
    return tuple(box)


def _locate_foreground(network: MPUNet, features: PathFeatures, task: Task) -> Tensor:
    if len(network.heads) == 1:  # a network with one encoder has no coarse head
        return torch.ones_like(features[0][1][0, 0])
    logits = network.compute_coarse_logits(features, 1)[0].float()
    return get_foreground_probability(activate_logits(logits, task), task)
