"""Validation during training: whole cases, on the model's grid, without post-processing."""

import copy

import numpy as np

from mpunet.models.config import ModelConfig
from mpunet.models.labels import convert_to_labels, get_region_mask
from mpunet.networks.mpunet import MPUNet
from mpunet.networks.predictor import Predictor
from mpunet_training.data.cache import PreparedCase, PreparedDataset
from mpunet_training.metrics import compute_dice
from mpunet_training.training.distributed import DistributedContext


def validate_network(
    network: MPUNet,
    config: ModelConfig,
    dataset: PreparedDataset,
    cases: list[PreparedCase],
    distributed: DistributedContext,
) -> dict[str, list[float]]:
    """Score a network. All processes must call this, as they divide the cases among them.

    Args:
        network: Is not modified.
        config: The config of the model in training.
        dataset: Supplies the arrays.
        cases: The validation cases.
        distributed: The device and the process group.

    Returns:
        Every case's Dice, by region name.
    """
    regions = config.task.targets
    # A copy: the predictor may move it to the CPU, which would invalidate a CUDA graph.
    predictor = Predictor(config, [copy.deepcopy(network).eval()], distributed.device)

    def score_case(case: PreparedCase) -> list[float]:
        prediction = predictor.predict(dataset.load_array(case, "channels"))
        predicted = np.zeros(case.shape, np.uint8)
        predicted[prediction.box] = convert_to_labels(prediction.probabilities, config.task)
        maps = dataset.load_array(case, "labels"), predicted
        return [
            compute_dice(*(get_region_mask(labels, region.values) for labels in maps))
            for region in regions
        ]

    local_rows = [score_case(case) for case in cases[distributed.rank :: distributed.world_size]]
    rows = [row for rank_rows in distributed.all_gather(local_rows) for row in rank_rows]
    return {region.name: [row[index] for row in rows] for index, region in enumerate(regions)}
