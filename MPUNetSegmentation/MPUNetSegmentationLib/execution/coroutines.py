"""Generator-based coroutines, which keep Slicer responsive."""

import functools
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait

import qt

# Yields the seconds to wait before it is resumed.
type Coroutine[T] = Generator[float, None, T]

_THREAD_SLICE_SECONDS = 0.02


def run_in_thread[T](function: Callable[[], T]) -> Coroutine[T]:
    """Call `function`, which must touch no MRML or Qt object, and return its result.

    Slicer holds the GIL in its event loop, so the thread advances while each step waits for it.
    """
    executor = ThreadPoolExecutor(1)
    future = executor.submit(function)
    executor.shutdown(wait=False)
    while not wait([future], _THREAD_SLICE_SECONDS).done:
        yield 0
    return future.result()


def run_blocking[T](coroutine: Coroutine[T]) -> T:
    """Run `coroutine` without the event loop, and return its result or raise its exception."""
    try:
        while True:
            time.sleep(next(coroutine))
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        coroutine.close()


class CoroutineRunner[T]:
    """Runs a coroutine from Qt's event loop, and calls one callback unless it is stopped.

    Args:
        coroutine: First resumed after the constructor has returned.
        on_done: Called with its result.
        on_error: Called with its exception.
    """

    def __init__(
        self,
        coroutine: Coroutine[T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        self._coroutine, self._on_done, self._on_error = coroutine, on_done, on_error
        self._stopped = self._executing = False
        qt.QTimer.singleShot(0, self._resume)

    def stop(self) -> None:
        """Close the coroutine. A callback that the coroutine itself invokes may call this."""
        self._stopped = True
        if not self._executing:  # an executing generator cannot be closed, so _resume does it
            self._coroutine.close()

    def _resume(self) -> None:
        if self._stopped:
            return
        self._executing = True
        try:
            delay_ms = round(1000 * next(self._coroutine))
            continuation = functools.partial(qt.QTimer.singleShot, delay_ms, self._resume)
        except StopIteration as stop:
            continuation = functools.partial(self._on_done, stop.value)
        except Exception as error:
            continuation = functools.partial(self._on_error, error)
        self._executing = False
        if self._stopped:
            self._coroutine.close()
        else:
            continuation()
