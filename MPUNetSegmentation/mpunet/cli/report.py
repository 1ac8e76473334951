"""`mpunet report`, and the arguments of every command that takes saved labels."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpunet.cli.arguments import add_study_arguments

if TYPE_CHECKING:
    from mpunet.analysis.labelled_case import LabelledCase


def add_report_parser(subparsers: Any) -> None:
    """Add the `report` subcommand to the result of `add_subparsers`."""
    parser = subparsers.add_parser(
        "report", help="measure saved labels and write a one-page report", allow_abbrev=False
    )
    add_case_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a .pdf, .json or .csv file"
    )
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--show-patient",
        action="store_const",
        const=True,
        dest="patient",
        help="print the patient's name, ID and dates from the DICOM header",
    )
    group.add_argument(
        "--patient-name", dest="patient", metavar="TEXT", help="print TEXT as the patient"
    )


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the study's arguments, --labels, --count-as and --psa to `parser`."""
    add_study_arguments(parser)
    parser.add_argument(
        "--labels",
        type=Path,
        required=True,
        metavar="FILE",
        help="a label map, a .seg.nrrd file or a DICOM Segmentation",
    )
    parser.add_argument(
        "--count-as",
        type=_parse_assignment,
        action="append",
        default=[],
        metavar="SOURCE=LABEL",
        help="count a value or a segment of the file as one of the model's labels, or as none",
    )
    parser.add_argument("--psa", type=_parse_decimal, metavar="NG_ML", help="for the PSA density")


def load_case(options: argparse.Namespace, *, align: bool = True) -> "LabelledCase":
    """Load the case that the arguments of `add_case_arguments` name.

    Args:
        options: The parsed command line.
        align: Run the model's input stage, which registers the sequences and extracts the brain.

    Returns:
        The case.

    Raises:
        InputError: As `load_study` and `load_labelled_case`.
    """
    from mpunet.io.case_loading import load_labelled_case
    from mpunet.io.sources import load_study
    from mpunet.models.registry import find_model

    model = find_model(options.model)
    return load_labelled_case(
        model,
        load_study(options.study, options.sources, model.config),
        options.labels.expanduser(),
        psa=options.psa,
        count_as=dict(options.count_as),
        align=align,
        any_examination=options.any_examination,
        override_checks=options.override_checks,
    )


def run_report(options: argparse.Namespace) -> int:
    """Write the report of saved labels, and print its headlines."""
    from mpunet.io.ownership import check_output_file
    from mpunet.reporting.case_report import build_report, check_report_suffix

    check_report_suffix(options.output)
    input_paths = [options.labels, *options.sources.values()]
    check_output_file(options.output, input_paths, overwrite=options.overwrite)
    report = build_report(load_case(options), patient=options.patient)
    report.save(options.output, options.overwrite)
    for warning in report.warnings:
        print(f"Warning: {warning.message}", file=sys.stderr)
    for title, text in report.headlines:
        print(f"{title}: {text}")
    print(f"Report: {options.output} (labels: {report.case.origin})")
    return 0


def _parse_assignment(text: str) -> tuple[str, str]:
    source, _, label = text.rpartition("=")
    if not source or not label:
        raise argparse.ArgumentTypeError(f"expected SOURCE=LABEL, got '{text}'")
    return source, label


def _parse_decimal(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number such as 4.5, got '{text}'") from None
