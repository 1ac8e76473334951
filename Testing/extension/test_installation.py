"""The Install button, with real pip and light-the-torch, and a local index of stub wheels."""

import contextlib
import os
import subprocess
from types import SimpleNamespace

import pytest

from support.host.package_index import PackageIndex
from support.host.python_environment import PIP_BY_RELEASE, PythonEnvironment, install_pip
from support.panels import click_button, open_panel


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with PackageIndex(tmp_path_factory.mktemp("index")) as index:
        yield index
        index.shutdown()


@pytest.fixture(scope="module")
def pip_directories(tmp_path_factory):
    directories = {release: tmp_path_factory.mktemp("pip") for release in PIP_BY_RELEASE}
    for release, directory in directories.items():
        install_pip(release, directory)
    return directories


@pytest.fixture(scope="class")
def start_installation(host, index, pip_directories, tmp_path_factory):
    """Returns a context manager that presses Install in a new environment."""
    from MPUNetSegmentationLib.execution import installation
    from MPUNetSegmentationLib.setup import dependencies

    @contextlib.contextmanager
    def start(release="5.12", platform="linux", driver_version=None):
        """With a `driver_version`, the environment already has a CPU-only PyTorch."""
        host.reset()
        directory = tmp_path_factory.mktemp("José")
        environment = PythonEnvironment(directory, release, pip_directories[release])
        if driver_version:
            environment.add_program("nvidia-smi", f"echo {driver_version}")
            for pattern in ("cpu/torch*/*", "cpu/sympy/*", "simple/safetensors/*"):
                for path in index.directory.glob(pattern):
                    environment.add_wheel(path)
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("PIP_", "LTT_"))]:
                patch.delenv(name)
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # pip starts slowly without
            patch.setenv("PIP_CONFIG_FILE", os.devnull)
            patch.setenv("PIP_INDEX_URL", f"{index.url}/simple")
            patch.setenv("no_proxy", "127.0.0.1")
            patch.setenv("PATH", str(environment.bin_directory))
            patch.setattr("tempfile.tempdir", str(directory))
            patch.setattr(installation, "sys", SimpleNamespace(platform=platform, modules={}))
            patch.setattr(dependencies, "importlib", SimpleNamespace(util=environment))
            patch.setattr(dependencies, "_get_version", environment.get_version)
            panel, initial_versions = open_panel(host), environment.get_versions()
            click_button(panel.ui.installButton)
            run = SimpleNamespace(panel=panel, directory=directory, initial=initial_versions)
            try:
                yield run
                run.blocked_seconds = host.wait_until(lambda: not panel.dependencies.installing)
            finally:
                index.available_path = "/"
                index.downloads_resumed.set()
                panel.logic.shut_down()
            run.final, run.dialogs = environment.get_versions(), host.dialogs

    return start


@pytest.fixture(
    scope="class",
    params=[
        ("5.10", "linux", "2.12.0+cpu"),
        ("5.12", "linux", "2.12.0+cpu"),
        ("5.12", "darwin", "2.2.2"),
    ],
    ids=["5.10", "5.12", "macos"],
)
def first_run(request, start_installation):
    release, platform, expected_torch = request.param
    with start_installation(release, platform) as run:
        run.expected_torch = expected_torch
    return run


class TestFirstInstallation:
    def test_packages_are_installed(self, first_run):
        assert first_run.final.get("torch") == first_run.expected_torch, first_run.dialogs
        assert {"safetensors", "sympy", "torchvision"} <= first_run.final.keys()

    def test_only_setuptools_may_change(self, first_run):
        changed = {name for name, _ in first_run.initial.items() - first_run.final.items()}
        assert changed <= {"setuptools"}

    def test_notice_is_hidden(self, first_run):
        assert not first_run.panel.ui.dependenciesFrame.visible

    def test_event_loop_is_not_blocked(self, first_run):
        assert first_run.blocked_seconds < 2

    def test_temporary_files_are_deleted(self, first_run):
        assert not list(first_run.directory.glob("mpunet-*"))


def test_pypi_mirror_suffices_without_pytorch_index(index, start_installation):
    index.available_path = "/simple"
    with start_installation() as run:
        pass
    assert run.final.get("torch") == "2.2.2", run.dialogs


def test_failed_resolution_reports_exit_code(index, start_installation):
    index.available_path = "/simple"
    with start_installation(driver_version="570.1") as run:
        pass
    assert run.final == run.initial and "pip exited with code" in run.dialogs[-1]


def test_cpu_builds_are_replaced_with_cuda_builds(start_installation):
    with start_installation(driver_version="570.1") as run:
        pass
    assert (run.final["torch"], run.final["torchvision"]) == ("2.12.0+cu128", "0.27.0+cu128")


def test_unsupported_driver_keeps_cpu_build(start_installation):
    with start_installation(driver_version="300.1") as run:
        pass
    assert run.final == run.initial and "update the driver" in run.dialogs[-1]


def test_failed_download_keeps_cpu_build(host, index, start_installation):
    with start_installation(driver_version="570.1") as run:
        host.wait_until(lambda: run.panel.ui.dependenciesLabel.text == "Downloading")
        index.available_path = "/none"
    assert run.final == run.initial and "No package was changed" in run.dialogs[-1]


def is_pip_running(directory):
    processes = subprocess.check_output(["ps", "-ww", "-eo", "args"], text=True)
    return any(str(directory) in line and "run_pip" in line for line in processes.splitlines())


@pytest.fixture(scope="class")
def cancelled_run(host, index, start_installation):
    index.downloads_resumed.clear()
    search_path = os.environ["PATH"]
    with start_installation(platform="darwin") as run:
        ui = run.panel.ui
        host.wait_until(lambda: "Downloading torch" in ui.dependenciesLabel.text)
        run.stage, run.progress_visible = ui.dependenciesLabel.text, ui.installProgressBar.visible
        os.environ["PATH"] = search_path  # for ps
        assert is_pip_running(run.directory.parent)
        click_button(ui.cancelInstallButton)
        run.pip_running = is_pip_running(run.directory.parent)
    return run


class TestCancelledDownload:
    def test_progress_was_shown(self, cancelled_run):
        assert cancelled_run.progress_visible and cancelled_run.stage.endswith("of 2 MB")

    def test_pip_is_killed(self, cancelled_run):
        assert not cancelled_run.pip_running

    def test_no_package_is_changed(self, cancelled_run):
        assert cancelled_run.final == cancelled_run.initial

    def test_install_button_is_shown_again(self, cancelled_run):
        assert cancelled_run.panel.ui.installButton.visible
