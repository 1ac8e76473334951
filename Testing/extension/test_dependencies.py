"""Reporting missing packages, and what precedes their installation."""

import importlib.util
import sys
import types

import pytest

from support.panels import click_button, open_panel


@pytest.fixture
def without_packages(monkeypatch):
    for name in ("torch", "safetensors"):
        monkeypatch.setitem(sys.modules, name, None)


def test_missing_packages_are_named_in_panel(host, nodes, without_packages):
    ui = open_panel(host).ui
    assert "torch, safetensors" in ui.dependenciesLabel.text and not ui.segmentButton.enabled


def test_missing_packages_raise_in_logic(logic, nodes, without_packages):
    with pytest.raises(RuntimeError, match="press Install"):
        logic.segment("brain", **nodes)


def click_install(host):
    click_button(open_panel(host).ui.installButton)
    host.process_events()


def test_declined_confirmation_installs_nothing(host, without_packages):
    host.dialog_result = False
    click_install(host)
    assert len(host.dialogs) == 1 and not host.widget.dependencies.installing


def test_windows_requirements_exclude_torch_2_13(monkeypatch):
    from MPUNetSegmentationLib.setup import dependencies

    monkeypatch.setattr(dependencies, "sys", types.SimpleNamespace(platform="win32"))
    assert "torch>=2.2.2,!=2.13.*" in dependencies.list_requirements(["torch"])


@pytest.fixture
def torch_lib_directory(tmp_path, monkeypatch):
    """Simulates an NVIDIA driver, and a torch with no CUDA library in the returned directory."""
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "torch/lib").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    return tmp_path / "torch/lib"


def test_cpu_only_torch_with_gpu_is_reported(host, torch_lib_directory):
    label = open_panel(host).ui.dependenciesLabel
    assert label.visible and "NVIDIA GPU" in label.text


def test_loaded_torch_is_not_replaced(host, torch_lib_directory, monkeypatch):
    module = importlib.util.module_from_spec(importlib.util.find_spec("torch"))
    monkeypatch.setitem(sys.modules, "torch", module)
    click_install(host)
    assert "restart Slicer" in host.dialogs[-1]


def test_cuda_torch_with_gpu_is_not_reported(host, torch_lib_directory):
    (torch_lib_directory / "libtorch_cuda.so").touch()
    assert not open_panel(host).ui.dependenciesLabel.visible
