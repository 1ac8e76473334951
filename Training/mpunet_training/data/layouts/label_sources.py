"""Finding a cohort's labels: beside its scans, in a directory of their own, or in a batch's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mpunet.analysis.labelled_case import LabelOrigin
from mpunet.cli.batch.case_outputs import CaseOutput, find_case_outputs, is_batch_directory
from mpunet.cli.batch.directory import OutputDirectory
from mpunet.io.candidates import ImageFile
from mpunet.io.cohort import CohortCase
from mpunet.io.dicom.files import read_dataset
from mpunet.io.dicom.headers import read_file_header
from mpunet.io.dicom.series import index_files
from mpunet.io.file_tree import walk_files
from mpunet.io.formats import get_image_stem, may_be_dicom
from mpunet.utils.errors import InputError
from mpunet_training.data.cases import summarize_names
from mpunet_training.data.layouts.case_directories import is_label_file


@dataclass(frozen=True)
class CaseLabels:
    """One label file of a case.

    Attributes:
        path: The file.
        selections: The scans that it was made on, as `override_choices` takes them.
        origin: Whether it is a batch's result, and corrected.
        values_by_name: What the values of a label map mean, if a batch recorded that.
    """

    path: Path
    selections: Mapping[str, str] = field(default_factory=dict)
    origin: LabelOrigin = "unknown"
    values_by_name: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class CohortLabels:
    """The labels of a cohort.

    Attributes:
        labels: Every label file of a case, by `CohortCase.id`.
        names: The names that a batch gave the cases, by `CohortCase.id`.
        warnings: What was left out.
    """

    labels: dict[str, list[CaseLabels]]
    names: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def find_labels(
    root: Path, cases: Sequence[CohortCase], label_directory: Path | None, include_unedited: bool
) -> CohortLabels:
    """Find the label files of the cases that have any.

    Args:
        root: The cohort's directory.
        cases: Those discovered in `root`.
        label_directory: As in `CaseSelection`.
        include_unedited: As in `CaseSelection`.

    Returns:
        The labels.

    Raises:
        InputError: `label_directory` is missing, or has a label file that belongs to no case.
    """
    if label_directory is None:
        paths = {case.id: _list_own_label_files(case) for case in cases}
    elif not label_directory.is_dir():
        raise InputError(f"{label_directory} is not a directory: correct --labels.")
    elif is_batch_directory(label_directory):
        return _find_batch_labels(root, cases, label_directory, include_unedited)
    else:
        paths = _match_label_files(label_directory, cases)
    labels = {case.id: _describe_label_files(paths.get(case.id, []), case) for case in cases}
    return CohortLabels({key: files for key, files in labels.items() if files})


def _list_own_label_files(case: CohortCase) -> list[Path]:
    images = (candidate.image for candidate in case.candidates)
    paths = [image.path for image in images if isinstance(image, ImageFile)]
    if case.path and case.path.is_dir():  # beside NIfTI scans, a Segmentation has no study
        paths += sorted(case.path.glob("[!.]*.[dD][cC][mM]"))
    return list(dict.fromkeys([*filter(is_label_file, paths), *case.segmentation_files]))


def _match_label_files(directory: Path, cases: Sequence[CohortCase]) -> dict[str, list[Path]]:
    """Match a DICOM Segmentation by its study, and any label file by the case's name."""
    ids_by_name = {case.name: case.id for case in cases if case.name}
    ids_by_study = {case.study_uid: case.id for case in cases if case.study_uid}
    files = list(walk_files(directory))
    matches: dict[Path, str | None] = {}
    for study in index_files(path for path in files if may_be_dicom(path)).studies.values():
        for path in map(Path, study.segmentation_paths):
            matches[path] = ids_by_study.get(study.attributes.study_uid)
    for path in map(Path, files):
        stem = get_image_stem(path)
        if matches.get(path) or not (stem or path in matches):
            continue
        if path in matches or is_label_file(path) or stem in ids_by_name:
            names = _list_case_names(stem or path.stem, path.relative_to(directory).parts[:-1])
            matches[path] = next(filter(None, map(ids_by_name.get, names)), None)
    paths_by_id: dict[str, list[Path]] = {}
    for path, case_id in matches.items():
        if case_id is None:
            raise InputError(
                f"{path} belongs to no case, by its name or its DICOM study: "
                "name it CASE_seg, or remove it."
            )
        paths_by_id.setdefault(case_id, []).append(path)
    return paths_by_id


def _list_case_names(stem: str, directory_names: Sequence[str]) -> list[str]:
    """Return the names that a label file's case may have, the most specific first."""
    prefixes = [stem[: match.start()] for match in re.finditer(r"[\W_]", stem)]
    return [stem, *reversed(prefixes), "_".join(directory_names), *reversed(directory_names)]


def _describe_label_files(paths: Iterable[Path], case: CohortCase) -> list[CaseLabels]:
    """A Segmentation's own series is used, even where a repeat is the better image."""
    files = []
    for path in paths:
        if get_image_stem(path) or not case.is_dicom:
            files.append(CaseLabels(path))
            continue
        if not (header := read_file_header(str(path))) or header.is_damaged:
            files.append(CaseLabels(path))  # reading the labels reports it
            continue
        dataset = read_dataset(path, stop_before_pixels=True)
        if dataset.get("Modality") == "RTSTRUCT":
            continue
        references = dataset.get("ReferencedSeriesSequence") or []
        series_uids = {item.get("SeriesInstanceUID") for item in references}
        selections = {
            candidate.key: candidate.image.attributes.series_uid
            for candidate in case.candidates
            if candidate.key
            and not isinstance(candidate.image, ImageFile)
            and candidate.image.attributes.series_uid in series_uids
        }
        files.append(CaseLabels(path, selections))
    return files


def _find_batch_labels(
    root: Path, cases: Sequence[CohortCase], directory: Path, include_unedited: bool
) -> CohortLabels:
    outputs = find_case_outputs(directory, root, cases)
    used = {key: output for key, output in outputs.items() if output.edited or include_unedited}
    warnings = []
    if unedited := [output.name for output in outputs.values() if not output.edited]:
        warnings.append(
            f"Model-labelled, as nobody has corrected them: {summarize_names(unedited)}."
            if include_unedited
            else f"Left out, as nobody has corrected them: {summarize_names(unedited)}. "
            "If they were reviewed, add --include-unedited."
        )
    batch, matched_paths = OutputDirectory(directory), {x.label_path for x in outputs.values()}
    unmatched = [
        name
        for name, record in batch.read_records().items()
        if (suffix := batch.inspect_files(record).correction)
        and batch.get_output_path(record, suffix) not in matched_paths
    ]
    if unmatched:
        warnings.append(
            f"Left out, as their scans are not in {root}: {summarize_names(unmatched)}."
        )
    return CohortLabels(
        {key: [_describe_batch_output(output)] for key, output in used.items()},
        {key: output.name for key, output in outputs.items()},
        tuple(warnings),
    )


def _describe_batch_output(output: CaseOutput) -> CaseLabels:
    values_by_name = {name: value for value, name in output.labels.items()}
    origin: LabelOrigin = "edited" if output.edited else "automatic"
    return CaseLabels(output.label_path, output.selections, origin, values_by_name)
