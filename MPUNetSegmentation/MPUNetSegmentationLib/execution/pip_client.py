"""Running pip in another process, and reading its progress."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from MPUNetSegmentationLib.execution import python_process
from MPUNetSegmentationLib.execution.coroutines import Coroutine

_ENTRY_POINT = Path(__file__).with_name("run_pip.py")
_POLL_INTERVAL_SECONDS = 0.1
_COMMON_OPTIONS = ["--no-input", "--disable-pip-version-check", "--progress-bar=raw"]
_PID_LINE = re.compile(r"^pid=(\d+)$", re.MULTILINE)
_DOWNLOAD_LINE = re.compile(r"\s*Downloading (?:\S*/)?([^\s/-]+)-")
_PROGRESS_LINE = re.compile(r"Progress (\d+) of ([1-9]\d*)")


class InstallationError(RuntimeError):
    """The packages could not be installed."""


def run_pip(
    arguments: list[str],
    log_file: Path,
    *,
    tool_directory: Path | None = None,
    on_download: Callable[[str, int, int], object] = lambda name, received, total: None,
    interruptible: bool = True,
) -> Coroutine[None]:
    """Run one pip command.

    Args:
        arguments: The command and its options.
        log_file: Overwritten with pip's output.
        tool_directory: If provided, pip runs through the light-the-torch installed there.
        on_download: Called with a package's name, and its received and total byte counts.
        interruptible: Whether closing the coroutine kills pip. Otherwise it waits for pip.

    Returns:
        A coroutine that ends when pip has exited.

    Raises:
        InstallationError: pip's exit code is not 0.
    """
    request = {
        "arguments": [*arguments, *_COMMON_OPTIONS],
        "tool_directory": tool_directory and str(tool_directory),
    }
    process = python_process.start_script(_ENTRY_POINT, request, log_file)
    try:
        with log_file.open(encoding="utf-8", errors="replace") as log:
            name = partial_line = ""
            while True:
                exited = process.poll() is not None  # before reading, so that no line is lost
                *lines, partial_line = (partial_line + log.read()).split("\n")
                for line in lines:
                    if match := _DOWNLOAD_LINE.match(line):
                        name = match[1]
                    elif match := _PROGRESS_LINE.match(line):
                        on_download(name, int(match[1]), int(match[2]))
                if exited:
                    break
                yield _POLL_INTERVAL_SECONDS
    finally:
        if not interruptible:
            process.wait()
        match = _PID_LINE.search(log_file.read_text("utf-8", "replace"))
        python_process.kill_script(process, int(match[1]) if match else None)
    if process.returncode:
        log_tail = python_process.read_log_tail(log_file)
        logging.warning("pip %s failed. End of its output: %s", arguments, log_tail)
        lines = log_tail.strip().splitlines()
        errors = [line for line in lines if line.startswith("ERROR")] or lines[-1:]
        message = _("pip exited with code {code}. Slicer's log has its output.")
        raise InstallationError("\n".join([message.format(code=process.returncode), *errors]))
