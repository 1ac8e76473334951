"""The paper's loss: cross-entropy plus Dice, with deep supervision at the three finest scales."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mpunet_training.config.recipe import LossSettings

SCALE_WEIGHTS = (0.57, 0.29, 0.14)

# In voxels. With smoothing, a region that is absent and not predicted has no loss.
_BATCH_SMOOTHING = 1.0
_PATCH_SMOOTHING = 50.0
# Beyond this, products of probabilities are denormal numbers, which are slow on a CPU.
_MAX_LOGIT = 16.0


def compute_deep_supervision_loss(
    logits_by_scale: list[Tensor],
    target: Tensor,
    loss_mask: Tensor,
    sigmoid: bool,
    settings: LossSettings,
) -> Tensor:
    """Sum the losses of all scales, each against the target average-pooled to its resolution.

    Args:
        logits_by_scale: The network's outputs, finest first.
        target: At the finest resolution.
        loss_mask: As in `compute_loss`.
        sigmoid: As in `compute_loss`.
        settings: The recipe's settings.

    Returns:
        A float32 scalar.
    """
    losses = []
    for logits, weight in zip(logits_by_scale, SCALE_WEIGHTS, strict=False):
        factors = [a // b for a, b in zip(target.shape[2:], logits.shape[2:], strict=True)]
        if max(factors) > 1:
            target = functional.avg_pool3d(target, factors)
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        loss = compute_loss(logits, target.contiguous(), loss_mask, sigmoid, settings)
        losses.append(weight * loss)
    return torch.stack(losses).sum()


def compute_loss(
    logits: Tensor, target: Tensor, loss_mask: Tensor, sigmoid: bool, settings: LossSettings
) -> Tensor:
    """Compute cross-entropy plus soft Dice loss at one scale.

    Args:
        logits: (patch, output, slice, row, column).
        target: Probabilities of the same shape.
        loss_mask: (patch, output); 0 excludes an output from the Dice and sigmoid terms.
        sigmoid: The outputs are nested regions. Otherwise they are a softmax, whose first
            channel, the background, has no Dice term.
        settings: The recipe's settings.

    Returns:
        A scalar.
    """
    logits, target = logits.flatten(2), target.flatten(2)
    if sigmoid:
        entropy_sums, intersection, squared_sums = SigmoidSums.apply(logits, target)
        cross_entropy = (entropy_sums * loss_mask).mean() / target.shape[2]
    else:
        log_probabilities = logits.log_softmax(1)
        cross_entropy = -(log_probabilities * target).sum(1).mean()
        probabilities = log_probabilities[:, 1:].exp()
        target, loss_mask = target[:, 1:], loss_mask[:, 1:]
        intersection = _sum_products(probabilities, target)
        squared_sums = _sum_products(probabilities, probabilities)
    numerator = 2 * intersection * loss_mask
    denominator = (squared_sums + _sum_products(target, target)) * loss_mask
    batch_dice = (numerator.sum(0) + _BATCH_SMOOTHING) / (denominator.sum(0) + _BATCH_SMOOTHING)
    patch_dice = (numerator + _PATCH_SMOOTHING) / (denominator + _PATCH_SMOOTHING)
    dice = torch.lerp(batch_dice.mean(), patch_dice.mean(), settings.patch_dice_share)
    loss: Tensor = cross_entropy + 1 - dice
    return loss


class SigmoidSums(torch.autograd.Function):
    """Sums the cross-entropy, p * target and p * p along the last axis, for p = sigmoid(logits).

    The gradient is analytic, as autograd would make three times as many passes over the voxels.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        clipped = logits.clamp(-_MAX_LOGIT, _MAX_LOGIT)
        p = clipped.sigmoid()
        context.save_for_backward(p, target)
        entropy = functional.logsigmoid(clipped).neg_()
        entropy = entropy.add_(clipped).addcmul_(clipped, target, value=-1)
        return entropy.sum(-1), _sum_products(p, target), _sum_products(p, p)

    @staticmethod
    def backward(context: Any, *output_grads: Tensor) -> tuple[Tensor, None]:
        p, target = context.saved_tensors
        entropy_grad, intersection_grad, squares_grad = (grad[..., None] for grad in output_grads)
        grad = (target * intersection_grad).addcmul_(p, 2 * squares_grad).mul_(p)
        grad.addcmul_(grad, p, value=-1)
        return grad.addcmul_(p, entropy_grad).addcmul_(target, -entropy_grad), None


def _sum_products(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(-1)
