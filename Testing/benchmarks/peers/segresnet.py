"""MONAI's SegResNet and MPU-Net, trained for the same time on the same patches. Needs `monai`.

Both get the brain recipe's augmentation, loss, optimiser and precision. Repeat the command to
resume.
"""

import dataclasses
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from monai.networks.nets import SegResNetDS
from monai.networks.nets.segresnet_ds import SegResBlock
from torch import nn

from benchmarks.common import parse_options
from mpunet.networks.mpunet import SUPERVISED_SCALES
from mpunet.utils.process import tune_allocator
from mpunet_training.config.recipe import load_recipe
from mpunet_training.data.prepare import prepare_dataset
from mpunet_training.evaluation.summary import format_markdown_table, format_mean_with_interval
from mpunet_training.training.distributed import init_distributed
from mpunet_training.training.run_settings import plan_run
from mpunet_training.training.trainer import Trainer

VALIDATION_FOLD = 2


class SegResNet(nn.Module):
    """At the size of MONAI's BraTS tutorial, behind MPUNet's interface."""

    def __init__(self, config):
        super().__init__()
        task = config.task
        self.peer = SegResNetDS(
            3, 16, len(task.sequences), task.out_channels, dsdepth=SUPERVISED_SCALES
        )
        self.peer.to(memory_format=torch.channels_last_3d)
        # The trainer initialises the bias of each head's last layer.
        self.heads = [nn.Sequential(nn.Identity(), up["head"]) for up in self.peer.up_layers]

    def forward(self, x, scale_count=1):
        self.peer.training = True  # returns every scale; its layers keep their own mode
        with torch.autocast(x.device.type, x.dtype, enabled=x.dtype != torch.float32):
            return self.peer(x.contiguous(memory_format=torch.channels_last_3d))[:scale_count]


def get_hidden_kernels(network):
    blocks = [module for module in network.modules() if isinstance(module, SegResBlock)]
    return [conv.weight for block in blocks for conv in (block.conv1, block.conv2)]


@contextmanager
def substitute_segresnet():
    with (
        mock.patch("mpunet_training.training.step.build_network", SegResNet),
        mock.patch("mpunet_training.training.optimizers.get_hidden_kernels", get_hidden_kernels),
    ):
        yield


NETWORK_CONTEXTS = {"mpunet": nullcontext, "segresnet": substitute_segresnet}

if __name__ == "__main__":
    tune_allocator()
    options = parse_options(__doc__, NETWORK_CONTEXTS, minutes="60", output="equal-time")
    recipe, output_directory = load_recipe("brain"), Path(options.output)
    schedule = dataclasses.replace(
        recipe.schedule, steps=None, minutes=float(options.minutes), validations=2
    )
    recipe = dataclasses.replace(recipe, schedule=schedule)
    dataset = prepare_dataset(
        options.cases / "brain/train", output_directory / "prepared", recipe, "brain"
    )
    settings = plan_run(dataset, recipe, VALIDATION_FOLD, None)
    regions = [region.name for region in settings.description.task.regions]
    table, scores = [["Network", "Steps", *regions, "Mean"]], []
    for name in options.only:
        with NETWORK_CONTEXTS[name](), init_distributed("auto") as distributed:
            trainer = Trainer(dataset, settings, output_directory / name, distributed)
            step_count = trainer.train_network().step
            dice = list(trainer.compute_validation_dice().values())
        scores.append(np.vstack([dice, np.mean(dice, axis=0)]))
        table.append([name, str(step_count), *(f"{row.mean():.3f}" for row in scores[-1])])
    if len(scores) == len(NETWORK_CONTEXTS):
        table.append(
            ["Difference", "", *(format_mean_with_interval(d, 3) for d in np.subtract(*scores))]
        )
    print(format_markdown_table(table))
