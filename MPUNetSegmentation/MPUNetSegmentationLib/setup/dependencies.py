"""The worker's packages: checking for them without importing them, and their requirements."""

import importlib.metadata
import importlib.util
import shutil
import sys
from pathlib import Path

from slicer.i18n import tr as _

# Slicer has loaded these, or was built against them. PyTorch may need another setuptools.
_PINNED_PACKAGES = ("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "vtk")


def list_missing_packages() -> list[str]:
    """Return the worker's required packages that are not installed."""
    return [name for name in ("torch", "safetensors") if not importlib.util.find_spec(name)]


def format_missing_packages_message() -> str:
    """Return a message that names the missing packages and how to install them."""
    return _(
        "Segmenting needs {packages}: press Install in the MPU-Net Segmentation module, or see "
        "the manual for a computer without internet."
    ).format(packages=", ".join(list_missing_packages()))


def has_unusable_gpu() -> bool:
    """Return whether there is an NVIDIA driver, but the installed PyTorch lacks CUDA."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin or not shutil.which("nvidia-smi"):
        return False
    return not any(Path(spec.origin).parent.glob("lib/*torch_cuda*"))


def list_torch_packages() -> list[str]:
    """Return torch and the installed packages that are compiled against one build of it."""
    return [name for name in ("torch", "torchvision", "torchaudio") if _get_version(name)]


def list_requirements(names: list[str]) -> list[str]:
    """Return pip's requirements for the packages `names`.

    torchvision accompanies a first torch, as other extensions expect the two to match.
    """
    if "torch" in names and not _get_version("torch"):
        names = [*names, "torchvision"]
    specifiers = {"torch": ">=2.2.2"}
    if sys.platform == "win32":
        specifiers["torch"] += ",!=2.13.*"  # its paths exceed MAX_PATH in Slicer's site-packages
        specifiers["torchvision"] = "!=0.28.*"  # requires torch 2.13
    return [name + specifiers.get(name, "") for name in names]


def list_constraints() -> list[str]:
    """Return pip's constraints that keep Slicer's own packages at their installed versions."""
    return [f"{name}==={version}" for name in _PINNED_PACKAGES if (version := _get_version(name))]


def _get_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None
