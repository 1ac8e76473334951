"""Settings for a process that we own: the command line, the trainer or Slicer's worker."""

import ctypes
import io
import os
import platform
import sys
from collections.abc import Callable

from mpunet.utils.errors import InputError

EXIT_INPUT_ERROR = 2
EXIT_INTERRUPTED = 130

# In a batch. Much of a case is serial, so two use the cores better than one with all threads.
CONCURRENT_CASE_COUNT = 2

# Parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8


def tune_allocator() -> None:
    """Call before torch loads. With huge pages, Linux spends far less time mapping feature maps."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _set_malloc_option(_M_ARENA_MAX, 1)  # so that the network reuses what other threads freed


def limit_threads(concurrent_case_count: int = 1) -> None:
    """Call before NumPy loads. Idle threads of OpenBLAS and OpenMP spin, which stalls the others.

    Args:
        concurrent_case_count: The number of cases among which torch's threads are divided.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices are all small
    if concurrent_case_count > 1:
        cpu_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        thread_count = max((cpu_count or 1) // concurrent_case_count, 1)
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))


def release_freed_memory() -> None:
    """For one study, whose feature maps would fragment the heap. At 2 MB it is 15% slower."""
    _set_malloc_option(_M_MMAP_THRESHOLD, 8 * 2**20)


def pool_freed_memory() -> None:
    """For a batch: reusing blocks of up to 32 MB saves a tenth of its time in page faults."""
    _set_malloc_option(_M_MMAP_THRESHOLD, 32 * 2**20)
    _set_malloc_option(_M_TRIM_THRESHOLD, 256 * 2**20)


def retain_freed_memory() -> None:
    """Make glibc reuse large blocks too. By default, it maps and zeroes new pages for each one."""
    _set_malloc_option(_M_MMAP_MAX, 0)
    _set_malloc_option(_M_TRIM_THRESHOLD, 2**31 - 1)


def run_command(command: Callable[[], int | None]) -> int:
    """Run a command, printing an InputError's message in place of a traceback.

    Args:
        command: Returns its exit status, or None for success.

    Returns:
        The command's exit status, EXIT_INPUT_ERROR or EXIT_INTERRUPTED.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the console may not encode a file name
    try:
        return command() or 0
    except InputError as error:
        print(error, file=sys.stderr)
        return EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _set_malloc_option(parameter: int, value: int) -> None:
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
