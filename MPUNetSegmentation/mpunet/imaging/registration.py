"""Rigid registration of one sequence to another."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.volume import Transform, Volume

_SAMPLE_COUNT = 6000


def register_rigid(fixed: Volume, fixed_mask: NDArray[np.bool_], moving: Volume) -> Transform:
    """Maximise mutual information, starting from the volumes' own positions.

    Args:
        fixed: The volume to align with.
        fixed_mask: The voxels of `fixed` at which the metric is sampled.
        moving: The volume to align.

    Returns:
        The moving-to-fixed transform; the identity if the volumes do not overlap.
    """
    centre = fixed.grid.to_lps(np.argwhere(fixed_mask).mean(axis=0))
    transform = sitk.Euler3DTransform(centre.tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(to_itk_image(Volume(fixed_mask.view(np.uint8), fixed.index_to_lps)))
    method.SetMetricSamplingStrategy(method.RANDOM)
    fraction = _SAMPLE_COUNT / np.count_nonzero(fixed_mask)
    method.SetMetricSamplingPercentagePerLevel(
        np.minimum([fraction * 9, fraction * 4, fraction * 2], 1).tolist(), 1
    )
    method.SetShrinkFactorsPerLevel([3, 2, 1])
    method.SetSmoothingSigmasPerLevel([4, 2, 0])
    method.SetInterpolator(sitk.sitkLinear)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.05, 60, 0.6, 1e-8)
    method.SetOptimizerScales([4000.0] * 3 + [1.0] * 3)  # a radian moves the cortex about 63 mm
    method.SetInitialTransform(transform)
    method.SetNumberOfWorkUnits(1)  # a fixed summation order makes the result deterministic
    try:
        method.Execute(to_itk_image(_clip_outliers(fixed)), to_itk_image(_clip_outliers(moving)))
    except RuntimeError:
        return np.eye(4)
    fixed_to_moving = np.eye(4)
    fixed_to_moving[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    fixed_to_moving[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return np.asarray(np.linalg.inv(fixed_to_moving), np.float64)


def _clip_outliers(volume: Volume) -> Volume:
    low, high = np.percentile(volume.array[::2, ::2, ::2], [0.5, 99.5])
    return Volume(np.clip(volume.array, low, high).astype(np.float32), volume.index_to_lps)
