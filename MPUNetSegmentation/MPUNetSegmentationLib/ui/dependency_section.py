"""The panel's notice of missing packages, and the progress of their installation."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from MPUNetSegmentationLib.execution.coroutines import CoroutineRunner
from MPUNetSegmentationLib.execution.installation import Installation
from MPUNetSegmentationLib.setup import dependencies


class DependencySection:
    """Binds the installation widgets to an `Installation`.

    Args:
        ui: The form's widgets by object name.
        on_started: Called when an installation starts.
        on_ended: Called when it has succeeded, failed or been cancelled.

    Attributes:
        packages_missing: Whether `update_gui` last found a required package missing.
    """

    def __init__(
        self, ui: Any, on_started: Callable[[], object], on_ended: Callable[[], object]
    ) -> None:
        self.ui, self._on_started, self._on_ended = ui, on_started, on_ended
        self.packages_missing = False
        self._installation: Installation | None = None
        self._runner: CoroutineRunner[None] | None = None
        ui.installButton.connect("clicked()", self._on_install_clicked)
        ui.cancelInstallButton.connect("clicked()", self._end_installation)
        self.update_gui()

    @property
    def installing(self) -> bool:
        return self._runner is not None

    def update_gui(self) -> None:
        """Update the widgets from the installed packages."""
        self.ui.installButton.visible = not self.installing
        self.ui.installProgressFrame.visible = self.installing
        if self.installing:
            return
        self.packages_missing = bool(dependencies.list_missing_packages())
        self.ui.dependenciesFrame.visible = self.packages_missing or dependencies.has_unusable_gpu()
        self.ui.dependenciesLabel.text = (
            dependencies.format_missing_packages_message()
            if self.packages_missing
            else _("This computer has an NVIDIA GPU, but its PyTorch can only use the CPU.")
        )

    def stop_installation(self) -> None:
        """Cancel the installation, if any, or wait for it if it is no longer cancellable."""
        if self._runner:
            self._runner.stop()
        self._installation = self._runner = None

    def _on_install_clicked(self) -> None:
        if not dependencies.list_missing_packages() and not dependencies.has_unusable_gpu():
            self._end_installation()  # installed by other means since `update_gui`
        elif slicer.util.confirmOkCancelDisplay(_format_prompt()):
            self._installation = Installation(self._on_progress)
            self._runner = CoroutineRunner(
                self._installation.run(), lambda result: self._end_installation(), self._on_error
            )
            self.update_gui()
            self._on_started()

    def _on_progress(self, stage: str, progress: float | None) -> None:
        assert self._installation
        self.ui.dependenciesLabel.text = stage
        self.ui.installProgressBar.maximum = 0 if progress is None else 100  # 0: indeterminate
        self.ui.installProgressBar.value = round(100 * (progress or 0))
        self.ui.cancelInstallButton.enabled = self._installation.cancellable

    def _on_error(self, error: Exception) -> None:
        assert self._installation
        if self._installation.cancellable:
            summary = _("The installation failed. No package was changed.")
        else:
            summary = _("The installation failed.")
        self._end_installation()
        slicer.util.errorDisplay(f"{summary}\n\n{error}")

    def _end_installation(self) -> None:
        self.stop_installation()
        self.update_gui()
        self._on_ended()


def _format_prompt() -> str:
    if missing_packages := dependencies.list_missing_packages():
        return _(
            "Download and install {packages}? PyTorch takes up to several gigabytes. Slicer's "
            "numpy, scipy and SimpleITK keep their versions, and no scan is sent anywhere."
        ).format(packages=", ".join(missing_packages))
    return _(
        "Download the PyTorch build for this computer's NVIDIA GPU, and then replace the CPU-only "
        "build? This needs the internet and several gigabytes."
    )
