"""The training loop. Each step's generator is seeded by its index, so a resumed run is exact."""

import dataclasses
import math
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from mpunet.models.registry import find_model
from mpunet.networks.devices import describe_device
from mpunet.utils.errors import InputError
from mpunet_training.data.cache import PreparedDataset
from mpunet_training.data.case_weights import list_unmatched_patterns
from mpunet_training.data.sampler import Crop, PatchSampler
from mpunet_training.training.checkpoints import CheckpointName, load_checkpoint, save_checkpoint
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.run_settings import RunSettings, initialize_run_directory
from mpunet_training.training.step import TrainingStep
from mpunet_training.training.validation import validate_network
from mpunet_training.transforms.augmenter import Augmenter

_PROGRESS_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


@dataclass
class TrainerState:
    """The counters that a checkpoint stores under "status"."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0  # in steps alone: validation and saving do not count towards `minutes`
    waiting_seconds: float = 0.0  # of those, blocked on reading data
    validations: int = 0
    dice: dict[str, float] = field(default_factory=dict)  # the latest validation's, by region
    best_dice: float = -1.0


class _StepReport(NamedTuple):
    loss: float
    case_names: list[str]
    seconds: float


class Trainer:
    """Trains one network.

    Args:
        dataset: The prepared data.
        settings: From `plan_run`.
        run_directory: Receives the settings, the checkpoints and the logs.
        distributed: The device and the process group.
    """

    def __init__(
        self,
        dataset: PreparedDataset,
        settings: RunSettings,
        run_directory: Path,
        distributed: DistributedContext,
    ) -> None:
        self.dataset, self.settings = dataset, settings
        self.run_directory, self.distributed = run_directory, distributed
        recipe, patch_shape = settings.recipe, settings.patch
        self.schedule = recipe.schedule
        training_cases, self.validation_cases = dataset.split_cases(settings.fold)
        self.sampler = PatchSampler(
            dataset, training_cases, patch_shape, recipe, distributed.device
        )
        self.augmenter = Augmenter(
            settings.description, recipe.augmentation, patch_shape, distributed.device
        )
        self.training_step = TrainingStep(settings, distributed)
        self.state = TrainerState()

    def train_network(self) -> TrainerState:
        """Train to the end of the schedule, from the last checkpoint if there is one.

        Returns:
            The final state.

        Raises:
            InputError: The directory contains another run, an array or a checkpoint is damaged,
                or the loss is not finite.
        """
        self._restore_checkpoint()
        if self.state.progress < 1:
            self._warn_of_unused_settings()
            with self._open_writer() as writer:
                self._run_steps(writer)
        return self.state

    def compute_validation_dice(self) -> dict[str, list[float]]:
        """Return every validation case's Dice by region name, for the current weights."""
        return validate_network(
            self.training_step.network,
            self.settings.description,
            self.dataset,
            self.validation_cases,
            self.distributed,
        )

    def _restore_checkpoint(self) -> None:
        checkpoint = None
        if self.distributed.is_main_process:
            initialize_run_directory(self.run_directory, self.settings)
            checkpoint = load_checkpoint(self.run_directory, "last")
        # Other machines may have no access to the main process's directory.
        if checkpoint := self.distributed.all_gather(checkpoint)[0]:
            self.training_step.load_state_dict(checkpoint)
            self.state = TrainerState(**checkpoint["status"])

    def _warn_of_unused_settings(self) -> None:
        if not self.distributed.is_main_process:
            return
        # Not an error: a recipe may be applied to a data set that lacks some of its sources.
        if patterns := list_unmatched_patterns(self.sampler.cases, self.settings.recipe.sampling):
            print(f"Warning: no training case matches case_weights {patterns}.", file=sys.stderr)
        name = self.settings.initial_model
        if name and len(find_model(name).config.weights) > 1:
            print(f"Warning: only the first network of {name} is fine-tuned.", file=sys.stderr)

    def _open_writer(self) -> SummaryWriter | nullcontext[None]:
        if not self.distributed.is_main_process:
            return nullcontext()
        return SummaryWriter(self.run_directory / "logs", purge_step=self.state.step + 1)

    def _run_steps(self, writer: SummaryWriter | None) -> None:
        state, last_save_time = self.state, time.monotonic()
        device = describe_device(self.distributed.device, self.training_step.precision)
        progress_bar = tqdm(
            desc=f"Training on {device}",
            total=1.0,
            initial=state.progress,
            bar_format=_PROGRESS_BAR_FORMAT,
            smoothing=0,
            mininterval=1,
            disable=not self.distributed.is_main_process,
        )
        with progress_bar, ThreadPoolExecutor(1) as prefetcher:
            next_crops = prefetcher.submit(self._read_crops, state.step, state.seconds)
            while state.progress < 1:
                start_time = time.monotonic()
                crops, rng = next_crops.result()
                state.waiting_seconds += time.monotonic() - start_time
                next_crops = prefetcher.submit(self._read_crops, state.step + 1, state.seconds)
                loss = self._run_step(crops, rng, start_time)
                progress_bar.set_postfix(step=state.step, loss=f"{loss:.3f}", refresh=False)
                progress_bar.update(state.progress - progress_bar.n)
                if writer:
                    writer.add_scalar("loss", loss, state.step)
                self._validate_if_due(writer)
                unsaved_seconds = time.monotonic() - last_save_time
                if unsaved_seconds >= self.schedule.checkpoint_seconds or state.progress >= 1:
                    self._save_checkpoint("last")
                    last_save_time = time.monotonic()

    def _compute_progress(self, step: int, seconds: float) -> float:
        schedule = self.schedule
        if schedule.minutes:
            return min(seconds / (60 * schedule.minutes), 1.0)
        global_batch_size = schedule.batch * self.distributed.world_size
        steps_per_epoch = math.ceil(self.settings.training_cases / global_batch_size)
        return min(step / (schedule.steps or (schedule.epochs or 1) * steps_per_epoch), 1.0)

    def _read_crops(self, step: int, seconds: float) -> tuple[list[Crop], np.random.Generator]:
        rng = np.random.default_rng([self.schedule.seed, step, self.distributed.rank])
        return self.sampler.sample_batch(rng, self._compute_progress(step, seconds)), rng

    def _run_step(self, crops: list[Crop], rng: np.random.Generator, start_time: float) -> float:
        """Advance the state by one step, and return the mean loss of all processes."""
        state = self.state
        batch = self.augmenter.build_batch(crops, rng, self.training_step.pool.map)
        loss = self.training_step.train_on_batch(batch, state.progress)
        reports = self.distributed.all_gather(
            _StepReport(loss, [crop.case_name for crop in crops], time.monotonic() - start_time)
        )
        if diverged := [report for report in reports if not math.isfinite(report.loss)]:
            names = sorted({name for report in diverged for name in report.case_names})
            learning_rate = self.settings.recipe.optimiser.learning_rate
            raise InputError(
                f"The loss is not finite at step {state.step + 1}, on {', '.join(names)}: "
                f"check these cases, or lower learning_rate={learning_rate}."
            )
        state.step += 1
        state.seconds += reports[0].seconds  # one clock, so that all processes stop together
        state.progress = self._compute_progress(state.step, state.seconds)
        return statistics.fmean(report.loss for report in reports)

    def _validate_if_due(self, writer: SummaryWriter | None) -> None:
        state = self.state
        due_count = int(state.progress * self.schedule.validations)
        if not self.validation_cases or due_count <= state.validations:
            return
        state.validations = due_count
        dice_by_region = self.compute_validation_dice()
        state.dice = {region: statistics.fmean(dice) for region, dice in dice_by_region.items()}
        if writer:
            for region, dice in state.dice.items():
                writer.add_scalar(f"validation Dice/{region}", dice, state.step)
            scores = ", ".join(f"{region} {dice:.3f}" for region, dice in state.dice.items())
            tqdm.write(f"Step {state.step}, validation Dice: {scores}")
        mean_dice = statistics.fmean(state.dice.values())
        if mean_dice > state.best_dice:
            state.best_dice = mean_dice
            self._save_checkpoint("best")

    def _save_checkpoint(self, name: CheckpointName) -> None:
        if self.distributed.is_main_process:
            checkpoint = self.training_step.state_dict()
            checkpoint["status"] = dataclasses.asdict(self.state)
            save_checkpoint(self.run_directory, name, checkpoint)
