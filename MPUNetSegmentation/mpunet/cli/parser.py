"""The `mpunet` command's arguments."""

import argparse
import re
from pathlib import Path

from mpunet.cli.arguments import (
    add_custom_sequence_options,
    add_device_option,
    add_model_arguments,
    add_study_arguments,
)
from mpunet.cli.batch.options import Shard
from mpunet.cli.export import add_export_options, add_export_parser
from mpunet.cli.report import add_report_parser
from mpunet.io.output_formats import OUTPUT_FORMATS, find_output_format
from mpunet.utils.errors import InputError
from mpunet.version import __version__


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Parse a command line.

    Args:
        arguments: The command line, without the program's name.

    Returns:
        The options. For a command that takes a study, `sources` has the paths by sequence key.

    Raises:
        InputError: A command that takes a study names an invalid model.
        SystemExit: For --help, --version or a usage error.
    """
    parser = argparse.ArgumentParser(
        "mpunet", description="Segment MRI with MPU-Net, for research."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    _add_segment_arguments(
        subparsers.add_parser("segment", help="segment one study", allow_abbrev=False)
    )
    _add_batch_arguments(
        subparsers.add_parser("batch", help="segment every study of a cohort; resumes")
    )
    add_report_parser(subparsers)
    add_export_parser(subparsers)
    _add_demo_arguments(
        subparsers.add_parser("demo", help="segment a synthetic head; needs no input")
    )
    if arguments and arguments[0] in subparsers.choices:
        add_custom_sequence_options(subparsers.choices[arguments[0]], arguments)
    options, unparsed = parser.parse_known_args(arguments)
    # Early releases of Python 3.12 miss an optional positional argument that follows an option.
    is_positional = unparsed and not unparsed[0].startswith("-")
    if is_positional and "study" in options and not options.study:
        options.study = Path(unparsed.pop(0))
    if unparsed:
        parser.error(f"unrecognised arguments: {' '.join(unparsed)}")
    return options


def _add_segment_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    add_export_options(parser)
    add_device_option(parser)


def _add_batch_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "root",
        type=Path,
        help="a DICOM export, a BIDS data set, or a directory or 4D file for each study",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="directory for the results"
    )
    format_names = ", ".join(output_format.name for output_format in OUTPUT_FORMATS)
    parser.add_argument(
        "--format",
        dest="suffixes",
        type=_parse_format_suffixes,
        action="extend",
        metavar="NAMES",
        help=f"comma-separated, of {format_names} (default: nii.gz)",
    )
    parser.add_argument("--report", action="store_true", help="add each case's PDF and JSON report")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="write the choice of series to manifest.csv, and segment nothing",
    )
    parser.add_argument(
        "--manifest", type=Path, metavar="CSV", help="run the cases and series that it lists"
    )
    parser.add_argument(
        "--shard",
        type=_parse_shard,
        default=Shard(),
        metavar="I/N",
        help="run part I of N, counted from 0 or 1; all parts share the output directory",
    )
    add_device_option(parser)


def _parse_format_suffixes(text: str) -> list[str]:
    try:
        return [find_output_format(name).suffix for name in text.split(",")]
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"(\d+)/(0*[1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with 0 <= I <= N and N > 0, got '{text}'")
    return Shard(int(match[1]), int(match[2]))


def _add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("mpunet-demo"),
        help="directory (default: %(default)s)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace edited outputs")
    add_device_option(parser)
