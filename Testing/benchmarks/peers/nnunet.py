"""nnU-Net v2's 3D full-resolution network, with SlicerNNUnet's settings: one fold, no mirroring."""

import json
import os
import sys
from pathlib import Path

import torch

from benchmarks.common import find_label_file, find_scan_files
from benchmarks.peers import apply_mpunet_precision

CONFIGURATION = "3d_fullres"


def plan_experiment(cases_directory, directory):
    """Have nnU-Net's own planner choose the network for these cases, and store it untrained."""
    os.environ.update(
        nnUNet_raw=str(directory / "raw"), nnUNet_preprocessed=str(directory / "planned")
    )
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planner
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    dataset = _link_dataset(sorted(cases_directory.iterdir()), directory / "raw/Dataset001_Cases")
    planner.extract_fingerprint_dataset(1, num_processes=2, verbose=False)
    plans = PlansManager(planner.plan_experiment_dataset(1)[0])
    network = nnUNetTrainer.build_network_architecture(
        plans,
        plans.get_configuration(CONFIGURATION),
        len(dataset["channel_names"]),
        len(dataset["labels"]),
        enable_deep_supervision=False,
    )
    (directory / "planned/Dataset001_Cases/nnUNetPlans.json").rename(directory / "plans.json")
    (directory / "dataset.json").write_text(json.dumps(dataset))
    (directory / "fold_0").mkdir()
    checkpoint = {
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": CONFIGURATION},
        "network_weights": network.state_dict(),
    }
    torch.save(checkpoint, directory / "fold_0/checkpoint_final.pth")


def _link_dataset(cases, directory):
    # nnU-Net has no optional channels, so a sequence that some cases lack is left out.
    keys = sorted(set.intersection(*(set(find_scan_files(case)) for case in cases)))
    for name in ("imagesTr", "labelsTr"):
        (directory / name).mkdir(parents=True)
    for case in cases:
        label_file = find_label_file(case.resolve())
        (directory / f"labelsTr/{case.name}.nii.gz").symlink_to(label_file)
        files = find_scan_files(case.resolve())
        for channel, key in enumerate(keys):
            (directory / f"imagesTr/{case.name}_{channel:04}.nii.gz").symlink_to(files[key])
    dataset = {
        "channel_names": dict(enumerate(keys)),
        "labels": {"background": 0, "first": 1, "second": 2},
        "numTraining": len(cases),
        "file_ending": ".nii.gz",
    }
    (directory / "dataset.json").write_text(json.dumps(dataset))
    return dataset


def segment_case(case, directory, tuned):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(
        use_mirroring=False,
        perform_everything_on_device=False,
        device=torch.device("cpu"),
        allow_tqdm=False,
    )
    predictor.initialize_from_trained_model_folder(str(directory), (0,))
    if tuned:
        predictor.network = apply_mpunet_precision(predictor.network)
    files = find_scan_files(case)
    predictor.predict_from_files(
        [[str(files[key]) for key in predictor.dataset_json["channel_names"].values()]],
        [str(directory / "labels")],
        num_processes_preprocessing=1,
        num_processes_segmentation_export=1,
    )


if __name__ == "__main__":
    if sys.argv[3:] == ["plan"]:
        plan_experiment(Path(sys.argv[1]), Path(sys.argv[2]))
    else:
        segment_case(Path(sys.argv[1]), Path(sys.argv[2]), "tuned" in sys.argv[3:])
