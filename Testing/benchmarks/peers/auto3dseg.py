"""SlicerMONAIAuto3DSeg's glioma inference. The network's size is inferred from its defaults."""

import sys
from pathlib import Path

import nibabel
import numpy as np
import torch
from monai import inferers, transforms
from monai.networks.nets import SegResNetDS

from benchmarks.common import find_scan_files
from benchmarks.peers import apply_mpunet_precision


def segment_case(case, output_directory, tuned):
    images = [nibabel.load(path) for path in find_scan_files(case).values()]
    scans = np.stack([image.get_fdata(dtype=np.float32) for image in images])
    crop = transforms.CropForeground(margin=10, allow_smaller=True)
    start, stop = crop.compute_bounding_box(scans)
    channels = transforms.NormalizeIntensity(nonzero=True, channel_wise=True)(crop(scans))
    network = SegResNetDS(
        3, 32, 4, 3, norm="instance", blocks_down=(1, 2, 2, 4, 4), dsdepth=4
    ).eval()
    if tuned:
        network = apply_mpunet_precision(network)
    inferer = inferers.SlidingWindowInferer((224, 224, 144), overlap=0.625, mode="gaussian")
    with torch.no_grad():
        regions = inferer(channels[None], network)[0].sigmoid() > 0.5
    labels = np.zeros(scans.shape[1:], np.uint8)
    labels[tuple(map(slice, start, stop))] = regions.sum(0).numpy()
    nibabel.save(nibabel.Nifti1Image(labels, images[0].affine), output_directory / "labels.nii.gz")


if __name__ == "__main__":
    segment_case(Path(sys.argv[1]), Path(sys.argv[2]), "tuned" in sys.argv[3:])
