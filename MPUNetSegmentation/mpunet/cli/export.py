"""`mpunet export`, and the options of every command that writes labels."""

import argparse
import sys
from pathlib import Path
from typing import Any

from mpunet.cli.report import add_case_arguments, load_case
from mpunet.io.output_formats import OUTPUT_FORMATS


def add_export_parser(subparsers: Any) -> None:
    """Add the `export` subcommand to the result of `add_subparsers`."""
    parser = subparsers.add_parser(
        "export", help="convert saved labels to DICOM, STL or another format", allow_abbrev=False
    )
    add_case_arguments(parser)
    add_export_options(parser)


def add_export_options(parser: argparse.ArgumentParser) -> None:
    """Add --output, --margin-mm and --with-images to `parser`."""
    suffixes = ", ".join(output_format.suffix for output_format in OUTPUT_FORMATS)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help=f"a file with the suffix {suffixes}"
    )
    parser.add_argument(
        "--margin-mm",
        type=float,
        default=0.0,
        metavar="MM",
        help="add a structure of all labels with this margin; a glioma's stays inside the brain",
    )
    parser.add_argument(
        "--with-images",
        action="store_true",
        help="for a DICOM output of a scan that is not DICOM, write the scan too, as a new series",
    )


def run_export(options: argparse.Namespace) -> int:
    """Convert saved labels, and print the files that were written."""
    from mpunet.analysis.label_origin import get_algorithm_type
    from mpunet.reporting.export import check_export_path, export_case

    path, input_paths = options.output, [options.labels, *options.sources.values()]
    output_format = check_export_path(path, input_paths, options.margin_mm, options.overwrite)
    case = load_case(options, align=output_format.is_report)
    export = export_case(
        case,
        path,
        margin_mm=options.margin_mm,
        with_images=options.with_images,
        overwrite=options.overwrite,
    )
    for warning in (*case.warnings, *export.warnings):
        print(f"Warning: {warning.message}", file=sys.stderr)
    for output_path in export.paths:
        print(f"Written: {output_path}")
    print(f"The labels are marked {get_algorithm_type(case.origin)}.")
    return 0
