"""The bundled models' accuracy on imperfect scans.

`brain_extraction` needs MPUNET_DATA.
"""

import numpy as np

from benchmarks.common import (
    RAW_HEAD,
    find_label_file,
    index_benchmarks,
    parse_options,
)
from benchmarks.volumes import read_volumes
from mpunet import Segmenter
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.utils.process import tune_allocator
from support.studies import (
    align_volumes,
    compute_region_dice,
    create_study,
    map_voxels,
    mirror_healthy_hemisphere,
    permute_axes,
    simulate_clinical_scan,
)


def read_labelled_cases(options):
    for case in sorted((options.cases / options.split).iterdir()):
        labels = read_volume(find_label_file(case))
        yield read_volumes(case), map_voxels(labels, lambda array: np.minimum(array, 3))


def segment_volumes(segmenter, volumes):
    return segmenter.segment_scans(create_study(volumes))


def perturb_encoding(volume, rng):
    """Return the scan with another axis order, type and scale, and 100 NaNs in the brain."""
    array = volume.array.astype(np.float64) * 10 ** rng.uniform(-3, 3)
    array.flat[rng.choice(np.flatnonzero(array), 100)] = np.nan
    return permute_axes(Volume(array, volume.index_to_lps), rng)


def measure_degradation(options):
    segmenter, rng, scores = Segmenter(options.model), np.random.default_rng(0), []
    for volumes, ground_truth in read_labelled_cases(options):
        variants = (
            volumes,
            {k: v if k == "t1ce" else simulate_clinical_scan(v, rng) for k, v in volumes.items()},
            {key: perturb_encoding(volume, rng) for key, volume in volumes.items()},
        )
        original, clinical, perturbed = (segment_volumes(segmenter, v).labels for v in variants)
        pairs = (ground_truth, original), (ground_truth, clinical), (original, perturbed)
        scores.append([compute_region_dice(*pair) for pair in pairs])
    print("Dice on original and simulated clinical scans:", *np.mean(scores, 0)[:2].round(3))
    print("Lowest Dice between original and perturbed encoding:", np.min(scores, 0)[2].round(4))


def measure_precision(options):
    import torch

    default, float32 = Segmenter(options.model), Segmenter(options.model)
    float32.predictor.precision = torch.float32
    scores = [
        [
            compute_region_dice(ground_truth, segment_volumes(segmenter, volumes).labels)
            for segmenter in (default, float32)
        ]
        for volumes, ground_truth in read_labelled_cases(options)
    ]
    print(f"Dice on {default.predictor.device_name}, and in float32:", *np.mean(scores, 0).round(4))


def measure_false_positives(options):
    segmenter, enhancing_volumes, tumour_volumes = Segmenter(options.model), [], []

    def format_predicted_volume(volumes, region_name):
        result = segment_volumes(segmenter, volumes)
        return f"{result.volumes_ml[region_name]:.2f}{' (warned)' if result.warnings else ''}"

    for volumes, ground_truth in read_labelled_cases(options):
        if not np.any(ground_truth.array == 3):
            enhancing_volumes.append(format_predicted_volume(volumes, "Enhancing tumour"))
        if healthy := mirror_healthy_hemisphere(volumes, ground_truth):
            tumour_volumes.append(format_predicted_volume(healthy, "Whole tumour"))
    print("mL of enhancing tumour in cases without any:", ", ".join(sorted(enhancing_volumes)))
    print("mL of tumour in mirrored healthy hemispheres:", ", ".join(sorted(tumour_volumes)))


def measure_brain_extraction(options):
    ground_truth = read_volume(options.data_directory / f"{RAW_HEAD}_brainmask.nii.gz")
    study = align_volumes(read_volumes(options.data_directory / RAW_HEAD), "brain")
    for warning in study.warnings:
        print(warning.message)
    for key, volume in study.volumes.items():
        mask = map_voxels(volume, lambda array: (array != 0).view(np.uint8))
        (dice,) = compute_region_dice(ground_truth, mask, [(1,)])
        print(f"Brain mask of {key}: Dice {dice:.3f}")


if __name__ == "__main__":
    tune_allocator()
    benchmarks = index_benchmarks(
        measure_degradation,
        measure_precision,
        measure_false_positives,
        measure_brain_extraction,
    )
    options = parse_options(__doc__, benchmarks, model="brain", split="brain/test")
    for name in options.only:
        benchmarks[name](options)
