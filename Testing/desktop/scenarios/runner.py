"""Runs coroutines from a timer, so that they continue while a modal dialog is open."""

import json
import os
import time
import traceback
import types
from pathlib import Path

import qt
import slicer

DIRECTORY = Path(os.environ["MPUNET_DESKTOP_DIRECTORY"])

_POLL_MS = 30


# For the step's record: the main thread's CPU seconds between consecutive timer events.
_blocked_seconds = []


@types.coroutine
def _suspend():
    start = time.thread_time()
    yield
    _blocked_seconds.append(time.thread_time() - start)


async def sleep(seconds):
    deadline = time.monotonic() + seconds
    await _suspend()
    while time.monotonic() < deadline:
        await _suspend()


async def wait_until(condition, timeout=30):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition was still false after {timeout} s.")
        await _suspend()
    return value


def record_event(**fields):
    with (DIRECTORY / "events.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(fields) + "\n")


def save_screenshot(name, widget=None):
    widget = widget or qt.QApplication.activeModalWidget() or slicer.util.mainWindow()
    widget.grab().save(str(DIRECTORY / f"{name}.png"))


def read_log():
    return Path(slicer.app.errorLogModel().filePath).read_text("utf-8", "replace")


def list_logged_errors():
    """Return the errors in Slicer's log, where it puts exceptions from slots and observers."""
    return [line for line in read_log().splitlines() if line.startswith(("[ERROR]", "[CRITICAL]"))]


async def _run_step(step):
    error_count, start = len(list_logged_errors()), time.monotonic()
    _blocked_seconds.clear()
    try:
        await step()
        await sleep(0.3)
        failure = "\n".join(list_logged_errors()[error_count:])
    except Exception:
        failure = "\n".join([traceback.format_exc(), *list_logged_errors()[error_count:]])
    save_screenshot(step.__name__)
    record_event(
        step=step.__name__,
        failure=failure,
        seconds=time.monotonic() - start,
        longest_block=max(_blocked_seconds, default=0),
    )
    return not failure


def run_steps(steps, quit_application):
    """Run the coroutine functions `steps` until one fails, and then `quit_application`."""

    async def run_all():
        for step in steps:
            if not await _run_step(step):
                slicer.util.exit(1)
                return
        try:
            await quit_application()
        except Exception:
            record_event(step="quit_application", failure=traceback.format_exc())
            slicer.util.exit(1)

    def resume():
        if next(coroutine, StopIteration) is not StopIteration:
            qt.QTimer.singleShot(_POLL_MS, resume)

    coroutine = run_all().__await__()
    qt.QTimer.singleShot(0, resume)
