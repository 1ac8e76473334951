"""One optimisation step, and the network and optimiser state that a checkpoint stores."""

import functools
from typing import Any, cast

import torch
from torch import Tensor, nn

from mpunet.models.config import ModelConfig
from mpunet.models.registry import find_model
from mpunet.networks.devices import choose_precision
from mpunet.networks.mpunet import SUPERVISED_SCALES, MPUNet
from mpunet.networks.weights import build_network, load_networks
from mpunet_training.training.cuda_graph import CudaGraphRunner
from mpunet_training.training.distributed import DistributedContext
from mpunet_training.training.loss import compute_deep_supervision_loss
from mpunet_training.training.optimizers import build_optimizers, compute_learning_rate
from mpunet_training.training.run_settings import RunSettings
from mpunet_training.training.shard_pool import ShardPool
from mpunet_training.transforms.augmenter import Batch

_MIN_BFLOAT16_CUDA_CAPABILITY = 8
_INITIAL_REGION_BIAS = -3.0  # saves the steps that would learn the regions' low prior


class TrainingStep:
    """Owns the network and its optimisers.

    Args:
        settings: The run's settings; `initial_model` supplies the initial weights.
        distributed: The device and the process group.
    """

    def __init__(self, settings: RunSettings, distributed: DistributedContext) -> None:
        self.recipe, self.sigmoid = settings.recipe, bool(settings.description.task.regions)
        torch.manual_seed(self.recipe.schedule.seed)
        self.network = _initialize_network(settings.description, settings.initial_model)
        self.ddp_model = distributed.wrap_network(self.network.to(distributed.device))
        self.precision = _choose_training_precision(distributed.device)
        self.optimizers = build_optimizers(self.network, self.recipe.optimiser)
        self.pool = ShardPool(distributed.device, self.recipe.schedule.batch)
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.precision == torch.float16)
        self.uses_graph = distributed.device.type == "cuda" and distributed.world_size == 1
        self._graph_runner: CudaGraphRunner | None = None

    def train_on_batch(self, batch: Batch, progress: float) -> float:
        """Update the weights.

        Args:
            batch: On the training device.
            progress: The completed fraction of the run.

        Returns:
            This process's loss.
        """
        recipe = self.recipe
        # Small batches give noisy BatchNorm statistics. Once they are frozen, the network adapts
        # to those that inference uses, and steps are faster.
        updates_norm = progress < recipe.schedule.freeze_norm_after
        if updates_norm != self.network.training:
            self.network.train(updates_norm)
            self._graph_runner = None
        inputs = batch.channels, batch.target, batch.loss_mask
        torch.backends.cudnn.benchmark = True
        if self.uses_graph:
            self._graph_runner = self._graph_runner or CudaGraphRunner()
            loss = self._graph_runner.call_function(self._compute_gradients, *inputs)
        else:
            loss = self._compute_gradients(*inputs)
        torch.backends.cudnn.benchmark = False  # in validation, every case has its own shape
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        if recipe.optimiser.clip_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), recipe.optimiser.clip_norm)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = compute_learning_rate(recipe.optimiser, progress)
            self.scaler.step(optimizer)
        self.scaler.update()
        return loss.item()

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the network, the optimisers and the gradient scaler."""
        return {
            "network": self.network.state_dict(),
            "optimisers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a `state` that `state_dict` returned."""
        self.network.load_state_dict(state["network"])
        for optimizer, optimizer_state in zip(self.optimizers, state["optimisers"], strict=True):
            optimizer.load_state_dict(optimizer_state)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _compute_gradients(self, *batch_fields: Tensor) -> Tensor:
        """Replace the parameters' gradients, and return the loss."""
        batch = Batch(*batch_fields)
        self.network.zero_grad()
        # BatchNorm's statistics need the whole batch, and DDP needs one backward pass.
        is_divisible = not self.network.training and self.ddp_model is self.network
        if is_divisible and self.pool.shard_count > 1:
            return self._backpropagate_shards(batch)
        return self._backpropagate_loss(self._compute_logits(batch.channels), batch)

    def _compute_logits(self, channels: Tensor) -> list[Tensor]:
        logits: list[Tensor] = self.ddp_model(channels.to(self.precision), SUPERVISED_SCALES)
        return logits

    def _backpropagate_loss(self, logits_by_scale: list[Tensor], batch: Batch) -> Tensor:
        loss = compute_deep_supervision_loss(
            logits_by_scale, batch.target, batch.loss_mask, self.sigmoid, self.recipe.loss
        )
        torch.autograd.backward(self.scaler.scale(loss))
        return loss.detach()

    def _backpropagate_shards(self, batch: Batch) -> Tensor:
        """Run the network on each shard. The loss is joint, as its Dice spans the batch."""
        shard_count, parameters = self.pool.shard_count, list(self.network.parameters())
        outputs = self.pool.map(self._compute_logits, batch.channels.chunk(shard_count))
        logits_by_scale = [
            torch.cat(shards).detach().requires_grad_() for shards in zip(*outputs, strict=True)
        ]
        loss = self._backpropagate_loss(logits_by_scale, batch)
        output_grads = [cast(Tensor, logits.grad).chunk(shard_count) for logits in logits_by_scale]
        grads = self.pool.map(
            lambda output, *grads: torch.autograd.grad(output, parameters, grads),
            outputs,
            *output_grads,
        )
        for parameter, shard_grads in zip(parameters, zip(*grads, strict=True), strict=True):
            parameter.grad = functools.reduce(torch.add, shard_grads).contiguous()
        return loss


def _initialize_network(config: ModelConfig, initial_model: str | None) -> MPUNet:
    network = build_network(config)
    if config.task.regions:
        for head in network.heads:
            *_, classifier = head.children()
            nn.init.constant_(classifier.get_parameter("bias"), _INITIAL_REGION_BIAS)
    if initial_model:
        model = find_model(initial_model)
        pretrained = load_networks(model)[0]
        old, new = model.config.task, config.task
        if (old.targets, old.out_channels) != (new.targets, new.out_channels):
            # The output layers are specific to the labels, so they keep their initial values.
            pretrained.heads, pretrained.sharpen = network.heads, network.sharpen
        network.load_state_dict(pretrained.state_dict())
    return network


def _choose_training_precision(device: torch.device) -> torch.dtype:
    is_cuda = device.type == "cuda"
    if is_cuda and torch.cuda.get_device_capability(device)[0] >= _MIN_BFLOAT16_CUDA_CAPABILITY:
        return torch.bfloat16  # needs no loss scaling
    return choose_precision(device)
