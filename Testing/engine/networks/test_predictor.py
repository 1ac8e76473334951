import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import expit

import mpunet
from mpunet.imaging.phantom import generate_head_phantom
from mpunet.models.config import Postprocessing
from mpunet.models.registry import find_model
from mpunet.networks.devices import CPU
from mpunet.networks.predictor import Predictor
from support.studies import compute_region_dice, create_study


class IdentityNetwork(torch.nn.Module):
    """Its logits are its first three input channels, passed through `hook`."""

    heads = ("fine", "coarse")

    def __init__(self, hook=lambda x: x):
        super().__init__()
        self.hook, self.unused = hook, torch.nn.Parameter(torch.zeros(1))

    def compute_coarse_features(self, x):
        return [[x, x]]

    def compute_coarse_logits(self, features, level):
        return torch.nn.functional.max_pool3d(features[0][0][:, :3].float(), 4)

    def compute_fine_logits(self, x, features):
        return self.hook(x[:, :3].clone())


def create_predictor(*networks, mirrors=((0,), (1, 2)), **settings):
    config = dataclasses.replace(
        find_model("brain").config,
        postprocessing=Postprocessing(mirrors=mirrors, **settings),
    )
    predictor = Predictor(config, list(networks), CPU)
    predictor.precision, predictor.roi_threshold = torch.float32, 0
    return predictor


def create_fake_gpu_predictor(network):
    predictor = create_predictor(network)
    predictor.device = torch.device("cpu", 0)  # computes, yet is not the fallback device
    return predictor


def sample_channels(shape, seed=0):
    return np.random.default_rng(seed).normal(size=(4, *shape)).astype(np.float32)


@pytest.mark.parametrize("corner", [0, -1])
def test_foreground_in_the_padding_alone_gives_background(corner):
    class PaddingNetwork(IdentityNetwork):
        def compute_coarse_logits(self, features, level):
            logits = torch.full_like(features[0][0][:, :3], -9)
            logits[..., corner, corner, corner] = 9
            return logits

    predictor = create_predictor(PaddingNetwork())
    predictor.roi_threshold = 0.1
    prediction = predictor.predict(np.full((4, 18, 18, 18), -9, np.float32))
    assert prediction.probabilities.shape[1:] == np.empty((18, 18, 18))[prediction.box].shape
    assert prediction.probabilities.max() < 0.01


def test_temperature_divides_the_logits():
    x = sample_channels((16, 16, 16))
    prediction = create_predictor(IdentityNetwork(), temperature=2.0).predict(x)
    np.testing.assert_allclose(prediction.probabilities, expit(x[:3] / 2), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_sliding_window_preserves_voxel_positions(seed):
    x = sample_channels(np.random.default_rng(seed).integers(5, 70, 3), seed)
    predictor = create_predictor(IdentityNetwork())
    predictor.max_voxels = 32**3
    np.testing.assert_allclose(predictor.predict(x).probabilities, expit(x[:3]), atol=1e-5)


def test_ensemble_averages_its_members():
    predictor = create_predictor(IdentityNetwork(), IdentityNetwork(torch.neg))
    prediction = predictor.predict(sample_channels((9, 9, 9)))
    np.testing.assert_allclose(prediction.probabilities, 0.5, atol=1e-6)


def predict_with_mirror_tta(voxel_logit, mirror_below=None, mirrors=((2,),)):
    """Predict one voxel in background with a network that shifts its input by one column.

    Returns the probabilities, and the shape of each input that the network received.
    """
    input_shapes = []

    def shift_columns(x):
        input_shapes.append(x.shape[2:])
        return x.roll(-1, -1)

    x = np.full((4, 64, 64, 64), -20, np.float32)
    x[:, 5, 30, 40] = voxel_logit
    predictor = create_predictor(
        IdentityNetwork(shift_columns), mirrors=mirrors, mirror_below=mirror_below
    )
    return predictor.predict(x).probabilities, input_shapes


def test_mirror_tta_is_skipped_without_foreground():
    probabilities, input_shapes = predict_with_mirror_tta(-20)
    assert probabilities.max() < 0.01
    assert input_shapes == [(64, 64, 64)]


@pytest.mark.parametrize(("voxel_logit", "pass_count"), [(20, 1), (0.1, 3)])
def test_mirrors_are_added_only_if_uncertain(voxel_logit, pass_count):
    assert len(predict_with_mirror_tta(voxel_logit, 0.8, ((2,), (0,)))[1]) == pass_count


def test_mirror_tta_averages_the_views():
    probabilities, _ = predict_with_mirror_tta(5)
    np.testing.assert_allclose(probabilities[0, 5, 30, 39:42], [0.5, 0, 0.5], atol=0.01)


def test_mirror_tta_covers_only_the_foreground_box():
    _, input_shapes = predict_with_mirror_tta(5)
    assert input_shapes == [(64, 64, 64), (16, 32, 16)]


@pytest.mark.parametrize("seed", range(5))
def test_box_keeps_the_position_of_every_finding(seed):
    rng = np.random.default_rng(seed)
    x = np.full((4, *rng.integers(40, 90, 3)), -20, np.float32)
    for index in rng.integers(0, np.array(x.shape[1:]) // 2, (2, 3)) + rng.integers(0, 20):
        x[:, *index] = 1
    predictor = create_predictor(IdentityNetwork())
    predictor.roi_threshold = 0.6  # the zero padding has the probability 0.5
    prediction = predictor.predict(x)
    probabilities = np.zeros_like(x[:3])
    probabilities[:, *prediction.box] = prediction.probabilities
    np.testing.assert_allclose(probabilities, expit(x[:3]), atol=1e-6)
    assert prediction.probabilities.size < probabilities.size


def test_small_distant_lesion_is_found_as_without_the_box(brain_segmenter, monkeypatch):
    volumes, truth = generate_head_phantom()
    mask = truth.array[::3, ::3, ::3] != 0
    indices = np.argwhere(mask)
    targets = indices - indices.mean(axis=0).astype(int) + np.array(truth.array.shape) // 2
    targets[:, 2] -= np.sign(3 * indices[:, 2].mean() - truth.array.shape[2] / 2).astype(int) * 35
    for volume in volumes.values():
        volume.array[*targets.T] = volume.array[::3, ::3, ::3][mask]
    fast = brain_segmenter.segment_scans(create_study(volumes)).labels.array
    monkeypatch.setattr(brain_segmenter.predictor, "roi_threshold", 0)
    slow = brain_segmenter.segment_scans(create_study(volumes)).labels.array
    assert np.mean(fast[*targets.T] != 0) > 0.5
    assert np.count_nonzero(fast != slow) < 0.001 * np.count_nonzero(slow)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_half_precision_overflow_falls_back_to_float32(value):
    network = IdentityNetwork(lambda x: x if x.dtype == torch.float32 else x + value)
    predictor, x = create_predictor(network), sample_channels((9, 9, 9))
    predictor.precision = torch.bfloat16
    prediction = predictor.predict(x)
    np.testing.assert_allclose(prediction.probabilities, expit(x[:3]), atol=1e-6)
    assert prediction.warnings[0].code == "half_precision_overflow"
    assert "full precision" in prediction.warnings[0].message


def test_non_finite_float32_output_raises_input_error():
    predictor = create_predictor(IdentityNetwork(lambda x: x * float("nan")))
    with pytest.raises(mpunet.InputError, match="not finite"):
        predictor.predict(sample_channels((9, 9, 9)))


def test_gpu_out_of_memory_falls_back_to_smaller_tiles():
    def limit_memory(x):
        if x[0, 0].numel() > 300_000:
            raise torch.cuda.OutOfMemoryError
        return x

    predictor = create_fake_gpu_predictor(IdentityNetwork(limit_memory))
    x = sample_channels((80, 80, 80))
    prediction = predictor.predict(x)
    np.testing.assert_allclose(prediction.probabilities, expit(x[:3]), atol=1e-5)
    assert prediction.warnings[0].code == "gpu_out_of_memory"
    assert "smaller tiles" in prediction.warnings[0].message
    assert predictor.device != CPU


def test_gpu_failure_falls_back_to_cpu():
    def require_cpu(x):
        if predictor.device != CPU:
            raise RuntimeError("no kernel image is available")
        return x

    predictor = create_fake_gpu_predictor(IdentityNetwork(require_cpu))
    x = sample_channels((9, 9, 9))
    prediction = predictor.predict(x)
    np.testing.assert_allclose(prediction.probabilities, expit(x[:3]), atol=0.01)
    assert prediction.warnings[0].code == "gpu_failure"
    assert "no kernel image" in prediction.warnings[0].message
    assert predictor.device_name.startswith("CPU")


def test_tiled_float32_agrees_with_default_settings(phantom_files, phantom_result):
    segmenter = mpunet.Segmenter("brain", "cpu")
    segmenter.predictor.precision, segmenter.predictor.max_voxels = torch.float32, 128**3
    labels = segmenter.segment(**phantom_files).labels
    assert min(compute_region_dice(phantom_result.labels, labels)) > 0.97


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_agrees_with_cpu(phantom_files):
    gpu, cpu = (mpunet.segment("brain", device=name, **phantom_files) for name in ("cuda", "cpu"))
    assert not gpu.device.startswith("CPU")
    assert min(compute_region_dice(gpu.labels, cpu.labels)) > 0.99


def test_box_without_foreground_lies_within_the_scan():
    predictor = mpunet.Segmenter("prostate", "cpu").predictor
    predictor.roi_threshold = 2  # no voxel reaches it
    assert predictor.predict(sample_channels((8, 33, 33))[:2]).probabilities.size > 0
