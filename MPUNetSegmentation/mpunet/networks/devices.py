"""Choosing the device and the precision in which a network runs."""

import torch
from torch.nn import functional

from mpunet.utils.errors import InputError

CPU = torch.device("cpu")

_MIN_FLOAT16_COMPUTE_CAPABILITY = 7


def choose_device(name: str = "auto") -> torch.device:
    """Resolve a device's name. A GPU counts only if a test convolution succeeds on it.

    Args:
        name: "auto", "cpu" or "cuda".

    Returns:
        The current CUDA device, or CPU.

    Raises:
        InputError: `name` is unknown, or is "cuda" and no GPU works.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, got '{name}'.")
    if name != "cpu" and _is_cuda_usable():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        raise InputError("No CUDA GPU works with this build of PyTorch: use the device 'auto'.")
    return CPU


def choose_precision(device: torch.device) -> torch.dtype:
    """Choose the fastest floating-point type.

    Args:
        device: The device to compute on.

    Returns:
        float16 or bfloat16 if the hardware computes in it, else float32.
    """
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.float16 if major >= _MIN_FLOAT16_COMPUTE_CAPABILITY else torch.float32
    return torch.bfloat16 if _has_cpu_bfloat16() else torch.float32


def describe_device(device: torch.device, precision: torch.dtype) -> str:
    """Return a name for `device` and `precision`, such as "CPU (float32)"."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    return f"{name} ({str(precision).removeprefix('torch.')})"


def _is_cuda_usable() -> bool:
    if not torch.cuda.is_available():
        return False
    try:
        ones = torch.ones(1, 1, 3, 3, 3, device="cuda")
        return functional.conv3d(ones, ones).item() == ones.numel()
    except RuntimeError:
        return False


def _has_cpu_bfloat16() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):
        has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    else:  # older releases have only a private query, and torch 2.2 has none
        has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    # The CPU's flag ignores ONEDNN_MAX_CPU_ISA, which only this private query reflects. The
    # query alone is also true where oneDNN emulates bfloat16, which is slower than float32.
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())
