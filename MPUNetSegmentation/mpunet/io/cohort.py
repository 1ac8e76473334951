"""Finding the cases of a cohort: DICOM studies, BIDS sessions, case directories and 4D files."""

import dataclasses
import datetime
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpunet.io.attributes import parse_date
from mpunet.io.bids import parse_entities, read_session_date
from mpunet.io.candidates import Candidate, ImageFile, create_candidates
from mpunet.io.cohort_case import (
    CohortCase,
    choose_case_scans,
    override_choices,
    read_case,
)
from mpunet.io.dicom.scans import DicomSeries
from mpunet.io.dicom.series import DicomIndex, DicomStudy, split_patient_name
from mpunet.io.discovery import Requirements, create_channel_candidates, get_sequence_keys
from mpunet.io.file_tree import get_path_prefix, list_directory_names, walk_files
from mpunet.io.formats import get_image_stem, get_image_suffix, may_be_dicom
from mpunet.io.selection import Choice
from mpunet.io.visits import Visit, group_by_visit
from mpunet.models.config import ModelConfig
from mpunet.utils.errors import InputError

__all__ = [
    "Candidate",
    "Choice",
    "Cohort",
    "CohortCase",
    "discover_cases",
    "override_choices",
    "read_case",
]


@dataclass(frozen=True)
class Cohort:
    """The content of a directory tree.

    Attributes:
        cases: Those with a name by name, then the others by patient and date.
        skipped: A sentence for each damaged file, and each study without a scan for the model.
            They may identify patients.
        is_bids: Every case is a BIDS subject or session.
    """

    cases: list[CohortCase]
    skipped: list[str]
    is_bids: bool


@dataclass(frozen=True, eq=False)
class _IndexedStudy:
    study: DicomStudy
    series: list[DicomSeries]
    directory_name: str  # of the root's child that holds all of its series, else empty
    keys: set[str]  # of the model's sequences that it has
    is_copy: bool = False  # other case directories hold the same study


def discover_cases(
    root: Path,
    config: Requirements,
    *,
    excluded: Collection[Path] = (),
    any_examination: bool = False,
) -> Cohort:
    """Find every case below a directory and choose its scans, from headers alone.

    Args:
        root: A PACS export, a DICOMDIR disc, a BIDS data set, or a directory or 4D file per case.
        config: A model's config; or sequence keys, of which any one then suffices.
        excluded: Directories to leave out, such as the output directory.
        any_examination: DICOM studies that complement each other in one directory are one case.

    Returns:
        The cases. One that cannot be segmented has an `error`.

    Raises:
        InputError: `root` is not a readable directory.
    """
    if not root.is_dir() or not os.access(root, os.R_OK):
        raise InputError(f"{root} is not a directory that may be read: provide the studies' one.")
    finder = _CaseFinder(root, config, any_examination)
    finder.index_files(excluded)
    cases = list(finder.create_cases())
    is_case_per_directory = all(case.path and not case.bids_entities for case in cases)
    selected_cases = []
    for case in cases:
        # Where each directory is a case, one without the scans is a fault to report.
        if case.has_scans or (case.path and (is_case_per_directory or case.path.is_file())):
            selected_cases.append(case)
        else:
            finder.skipped.append(f"{case.source} has no scan for the model.")
    selected_cases.sort(key=lambda c: (not c.name, c.name or c.patient_id, str(c.date), c.id))
    is_bids = bool(selected_cases) and all(case.bids_entities for case in selected_cases)
    return Cohort(_make_ids_unique(selected_cases), finder.skipped, is_bids)


class _CaseFinder:
    """Groups the files below `root` by the child of `root` that holds them, and by study."""

    def __init__(self, root: Path, config: Requirements, any_examination: bool) -> None:
        self.skipped: list[str] = []
        self._root, self._config, self._any_examination = root, config, any_examination
        self._prefix, self._keys = get_path_prefix(root), get_sequence_keys(config)
        self._index = DicomIndex()
        self._image_paths: dict[str, list[Path]] = {}  # by the name of the root's child
        self._is_disc = False

    def index_files(self, excluded: Collection[Path]) -> None:
        def skip_directory(error: OSError) -> None:
            self.skipped.append(f"{error.filename} cannot be listed ({error.strerror}).")

        for name in list_directory_names(self._root, excluded):
            self._image_paths[name] = []
        for path in walk_files(self._root, excluded, skip_directory):
            name = self._get_directory_name(path)
            if may_be_dicom(path):
                self._is_disc |= path[len(self._prefix) :].upper() == "DICOMDIR"
                self._index.add_file(path, name)
            elif get_image_suffix(path):
                self._image_paths.setdefault(name, []).append(Path(path))
        self.skipped += self._index.file_errors

    def create_cases(self) -> Iterator[CohortCase]:
        for path in self._image_paths.pop("", []):
            yield self._create_file_case(path)
        studies_by_directory: dict[str, list[_IndexedStudy]] = {}
        shared_directories = set()
        for study in self._index.studies.values():
            names = {self._get_directory_name(path) for path in study.paths}
            for indexed in self._split_study(study, names):
                studies_by_directory.setdefault(indexed.directory_name, []).append(indexed)
            shared_directories |= {*names, *map(self._get_directory_name, study.segmentation_paths)}
            study.release_frames()
        for indexed in studies_by_directory.pop("", []):
            yield self._create_dicom_case([indexed], None)
        for name, paths in self._image_paths.items():
            studies = studies_by_directory.get(name, [])
            if studies or paths or name not in shared_directories:
                yield from self._create_directory_cases(self._root / name, paths, studies)

    def _get_directory_name(self, path: str) -> str:
        name, separator, _ = path[len(self._prefix) :].partition(os.sep)
        return name if separator else ""

    def _split_study(self, study: DicomStudy, names: set[str]) -> list[_IndexedStudy]:
        """A study is one case, unless several case directories each hold a copy of it."""
        series = study.build_series(self._index.gap_errors)
        if not series:
            return []
        names_by_series = [set(map(self._get_directory_name, stack.paths)) for stack in series]
        used_names = set[str]().union(*names_by_series)
        has_directory = len(used_names) == 1 and not self._is_disc
        whole = self._index_study(study, series, min(used_names) if has_directory else "")
        if len(names) < 2 or "" in names or self._is_disc:
            return [whole]
        copies = []
        for name in sorted(names):
            prefix = get_path_prefix(self._root / name)
            copy = self._index_study(
                study, study.build_series(self._index.gap_errors, prefix), name
            )
            if not copy.keys:
                return [whole]
            copies.append(dataclasses.replace(copy, is_copy=True))
        is_complete = [copy.keys == whole.keys for copy in copies]
        if all(is_complete) and max(map(len, names_by_series)) == 1:
            return copies
        # The whole study counts a repeated file once. Parts of a shuffled export have gaps.
        has_repeats = sum(map(_count_files, copies)) > _count_files(whole)
        is_intact = all(any(not stack.error for stack in copy.series) for copy in copies)
        return copies if any(is_complete) and has_repeats and is_intact else [whole]

    def _index_study(
        self, study: DicomStudy, series: list[DicomSeries], directory_name: str
    ) -> _IndexedStudy:
        candidates = create_candidates([], series, self._root / directory_name, self._keys)
        return _IndexedStudy(study, series, directory_name, {c.key for c in candidates if c.key})

    def _create_directory_cases(
        self, directory: Path, image_paths: list[Path], studies: list[_IndexedStudy]
    ) -> Iterator[CohortCase]:
        relevant = [study for study in studies if study.keys]
        key_counts = Counter(key for study in relevant for key in study.keys)
        is_complementary = self._any_examination and max(key_counts.values(), default=0) == 1
        visits = group_by_visit(image_paths, directory)
        if studies and len(visits) < 2 and (len(relevant) < 2 or is_complementary):
            yield self._create_dicom_case(relevant or studies, directory, image_paths)
            studies = [study for study in studies if relevant and not study.keys]
        elif visits or not studies:
            cases = [
                self._create_visit_case(directory, paths, visit, len(visits) > 1)
                for visit, paths in (visits or {(): []}).items()
            ]
            yield from [case for case in cases if case.has_scans] or cases[:1]
        for study in studies:
            yield self._create_dicom_case([study], None)

    def _create_dicom_case(
        self,
        studies: Sequence[_IndexedStudy],
        directory: Path | None,
        image_paths: Sequence[Path] = (),
    ) -> CohortCase:
        first = studies[0].study.attributes
        series = [stack for study in studies for stack in study.series]
        candidates = create_candidates(image_paths, series, directory or self._root, self._keys)
        names = [split_patient_name(study.study.attributes) for study in studies]
        segmentation_paths = [
            Path(path)
            for study in studies
            for path in study.study.segmentation_paths
            if not study.is_copy or self._get_directory_name(path) == study.directory_name
        ]
        case = CohortCase(
            id=f"dicom/{first.patient_id}/{first.study_uid or first.study_date}",
            name=directory.name if directory else None,
            path=directory,
            source=str(directory or f"The DICOM study of {series[0].paths[0]}"),
            patient_id=first.patient_id or first.patient_name or first.study_uid,
            candidates=tuple(candidates),
            is_dicom=True,
            study_uid=first.study_uid or None,
            patient_names=frozenset[str]().union(*names),
            date=parse_date(first.study_date),
            segmentation_files=tuple(segmentation_paths),
        )
        return choose_case_scans(case, self._config)

    def _create_visit_case(
        self, directory: Path, paths: list[Path], visit: Visit, has_other_visits: bool
    ) -> CohortCase:
        subject = next((name for name in visit if name.startswith("sub-")), None)
        is_bids = subject == directory.name
        parts = dict.fromkeys([directory.name, *(visit if has_other_visits or is_bids else ())])
        name, path = "_".join(parts), directory
        if len(parts) > 1:
            path = _get_visit_directory(directory, paths, visit)
        candidates = create_candidates(paths, [], path, self._keys)
        dates = [read_session_date(path) if subject else None, *_list_dates(candidates)]
        dates += [parse_date(part.removeprefix("ses-")) for part in visit]
        entities = parse_entities(name) if is_bids else {}
        case = CohortCase(
            id="/".join(parts),
            name=name,
            path=path,
            source=str(path) if path != directory or len(parts) == 1 else f"{path} ({name})",
            patient_id=f"{directory.name}/{subject}" if subject and not is_bids else directory.name,
            candidates=tuple(candidates),
            date=next(filter(None, dates), None),
            bids_entities={key: entities[key] for key in ("sub", "ses") if key in entities},
        )
        return choose_case_scans(case, self._config)

    def _create_file_case(self, path: Path) -> CohortCase:
        name = str(get_image_stem(path))
        case = CohortCase(id=path.name, name=name, path=path, source=str(path), patient_id=name)
        if not isinstance(self._config, ModelConfig):
            return dataclasses.replace(case, error=f"{path} is in no case's directory: move it.")
        try:
            candidates = tuple(create_channel_candidates(path, self._config))
        except InputError as error:
            return dataclasses.replace(case, error=str(error))
        return choose_case_scans(dataclasses.replace(case, candidates=candidates), self._config)


def _count_files(study: _IndexedStudy) -> int:
    return len({path for stack in study.series for path in stack.paths})


def _get_visit_directory(directory: Path, paths: Sequence[Path], visit: Visit) -> Path:
    """Return the innermost directory that is named after the visit and holds all its files."""
    common = Path(os.path.commonpath([path.parent for path in paths]))
    parents = (path for path in (common, *common.parents) if path.is_relative_to(directory))
    return next((path for path in parents if path.name in visit), directory)


def _list_dates(candidates: Iterable[Candidate]) -> list[datetime.date | None]:
    images = (candidate.image for candidate in candidates if candidate.key)
    return [image.sidecar.date for image in images if isinstance(image, ImageFile)]


def _make_ids_unique(cases: list[CohortCase]) -> list[CohortCase]:
    """Copies of a study, and badly anonymised ones, share their identifiers."""
    counts = Counter(case.id for case in cases)
    return [
        dataclasses.replace(
            case, id=f"{case.id}/{case.name or ' '.join(sorted(case.patient_names))}"
        )
        if counts[case.id] > 1
        else case
        for case in cases
    ]
