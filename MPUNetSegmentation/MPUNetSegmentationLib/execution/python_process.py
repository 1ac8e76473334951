"""Starting a script in Slicer's Python interpreter, and killing it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_LOG_TAIL_CHARACTERS = 2000


def start_script(script: Path, argument: object, log_file: Path) -> subprocess.Popen[bytes]:
    """Start a script with an ASCII command line: Slicer 5.10's Windows launcher corrupts others.

    Args:
        script: Runs as `__main__`.
        argument: Written as JSON to the first line of its standard input, which stays open.
        log_file: Receives its standard output and standard error.

    Returns:
        The launcher's process.
    """
    python = shutil.which("PythonSlicer") or sys.executable
    code = f"import runpy; runpy.run_path({str(script)!a}, run_name='__main__')"
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            [python, "-u", "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            bufsize=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    assert process.stdin
    with contextlib.suppress(OSError):  # the caller reports a process that has exited
        process.stdin.write(f"{json.dumps(argument)}\n".encode())
    return process


def kill_script(process: subprocess.Popen[bytes], interpreter_pid: int | None) -> None:
    """Kill a script, and wait for its launcher to exit.

    Args:
        process: The result of `start_script`.
        interpreter_pid: The process id that the script reported, if it has.
    """
    assert process.stdin
    process.stdin.close()
    if process.poll() is None and interpreter_pid:
        # PythonSlicer is only a launcher: killing it would leave the interpreter running.
        with contextlib.suppress(OSError):
            os.kill(interpreter_pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    process.kill()
    process.wait()


def read_log_tail(log_file: Path) -> str:
    """Return the end of `log_file`, or "" if it does not exist."""
    if not log_file.exists():
        return ""
    return log_file.read_text("utf-8", "replace")[-_LOG_TAIL_CHARACTERS:]
