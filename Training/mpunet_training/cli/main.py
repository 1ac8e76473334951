"""The `mpunet-train` command's entry point. Heavy imports wait until the arguments are valid."""

from argparse import Namespace

from mpunet.utils.errors import InputError
from mpunet.utils.process import retain_freed_memory, run_command, tune_allocator
from mpunet_training.cli.parser import build_parser


def main(arguments: list[str] | None = None) -> int:
    """Run a command.

    Args:
        arguments: The command line without the program's name; None selects `sys.argv`.

    Returns:
        The exit status.

    Raises:
        SystemExit: For --help or a usage error.
    """
    options = build_parser().parse_args(arguments)
    tune_allocator()
    retain_freed_memory()
    return run_command(lambda: _dispatch_command(options))


def _dispatch_command(options: Namespace) -> None:
    from mpunet_training.cli import commands

    handlers = {
        "prepare": commands.run_prepare,
        "train": commands.run_train,
        "evaluate": commands.run_evaluate,
        "crossval": commands.run_crossval,
        "ablate": commands.run_ablate,
        "finetune": commands.run_finetune,
        "export": commands.run_export,
    }
    try:
        handlers[options.command](options)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Training needs {error.name}: run pip install '.[train]' in the project's directory."
        ) from error
