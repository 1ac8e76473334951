"""Passing non-ASCII file names to C libraries on Windows."""

import ctypes
import locale
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ENABLE_PER_THREAD_LOCALE = 1


@contextmanager
def use_utf8_file_names() -> Iterator[None]:
    """Make the C runtime decode narrow file names as UTF-8, in the calling thread alone.

    ITK's NRRD and MetaImage code passes UTF-8 to `fopen`, which on Windows expects the ANSI code
    page unless the locale is a UTF-8 one. Other platforms need nothing.
    """
    if sys.platform == "win32":
        configure_thread_locale = ctypes.cdll.ucrtbase._configthreadlocale
        previous_mode = configure_thread_locale(_ENABLE_PER_THREAD_LOCALE)
        previous_locale = locale.setlocale(locale.LC_CTYPE)
        try:
            locale.setlocale(locale.LC_CTYPE, ".UTF-8")
            yield
        finally:
            locale.setlocale(locale.LC_CTYPE, previous_locale)
            configure_thread_locale(previous_mode)
    else:
        yield
