import os
import runpy
import sys
import zipfile
from pathlib import Path

import pytest

RUN_SCRIPT = Path(__file__).parents[2] / "run"


@pytest.fixture
def install_cpu_torch(tmp_path, monkeypatch):
    """Runs the script's function on a local index, and returns whether torch was installed."""
    (tmp_path / "index/torch").mkdir(parents=True)
    name = "torch-2.0+cpu-py3-none-any.whl"
    (tmp_path / "index/torch/index.html").write_text(f'<a href="{name}">{name}</a>')
    with zipfile.ZipFile(tmp_path / "index/torch" / name, "w") as wheel:
        wheel.writestr("torch/__init__.py", "")
        for file_name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.0+cpu\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"torch-2.0+cpu.dist-info/{file_name}", text)
    for variable in [variable for variable in os.environ if variable.startswith("PIP_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "site"))
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(index_name="index"):
        function = runpy.run_path(str(RUN_SCRIPT))["install_cpu_torch"]
        function(Path(sys.executable), (tmp_path / index_name).as_uri())
        return (tmp_path / "site/torch").exists()

    return install


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a CUDA build on PyPI")
def test_machine_without_gpu_gets_the_cpu_build(install_cpu_torch):
    assert not install_cpu_torch("unreachable")
    assert install_cpu_torch()


def test_machine_with_gpu_keeps_the_default_build(install_cpu_torch, tmp_path):
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    assert not install_cpu_torch()


def test_configured_index_is_not_bypassed(install_cpu_torch, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "mirror").as_uri())
    assert not install_cpu_torch()
