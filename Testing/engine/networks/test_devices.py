import pytest
import torch

from mpunet import InputError
from mpunet.networks.devices import CPU, choose_device


@pytest.fixture
def unusable_gpu(monkeypatch):
    def raise_kernel_error(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)


def test_auto_skips_an_unusable_gpu(unusable_gpu):
    assert choose_device("auto") == CPU


def test_cuda_rejects_an_unusable_gpu(unusable_gpu):
    with pytest.raises(InputError, match="No CUDA GPU works"):
        choose_device("cuda")
