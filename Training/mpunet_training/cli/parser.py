"""The `mpunet-train` command's arguments."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from mpunet.cli.arguments import add_device_option
from mpunet.models.registry import list_bundled_models


def build_parser() -> ArgumentParser:
    """Return the parser, which stores the subcommand's name as `command`."""
    parser = ArgumentParser("mpunet-train", description="Train and score MPU-Net models.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    bundled_names = ", ".join(list_bundled_models())

    def add_command(name: str, summary: str, output: str) -> ArgumentParser:
        command = subparsers.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "-o", "--output", type=Path, required=True, help=f"directory for {output}"
        )
        return command

    prepare = add_command("prepare", "check a data set and write its arrays", "the prepared data")
    train = add_command("train", "train one network, or resume", "checkpoints and logs")
    evaluate = add_command(
        "evaluate", "score a model on labelled cases", "scores.csv and report.html"
    )
    crossval = add_command(
        "crossval", "train and score every fold, then the test cases", "the runs"
    )
    ablate = add_command("ablate", "compare the paper's four variants", "the runs")
    finetune = add_command(
        "finetune", "prepare, train, export and evaluate in one", "the model and its report"
    )
    export = add_command("export", "write a model for Slicer and the command line", "the model")

    finetune.add_argument(
        "initial_model", metavar="model", help=f"{bundled_names} or an exported model's path"
    )
    for command in (prepare, finetune):
        command.add_argument(
            "data",
            type=Path,
            help="a Decathlon, nnU-Net or BraTS data set, or any that batch takes",
        )
        command.add_argument(
            "--validation", type=Path, metavar="DATA", help="a second data set, to become fold 0"
        )
    train.add_argument("data", type=Path, help="the directory that prepare wrote")
    train.add_argument(
        "--fold",
        type=_parse_fold,
        default=0,
        help="the fold to validate on (default: 0), or 'all' to train on all",
    )
    evaluate.add_argument("model", help=f"{bundled_names} or an exported model's path")
    for command in (evaluate, crossval, ablate):
        command.add_argument(
            "data", type=Path, help="a data set, or the directory that prepare wrote"
        )
    evaluate.add_argument("--fold", type=int, help="of prepared data (default: its test cases)")
    evaluate.add_argument(
        "--baseline",
        metavar="MODEL",
        help="a model to compare with (default: the one that it was fine-tuned from)",
    )
    for command in (train, evaluate, crossval, ablate):
        command.add_argument(
            "--allow-stale",
            action="store_true",
            help="use prepared data although the data set has changed since",
        )
    for command in (crossval, ablate):
        command.add_argument("--folds", type=int, nargs="+", help="the folds to run (default: all)")
        command.set_defaults(validation=None)
    for command in (prepare, train, crossval, ablate, finetune):
        command.add_argument("--recipe", help="a shipped recipe's name, or a TOML file")
    for command in (prepare, evaluate, crossval, ablate, finetune):
        command.add_argument(
            "--description", help=f"what the labels mean: {bundled_names} or a TOML file"
        )
        _add_selection_options(command)
    for command in (prepare, crossval, ablate, finetune):
        command.add_argument(
            "--override-checks",
            action="store_true",
            help="train on cases whose scans fail the content checks",
        )
    for command in (prepare, train, crossval):
        command.add_argument(
            "--from", dest="initial_model", metavar="MODEL", help="fine-tune MODEL"
        )
    ablate.set_defaults(initial_model=None)
    for command in (train, crossval, ablate, finetune):
        length = command.add_mutually_exclusive_group()
        length.add_argument("--steps", type=int, help="each run's length, in place of the recipe's")
        length.add_argument("--minutes", type=float, help="each run's time budget")
    for command in (train, evaluate, crossval, ablate, finetune):
        add_device_option(command)
    export.add_argument("runs", type=Path, nargs="+", help="a run; several make an ensemble")
    export.add_argument("--checkpoint", choices=["best", "last"], default="best")
    export.add_argument("--replace", action="store_true", help="replace a model in that directory")
    return parser


def _add_selection_options(command: ArgumentParser) -> None:
    command.add_argument(
        "--labels",
        type=Path,
        metavar="DIRECTORY",
        help="a batch's output directory, or any of label files (default: beside the scans)",
    )
    command.add_argument(
        "--include-unedited",
        action="store_true",
        help="also use the batch's results that nobody has corrected",
    )
    command.add_argument(
        "--exclude", action="append", default=[], metavar="CASE", help="leave out; may be repeated"
    )


def _parse_fold(text: str) -> int | None:
    if text == "all":
        return None
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(f"must be an integer or 'all', got '{text}'") from None
