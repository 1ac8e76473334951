"""Installing the worker's packages: resolve, download, and only then change Slicer's Python.

light-the-torch selects the PyTorch build, as in Slicer's PyTorch extension. That extension is not
called, because it blocks the event loop, downgrades pip and numpy, and imports torch.
"""

import contextlib
import importlib
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from slicer.i18n import tr as _

from MPUNetSegmentationLib.execution.coroutines import Coroutine
from MPUNetSegmentationLib.execution.pip_client import InstallationError, run_pip
from MPUNetSegmentationLib.setup import dependencies

_LOG_FILE = "log.txt"


@dataclass(frozen=True)
class Wheel:
    """A package file that pip has selected. `url` includes its hash, if the index has one."""

    name: str
    version: str
    url: str

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"


class Installation:
    """Installs the missing packages or, if none is missing, replaces a CPU-only PyTorch.

    Args:
        on_progress: Called with the stage's name and its progress from 0 to 1, or None if unknown.

    Attributes:
        cancellable: False once pip has begun to change Slicer's Python.
    """

    def __init__(self, on_progress: Callable[[str, float | None], object]) -> None:
        self.cancellable = True
        self._on_progress = on_progress
        self._missing_packages = dependencies.list_missing_packages()

    def run(self) -> Coroutine[None]:
        """Install. Closing the coroutine cancels if `cancellable`, and otherwise waits for pip.

        Returns:
            A coroutine that ends when the packages can be imported.

        Raises:
            InstallationError: As for `resolve_wheels`, or downloading or installing failed.
        """
        with tempfile.TemporaryDirectory(prefix="mpunet-", ignore_cleanup_errors=True) as name:
            directory = Path(name)
            wheels = yield from self.resolve_wheels(directory)
            if wheels:
                yield from self._download_wheels(wheels, directory)
                yield from self._install_wheels(wheels, directory)
        importlib.invalidate_caches()

    def resolve_wheels(self, directory: Path) -> Coroutine[list[Wheel]]:
        """Select the wheels to install, without changing Slicer's Python.

        Args:
            directory: An empty directory for temporary files.

        Returns:
            A coroutine whose result is the wheels, dependencies included.

        Raises:
            InstallationError: pip failed, the torch to replace is loaded, or no CUDA build suits
                the driver.
        """
        replace_torch = not self._missing_packages
        if replace_torch and "torch" in sys.modules:  # Windows locks a loaded library
            raise InstallationError(
                _("Another module has loaded PyTorch: restart Slicer, and press Install first.")
            )
        self._on_progress(_("Resolving packages"), None)
        tool_directory = None
        # macOS has no CUDA build to select.
        if sys.platform != "darwin" and (replace_torch or "torch" in self._missing_packages):
            # Outside Slicer's Python, because it requires an older pip than Slicer 5.12's.
            tool_directory = directory / "tools"
            arguments = ["install", "--target", str(tool_directory), "light-the-torch>=0.8.1"]
            yield from run_pip([*arguments, "--no-compile"], directory / _LOG_FILE)
        if replace_torch:
            requirements = yield from self._select_cuda_builds(directory, tool_directory)
        else:
            requirements = dependencies.list_requirements(self._missing_packages)
        constraints_file = directory / "constraints.txt"
        constraints_file.write_text("\n".join(dependencies.list_constraints()), encoding="utf-8")
        arguments = ["--constraint", str(constraints_file), *requirements]
        if tool_directory and not replace_torch:
            # Many hospitals reach a PyPI mirror, but not PyTorch's own index.
            with contextlib.suppress(InstallationError):
                return (yield from self._run_resolver(arguments, directory, tool_directory))
            tool_directory = None
        return (yield from self._run_resolver(arguments, directory, tool_directory))

    def _download_wheels(self, wheels: list[Wheel], directory: Path) -> Coroutine[None]:
        self._on_progress(_("Downloading"), None)
        arguments = ["download", "--no-deps", "--dest", str(directory / "wheels")]
        arguments += [wheel.url for wheel in wheels]
        yield from run_pip(arguments, directory / _LOG_FILE, on_download=self._report_download)

    def _install_wheels(self, wheels: list[Wheel], directory: Path) -> Coroutine[None]:
        self.cancellable = False
        self._on_progress(_("Installing"), None)
        # Without --no-deps, so that torch is installed only after its dependencies.
        arguments = ["install", "--no-index", "--find-links", str(directory / "wheels")]
        arguments += [wheel.requirement for wheel in wheels]
        yield from run_pip(arguments, directory / _LOG_FILE, interruptible=False)

    def _select_cuda_builds(
        self, directory: Path, tool_directory: Path | None
    ) -> Coroutine[list[str]]:
        """Return exact requirements, which the installed CPU builds do not satisfy."""
        names = dependencies.list_torch_packages()
        arguments = ["--ignore-installed", *dependencies.list_requirements(names)]
        wheels = yield from self._run_resolver(arguments, directory, tool_directory)
        if not any(wheel.name == "torch" and "+cu" in wheel.version for wheel in wheels):
            raise InstallationError(
                _("No CUDA build of PyTorch supports this NVIDIA driver: update the driver.")
            )
        return [wheel.requirement for wheel in wheels if wheel.name in names]

    def _run_resolver(
        self, arguments: list[str], directory: Path, tool_directory: Path | None
    ) -> Coroutine[list[Wheel]]:
        report_file = directory / "report.json"
        command = ["install", "--dry-run", "--only-binary=:all:", "--report", str(report_file)]
        # pip downloads whole wheels here if the index does not serve their metadata.
        yield from run_pip(
            [*command, *arguments],
            directory / _LOG_FILE,
            tool_directory=tool_directory,
            on_download=self._report_download,
        )
        wheels = []
        for item in json.loads(report_file.read_text("utf-8"))["install"]:
            metadata, source = item["metadata"], item["download_info"]
            digest = source["archive_info"].get("hashes", {}).get("sha256")
            url = f"{source['url']}#sha256={digest}" if digest else source["url"]
            wheels.append(Wheel(metadata["name"], metadata["version"], url))
        return wheels

    def _report_download(self, name: str, received_bytes: int, total_bytes: int) -> None:
        stage = _("Downloading {name}: {received:.0f} of {total:.0f} MB").format(
            name=name, received=received_bytes / 1e6, total=total_bytes / 1e6
        )
        self._on_progress(stage, received_bytes / total_bytes)
