"""The optimisers that a recipe can name, and their learning-rate schedule."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from mpunet.networks.layers import ResidualBlock
from mpunet_training.config.recipe import OptimizerSettings

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5
_ADAMW_UPDATE_RMS = 0.2
_ADAMW_BETA2 = 0.99
_INITIAL_WARMUP_FACTOR = 0.05


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024), scaled to take AdamW's learning rate.

    torch's own Muon rejects convolution kernels, as they are not two-dimensional.

    Args:
        kernels: Each is treated as a matrix with one row for each output channel.
        settings: The learning rate, the momentum and the weight decay.
    """

    def __init__(self, kernels: list[nn.Parameter], settings: OptimizerSettings) -> None:
        super().__init__(kernels, {"lr": settings.learning_rate})
        self.settings = settings

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        kernels_by_shape = defaultdict(list)
        for kernel in group["params"]:
            if not self.state[kernel]:
                self.state[kernel]["average"] = torch.zeros_like(kernel)
            kernels_by_shape[kernel.shape].append(kernel)
        for kernels in kernels_by_shape.values():  # batched, to launch fewer GPU kernels
            self._update_kernels(kernels, group["lr"])

    def _update_kernels(self, kernels: list[Any], learning_rate: float) -> None:
        momentum, directions = self.settings.momentum, []
        for kernel in kernels:
            average = self.state[kernel]["average"].lerp_(kernel.grad, 1 - momentum)
            directions.append(kernel.grad.lerp(average, momentum).flatten(1))
        updates = _orthogonalize_matrices(torch.stack(directions))
        scale = _ADAMW_UPDATE_RMS * math.sqrt(max(updates.shape[1:]))
        for kernel, update in zip(kernels, updates, strict=True):
            kernel.mul_(1 - learning_rate * self.settings.weight_decay)
            kernel.add_(update.view_as(kernel), alpha=-learning_rate * scale)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Iterate Newton-Schulz on the small Gram matrices, so that `matrices` are multiplied once."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    product = identity = torch.eye(gram.shape[-1], device=gram.device)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrices


def get_hidden_kernels(network: nn.Module) -> list[nn.Parameter]:
    """Return the kernels in the residual blocks of `network`, except those of the shortcuts."""
    blocks = [module for module in network.modules() if isinstance(module, ResidualBlock)]
    return [conv.weight for block in blocks for conv in (block.first, block.second)]


def build_optimizers(
    network: nn.Module, settings: OptimizerSettings
) -> list[torch.optim.Optimizer]:
    """Create the optimisers that together update every parameter once.

    Args:
        network: The network, on the training device.
        settings: The recipe's settings.

    Returns:
        SGD; or AdamW, with no weight decay on biases and norms, and for "muon" also Muon,
        which takes the hidden kernels.
    """
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.name == "sgd":
        return [torch.optim.SGD(network.parameters(), rate, settings.momentum, weight_decay=decay)]
    muon_kernels = get_hidden_kernels(network) if settings.name == "muon" else []
    excluded = set(muon_kernels)
    parameters = [parameter for parameter in network.parameters() if parameter not in excluded]
    groups: list[dict[str, Any]] = [
        {"params": [kernel for kernel in parameters if kernel.ndim > 1]},
        {"params": [vector for vector in parameters if vector.ndim == 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, rate, (settings.momentum, _ADAMW_BETA2), weight_decay=decay)
    return [adamw, Muon(muon_kernels, settings)] if muon_kernels else [adamw]


def compute_learning_rate(settings: OptimizerSettings, progress: float) -> float:
    """Return the learning rate of `settings` at `progress`, the completed fraction of the run."""
    has_warmup = settings.warmup_share > 0
    warmup = _INITIAL_WARMUP_FACTOR + progress / settings.warmup_share if has_warmup else 1
    return settings.learning_rate * min(warmup, 1 - progress if settings.linear_decay else 1)
