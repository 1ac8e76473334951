import numpy as np
import pytest
import torch
from torch.nn import functional

from mpunet_training.config.recipe import LossSettings
from mpunet_training.training.loss import (
    SCALE_WEIGHTS,
    SigmoidSums,
    compute_deep_supervision_loss,
    compute_loss,
)


def compute_sigmoid_loss(loss_mask):
    target, logits = torch.zeros(2, 1, 1, 10, 10, 10)
    target[:, :, :5] = 1
    return compute_loss(logits, target, torch.tensor([[loss_mask]]), True, LossSettings()).item()


def compute_softmax_loss(logits, labels):
    target = functional.one_hot(labels, logits.shape[1]).movedim(-1, 1).to(logits.dtype)
    return compute_loss(logits, target, torch.ones(logits.shape[:2]), False, LossSettings())


def generate_logits_and_target():
    torch.manual_seed(0)
    logits = (3 * torch.randn(2, 3, 20, dtype=torch.float64)).requires_grad_()
    return logits, torch.rand_like(logits)


def test_sigmoid_loss_is_cross_entropy_plus_dice():
    assert compute_sigmoid_loss(1) == pytest.approx(np.log(2) + 1 - 2 * 250 / (250 + 500), abs=1e-3)


def test_masked_output_has_no_loss():
    assert compute_sigmoid_loss(0) == 0


def test_analytic_gradient_matches_finite_differences():
    assert torch.autograd.gradcheck(SigmoidSums.apply, generate_logits_and_target())


def test_summed_cross_entropy_matches_torch():
    logits, target = generate_logits_and_target()
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    torch.testing.assert_close(SigmoidSums.apply(logits, target)[0], entropy.sum(-1))


def test_patch_dice_penalises_a_missed_small_region():
    target = torch.zeros(2, 1, 30, 30, 30)
    target[0], target[1, 0, :5, :10, :10] = 1, 1
    logits = torch.tensor([5.0, -5.0]).view(2, 1, 1, 1, 1).expand_as(target)
    batch_loss, patch_loss = (
        compute_loss(logits, target, torch.ones(2, 1), True, LossSettings(weight))
        for weight in (0, 1)
    )
    assert batch_loss < 0.1 and patch_loss > 0.45


def test_softmax_loss_matches_a_worked_example():
    labels = torch.zeros(1, 9, 10, 10, dtype=torch.long)
    labels[:, :2], labels[:, 2] = 1, 2
    # Every probability is 1/3, so each label's squares sum to 100; the smoothing is one voxel.
    dice = [(2 * count / 3 + 1) / (100 + count + 1) for count in (200, 100)]
    loss = compute_softmax_loss(torch.zeros(1, 3, 9, 10, 10), labels)
    assert loss.item() == pytest.approx(np.log(3) + 1 - np.mean(dice))


def test_softmax_loss_is_torch_cross_entropy_plus_foreground_dice():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 3, 6, 6, 6), torch.randint(3, (2, 6, 6, 6))
    pairs = [(logits.softmax(1)[:, value], labels == value) for value in (1, 2)]
    dice = [(2 * p[mask].sum() + 1) / (p.square().sum() + mask.sum() + 1) for p, mask in pairs]
    expected = functional.cross_entropy(logits, labels) + 1 - sum(dice) / 2
    torch.testing.assert_close(compute_softmax_loss(logits, labels), expected)


def test_softmax_loss_is_zero_for_an_absent_label_that_is_not_predicted():
    labels = torch.zeros(1, 4, 4, 4, dtype=torch.long)
    labels[:, :2] = 1
    logits = 30 * functional.one_hot(labels, 3).movedim(-1, 1).float()
    assert compute_softmax_loss(logits, labels).item() == pytest.approx(0, abs=1e-6)


def test_deep_supervision_weights_each_scale_against_the_pooled_target():
    torch.manual_seed(0)
    target, loss_mask = (torch.rand(1, 2, 4, 8, 8) > 0.5).float(), torch.ones(1, 2)
    scales = [torch.randn(1, 2, *shape) for shape in [(4, 8, 8), (4, 4, 4), (2, 2, 2)]]
    expected = 0
    for logits, weight in zip(scales, SCALE_WEIGHTS, strict=True):
        pooled = functional.adaptive_avg_pool3d(target, logits.shape[2:])
        expected += weight * compute_loss(logits, pooled, loss_mask, True, LossSettings())
    loss = compute_deep_supervision_loss(scales, target, loss_mask, True, LossSettings())
    torch.testing.assert_close(loss, expected)
