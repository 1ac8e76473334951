"""Choosing the reader for a data set's layout."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from mpunet.cli.batch.case_outputs import is_batch_directory
from mpunet.io.discovery import Requirements, get_sequence_keys
from mpunet.utils.errors import InputError
from mpunet_training.data.layouts.case_directories import (
    NotCaseDirectoriesError,
    read_case_directories,
)
from mpunet_training.data.layouts.cohort import read_cohort
from mpunet_training.data.layouts.dataset_json import LAYOUT_FILE, read_dataset_json
from mpunet_training.data.layouts.records import ALL_CASES, CaseSelection, Layout


def read_layout(
    root: Path, requirements: Requirements = (), selection: CaseSelection = ALL_CASES
) -> Layout:
    """Detect a data set's layout and list its cases, without reading any voxels.

    Args:
        root: The data set's directory.
        requirements: The model's config or the sequence keys, if they are known.
        selection: Which cases to use, and where their labels are.

    Returns:
        The layout, with absolute paths.

    Raises:
        InputError: There are no cases, dataset.json is invalid, or a case is incomplete,
            ambiguous or listed twice.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a directory: provide the data set's directory.")
    if is_batch_directory(root):
        raise InputError(
            f"{root} is a batch's output directory: provide the batch's scans, and --labels {root}."
        )
    has_label_directory = selection.label_directory is not None
    if selection.include_unedited and not is_batch_directory(selection.label_directory or root):
        raise InputError("--include-unedited needs a batch's output directory as --labels.")
    if has_label_directory:
        layout = read_cohort(root.resolve(), requirements, selection)
    elif (root / LAYOUT_FILE).is_file():
        layout = read_dataset_json(root.resolve(), selection.excluded_names)
    else:
        layout = _read_labelled_tree(root.resolve(), requirements, selection)
    if not layout.cases:
        raise InputError(
            " ".join(
                [
                    f"{root} contains no labelled cases: it needs a dataset.json, labels such as "
                    "seg.nii.gz or a DICOM Segmentation beside each case's scans, or --labels.",
                    *layout.warnings,
                ]
            )
        )
    ((name, count),) = Counter(case.name for case in layout.cases).most_common(1)
    if count > 1:
        raise InputError(f"{root} lists {name} twice: remove one.")
    return layout


def _read_labelled_tree(root: Path, requirements: Requirements, selection: CaseSelection) -> Layout:
    """Files named after their sequences may have any keys; other names need the batch's rules."""
    try:
        layout = read_case_directories(root, selection.excluded_names)
    except NotCaseDirectoriesError:
        return read_cohort(root, requirements, selection)
    except InputError as error:
        try:
            layout = read_cohort(root, requirements, selection)
        except InputError:
            raise error from None
        if not layout.cases:
            raise
        return layout
    keys = set(get_sequence_keys(requirements))
    # A case lacks a sequence, but has a file that it might be.
    if any(keys - case.scans.keys() and case.scans.keys() - keys for case in layout.cases):
        with suppress(InputError):
            cohort = read_cohort(root, requirements, selection)
            if _count_scans(cohort, keys) > _count_scans(layout, keys):
                return cohort
    return layout


def _count_scans(layout: Layout, keys: set[str]) -> int:
    return sum(len(keys & case.scans.keys()) for case in layout.cases)
