"""BraTS's and the plain layout: a directory for each case, with a file for each sequence."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from mpunet.cli.batch.case_outputs import is_batch_directory
from mpunet.imaging.sequence_names import get_sequence_key
from mpunet.io.bids import parse_entities
from mpunet.io.dicom.headers import read_file_header
from mpunet.io.file_tree import walk_files
from mpunet.io.formats import get_image_stem, may_be_dicom
from mpunet.io.visits import get_visit
from mpunet.utils.errors import InputError
from mpunet_training.data.brats import infer_brats_labels
from mpunet_training.data.cases import ScanFile, SourceCase, map_cases
from mpunet_training.data.layouts.records import Layout

_LABEL_KEYS = ("seg", "dseg", "segmentation", "label", "labels")
_BRATS_KEYS = {"t1", "t1ce", "t2", "flair"}
_MAX_CASE_DEPTH = 2  # BraTS 2018 and 2019 sort their cases into HGG and LGG


class NotCaseDirectoriesError(Exception):
    """The tree has scans that this layout would not see, or visits that it would not link."""


def read_case_directories(root: Path, excluded_names: Collection[str]) -> Layout:
    """List the cases by their file names alone.

    Args:
        root: The data set's directory, absolute.
        excluded_names: The cases to leave out.

    Returns:
        The layout.

    Raises:
        NotCaseDirectoriesError: `root` has another layout.
        InputError: A case has no labels, or two files for one sequence.
    """
    paths_by_directory = _group_files(root)
    root_paths = paths_by_directory.pop(root, [])
    if root_paths and not paths_by_directory:
        raise NotCaseDirectoriesError
    omitted_names = tuple(d.name for d in paths_by_directory if d.name in excluded_names)
    directories = [d for d in paths_by_directory if d.name not in excluded_names]
    cases = map_cases(lambda d: _build_case(d.name, paths_by_directory[d]), directories)
    sequences = {key: key.upper() for case in cases for key in case.scans}
    labels = infer_brats_labels(cases) if set(sequences) == _BRATS_KEYS else None
    warnings = [f"{path} is in no case's directory, so it is not used." for path in root_paths]
    sibling_counts = Counter(d.parent for d in directories if d.parent != root)
    if not labels and (groups := [path for path, count in sibling_counts.items() if count > 1]):
        warnings.append(
            f"The cases within a directory such as {groups[0]} count as different patients, "
            "unless the description lists them under same_patient."
        )
    return Layout(
        cases,
        sequences,
        conventional_labels=labels,
        omitted_names=omitted_names,
        warnings=tuple(warnings),
    )


def is_label_file(path: Path) -> bool:
    """Return whether `path` is named as an image or a .dcm file of ground truth."""
    is_readable = get_image_stem(path) or path.suffix.lower() == ".dcm"
    return bool(is_readable) and _infer_file_key(path) == "seg"


def _group_files(root: Path) -> dict[Path, list[Path]]:
    """Return the image and label files by the directory that contains them."""
    batch_directories = [path for path in root.iterdir() if is_batch_directory(path)]
    paths_by_directory: dict[Path, list[Path]] = {}
    other_paths = []
    for path in map(Path, walk_files(root, batch_directories)):
        directory = path.parent.relative_to(root)
        if len(directory.parts) <= _MAX_CASE_DEPTH and (
            get_image_stem(path) or is_label_file(path)
        ):
            paths_by_directory.setdefault(path.parent, []).append(path)
            if directory.parts[1:] and get_visit(directory / "_"):
                raise NotCaseDirectoriesError
        else:
            other_paths.append(path)
    # A directory with nothing but seg.dcm has its scans in DICOM files, or deeper.
    case_directories = {
        directory
        for directory, paths in paths_by_directory.items()
        if directory != root and not all(map(is_label_file, paths))
    }
    for path in other_paths:
        if case_directories.isdisjoint(path.parents) and _is_scan_file(path):
            raise NotCaseDirectoriesError
    return paths_by_directory


def _is_scan_file(path: Path) -> bool:
    if not may_be_dicom(str(path)):
        return bool(get_image_stem(path))
    try:
        return read_file_header(str(path)) is not None
    except OSError:
        return True  # the batch's discovery reports it


def _build_case(name: str, paths: list[Path]) -> SourceCase:
    paths_by_key: dict[str, Path] = {}
    for path in paths:
        key = _infer_file_key(path)
        if key in paths_by_key:
            raise InputError(
                f"Case {name}: {paths_by_key[key].name} and {path.name} are both its {key}: "
                "remove or rename one."
            )
        paths_by_key[key] = path
    if "seg" not in paths_by_key:
        raise InputError(f"Case {name} has no labels: add seg.nii.gz or a .seg.nrrd file.")
    label_path = paths_by_key.pop("seg")
    scans = {key: ScanFile(str(path)) for key, path in paths_by_key.items()}
    subject = parse_entities(name).get("sub")
    return SourceCase(name, scans, str(label_path), patient=f"sub-{subject}" if subject else "")


def _infer_file_key(path: Path) -> str:
    """Return "seg" or a sequence key, ignoring the case's name or another prefix."""
    stem = (get_image_stem(path) or path.stem).lower()
    if stem.endswith(".seg"):
        return "seg"
    unprefixed = re.sub(rf"^{re.escape(path.parent.name.lower())}[\W_]+", "", stem)
    key = get_sequence_key(unprefixed)
    if unprefixed == stem:
        key = get_sequence_key(key.rpartition("_")[2])
    return "seg" if key in _LABEL_KEYS else key
