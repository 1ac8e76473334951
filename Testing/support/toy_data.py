"""Tiny generated data sets, in each layout, that a network learns in seconds."""

import json

import numpy as np
import SimpleITK as sitk

from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.volume import Volume
from mpunet.io.nifti import write_nifti

SEQUENCES = ("alpha", "beta", "gamma")
LABELS = {"Shell": 1, "Kernel <b>": 2}
INDEX_TO_LPS = np.diag([2.0, 2.0, 2.0, 1.0])[:, [2, 1, 0, 3]]


def generate_case(seed, size=20):
    """Return volumes by key, and labels: a ball visible in `alpha`, its kernel in `beta`."""
    rng = np.random.default_rng(seed)
    centre = rng.uniform(0.4, 0.6, 3) * size
    radius = np.linalg.norm(np.moveaxis(np.indices((size,) * 3), 0, -1) - centre, axis=-1)
    labels = (radius < 6).astype(np.uint8) + (radius < 3.5)
    signals = {"alpha": labels > 0, "beta": labels == 2, "gamma": 0}
    volumes = {
        key: Volume(np.float32(100 + 60 * signal + rng.normal(0, 8, labels.shape)), INDEX_TO_LPS)
        for key, signal in signals.items()
    }
    return volumes, Volume(labels, INDEX_TO_LPS)


def write_volume(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(volume, path)


def write_plain_dataset(root, count=6, size=20, name_format="case{}"):
    for index in range(count):
        volumes, labels = generate_case(index, size)
        for key, volume in (volumes | {"seg": labels}).items():
            write_volume(volume, root / name_format.format(index) / f"{key}.nii.gz")
    entries = ", ".join(f'{{ name = "{name}", value = {value} }}' for name, value in LABELS.items())
    (root / "dataset.toml").write_text(f"labels = [{entries}]\n")


def write_decathlon_dataset(root, modality=SEQUENCES, labels=LABELS, count=4, size=20):
    (root / "imagesTr").mkdir(parents=True)
    for index in range(count):
        volumes, ground_truth = generate_case(index, size)
        image = sitk.JoinSeries([to_itk_image(volume) for volume in volumes.values()])
        sitk.WriteImage(image, root / f"imagesTr/case{index}.nii.gz")
        write_volume(ground_truth, root / f"labelsTr/case{index}.nii.gz")
    document = {
        "modality": dict(enumerate(modality)),
        "labels": {0: "background"} | {value: name for name, value in labels.items()},
        "training": [
            {"image": f"./imagesTr/case{index}.nii.gz", "label": f"./labelsTr/case{index}.nii.gz"}
            for index in range(count)
        ],
    }
    (root / "dataset.json").write_text(json.dumps(document))


def write_nnunet_dataset(root, labels=LABELS, count=4):
    for index in range(count):
        volumes, ground_truth = generate_case(index)
        for channel, volume in enumerate(volumes.values()):
            write_volume(volume, root / f"imagesTr/case{index}_{channel:04}.nii.gz")
        write_volume(ground_truth, root / f"labelsTr/case{index}.nii.gz")
    document = {
        "channel_names": dict(enumerate(SEQUENCES)),
        "labels": {"background": 0} | labels,
        "file_ending": ".nii.gz",
    }
    (root / "dataset.json").write_text(json.dumps(document))


def write_recipe(directory, steps=4, data="", schedule=""):
    """Write recipe.toml, with further lines for its `data` and `schedule` tables."""
    path = directory / "recipe.toml"
    path.write_text(
        f"[data]\nfolds = 2\npatch = [16, 16, 16]\n{data}\n"
        "[network]\nwidth = 6\nmax_width = 6\n"
        "[optimiser]\nlearning_rate = 0.02\n"
        f"[schedule]\nsteps = {steps}\nvalidations = 2\n{schedule}\n"
    )
    return path
