"""The `mpunet` command's entry point. Heavy imports wait until the arguments are valid."""

import gc
import os
import sys
from argparse import Namespace
from typing import NoReturn

from mpunet.cli.parser import parse_arguments
from mpunet.networks.client import use_network_process
from mpunet.utils.process import (
    CONCURRENT_CASE_COUNT,
    limit_threads,
    pool_freed_memory,
    release_freed_memory,
    run_command,
    tune_allocator,
)


def run_and_exit() -> NoReturn:
    """Run the command in `sys.argv`, then end the process without unloading its modules."""
    tune_allocator()
    status = main(sys.argv[1:], owns_process=True)
    sys.stdout.flush()
    sys.stderr.flush()
    # Unloading torch takes a tenth of a whole run, and an error need not wait for it to load.
    os._exit(status)


def main(arguments: list[str], *, owns_process: bool = False) -> int:
    """Run a command.

    Args:
        arguments: The command line, without the program's name.
        owns_process: The process exits afterwards, so its global state may be changed.

    Returns:
        The exit status.

    Raises:
        SystemExit: For --help, --version or a usage error.
    """
    return run_command(lambda: _dispatch_command(arguments, owns_process))


def _dispatch_command(arguments: list[str], owns_process: bool) -> int:
    options = parse_arguments(arguments)
    if owns_process:
        limit_threads(CONCURRENT_CASE_COUNT if options.command == "batch" else 1)
    if owns_process and options.command == "batch":
        pool_freed_memory()
    if owns_process and options.command in ("segment", "demo"):
        gc.disable()  # it slows imports by a fifth, and one study leaves little garbage
        release_freed_memory()
        with use_network_process():
            return _call_handler(options)
    return _call_handler(options)


def _call_handler(options: Namespace) -> int:
    from mpunet.cli import commands, export, report

    handlers = {
        "segment": commands.run_segment,
        "batch": commands.run_batch,
        "report": report.run_report,
        "export": export.run_export,
        "demo": commands.run_demo,
    }
    return handlers[options.command](options)
