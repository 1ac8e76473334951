"""Times prepare and train, and shows that their memory does not grow with the number of cases."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.common import index_benchmarks, parse_options, time_call, time_process
from mpunet.utils.process import tune_allocator
from support import toy_data

STEP_REPEAT_COUNT = 7


def time_training_command(title, *arguments):
    run = time_process("mpunet_training", *arguments)
    summary = [line for line in run.stdout.splitlines() if line.startswith("Trained")]
    print(f"{title}: {run.seconds:.1f} s, {run.peak_gb:.2f} GB", *summary, flush=True)


def measure_brain_recipe(options, temporary_directory):
    prepared, run_directory = temporary_directory / "brain", temporary_directory / "run"
    source = [options.cases / "brain/train", "--recipe", "brain", "--description", "brain"]
    time_training_command("Prepare, all brains", "prepare", *source, "-o", prepared)
    time_training_command(
        "Train, brain", "train", prepared, "-o", run_directory, "--steps", 30, "--fold", "all"
    )


def measure_step(options, temporary_directory):
    """Time the brain recipe's step on patches in memory, beside the baseline network's."""
    import torch
    from torch.nn import functional

    from benchmarks.baseline_network import BaselineMPUNet
    from mpunet.models.registry import find_model
    from mpunet_training.config.recipe import load_recipe
    from mpunet_training.training.distributed import init_distributed
    from mpunet_training.training.loss import SCALE_WEIGHTS
    from mpunet_training.training.run_settings import RunSettings
    from mpunet_training.training.step import TrainingStep
    from mpunet_training.transforms.augmenter import Batch

    config, recipe = find_model("brain").config, load_recipe("brain")
    batch_size, patch_shape = recipe.schedule.batch, recipe.data.patch
    target = (torch.rand(batch_size, 3, *patch_shape) > 0.9).float()
    batch = Batch(torch.randn(batch_size, 4, *patch_shape), target, torch.ones(batch_size, 3))
    with init_distributed("cpu") as distributed:
        step = TrainingStep(
            RunSettings(config, recipe, patch_shape, None, None, 0, ""), distributed
        )
    baseline = BaselineMPUNet(config.architecture, 4, 3)
    parameter_counts = {sum(p.numel() for p in n.parameters()) for n in (baseline, step.network)}
    assert len(parameter_counts) == 1
    optimizer = torch.optim.SGD(baseline.parameters(), 0.001, 0.99)

    def run_baseline_step():
        loss = 0
        for logits, weight in zip(baseline(batch.channels, 3), SCALE_WEIGHTS, strict=True):
            predicted = logits.sigmoid()
            expected = functional.adaptive_avg_pool3d(target, logits.shape[2:])
            dice = 2 * (predicted * expected).sum() / (predicted.square() + expected.square()).sum()
            cross_entropy = functional.binary_cross_entropy_with_logits(logits, expected)
            loss += weight * (cross_entropy + 1 - dice)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step_functions = {
        "Baseline, float32": run_baseline_step,
        "Ours, while BatchNorm updates its statistics": lambda: step.train_on_batch(batch, 0.0),
        "Ours, once they are frozen": lambda: step.train_on_batch(batch, 0.9),
    }
    for title, function in step_functions.items():
        seconds = statistics.median(time_call(function) for _ in range(STEP_REPEAT_COUNT))
        print(f"{title}: {batch_size / seconds:.2f} patches a second")


def measure_scaling(options, temporary_directory):
    recipe = toy_data.write_recipe(temporary_directory, steps=500)
    for case_count in (50, 500):
        directory = temporary_directory / str(case_count)
        toy_data.write_plain_dataset(directory / "cases", case_count, size=48)
        prepare = ["prepare", directory / "cases", "-o", directory, "--recipe", recipe]
        train = ["train", directory, "-o", directory / "run", "--fold", "all"]
        time_training_command(f"Prepare, {case_count} cases", *prepare)
        time_training_command(f"Train, {case_count} cases", *train)


if __name__ == "__main__":
    tune_allocator()
    benchmarks = index_benchmarks(measure_brain_recipe, measure_step, measure_scaling)
    options = parse_options(__doc__, benchmarks)
    with tempfile.TemporaryDirectory() as directory:
        for name in options.only:
            benchmarks[name](options, Path(directory))
