"""The scans of a study that might be a model's input, and which sequence each seems to be."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mpunet.imaging.sequence_names import (
    get_named_contrast,
    infer_sequence_key,
    infer_sequence_keys,
    is_label_name,
    is_other_image_name,
)
from mpunet.imaging.study import Acquisition, Scan
from mpunet.imaging.volume import Grid
from mpunet.io.bids import Sidecar, parse_entities, read_sidecar
from mpunet.io.formats import get_image_stem
from mpunet.io.readers import read_channel_scans, read_header, read_scan, read_volume_header
from mpunet.utils.errors import InputError

if TYPE_CHECKING:  # pydicom's import is slow
    from mpunet.io.dicom.scans import DicomSeries

_NON_DIAGNOSTIC_IMAGE_TYPES = {
    *("LOCALIZER", "PROJECTION IMAGE", "MIP", "SCREEN SAVE", "SUB", "SUBTRACTION", "MOSAIC"),
    *("P", "PHASE", "PHASE MAP", "I", "IMAGINARY", "EADC", "EXP", "T1 MAP", "T2 MAP"),
}
_DIFFUSION_IMAGE_TYPES = {"DIFFUSION", "TRACEW"}

# Ranges that no protocol of the sequence leaves, in milliseconds.
_MIN_T2_ECHO_MS = 40
_MIN_FLAIR_INVERSION_MS = 1300
# Narrower ones, to recognise a spin-echo series that has no telling name.
_TYPICAL_T2_MIN_ECHO_MS, _TYPICAL_T2_MIN_REPETITION_MS = 70, 2000
_TYPICAL_T1_MAX_ECHO_MS, _TYPICAL_T1_MAX_REPETITION_MS = 30, 900


@dataclass(frozen=True, eq=False)
class ImageFile:
    """A NIfTI, NRRD or MetaImage file. Its header and sidecar are read on demand, once.

    Attributes:
        path: The file.
        channel_index: Selects one volume of a 4D file; None for a 3D file.
    """

    path: Path
    channel_index: int | None = None

    @property
    def source(self) -> str:
        """Names the scan in messages."""
        index = self.channel_index
        return str(self.path) if index is None else f"Volume {index + 1} of {self.path}"

    @functools.cached_property
    def sidecar(self) -> Sidecar:
        return read_sidecar(self.path)

    @property
    def acquisition(self) -> Acquisition | None:
        return self.sidecar.acquisition if self.channel_index is None else None

    @property
    def timestamp(self) -> float | None:
        return self.sidecar.timestamp

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    @property
    def grid(self) -> Grid | None:
        return self._grid_and_error[0]

    @property
    def error(self) -> str | None:
        return self._grid_and_error[1]

    def read_scan(self) -> Scan:
        """Read the voxels, or raise InputError."""
        index = self.channel_index
        return read_scan(self.path) if index is None else read_channel_scans(self.path)[index]

    @functools.cached_property
    def _grid_and_error(self) -> tuple[Grid | None, str | None]:
        read = read_volume_header if self.channel_index is None else read_header
        try:
            return read(self.path).grid, None
        except InputError as error:
            return None, str(error)


@dataclass(frozen=True, eq=False, slots=True)
class Candidate:
    """A DICOM series or an image file.

    Attributes:
        label: Unique in its study: "5: t2_tse_tra", or a path relative to the study.
        key: The model's sequence that it seems to be, if any.
        image: Its headers and files.
    """

    label: str
    key: str | None
    image: "ImageFile | DicomSeries"

    @property
    def name(self) -> str:
        """The file's name without its suffix, or the series' description."""
        if isinstance(self.image, ImageFile):
            return str(get_image_stem(self.image.path))
        return self.image.acquisition.description

    @property
    def entities(self) -> dict[str, str]:
        """The BIDS entities in a file's name."""
        return parse_entities(self.name) if isinstance(self.image, ImageFile) else {}

    @property
    def acquisition(self) -> Acquisition:
        return self.image.acquisition or Acquisition()

    @property
    def files(self) -> tuple[Path, ...]:
        return self.image.files

    @property
    def grid(self) -> Grid | None:
        return self.image.grid

    @property
    def error(self) -> str | None:
        return self.image.error

    @property
    def order_keys(self) -> tuple[float | None, ...]:
        """Evidence of when it was acquired, the most reliable first; None where it is unstated."""
        image, run = self.image, self.entities.get("run", "")
        series_time = None if isinstance(image, ImageFile) else image.attributes.series_timestamp
        run_index = int(run) if run.isdecimal() else None
        return image.timestamp, series_time, self.acquisition.series_number, run_index

    def read_scan(self) -> Scan:
        """Read the voxels, or raise InputError."""
        return self.image.read_scan()


def create_candidates(
    image_paths: Sequence[Path],
    series: Sequence["DicomSeries"],
    directory: Path,
    keys: Sequence[str],
) -> list[Candidate]:
    """Label the scans of one study, and infer their sequences.

    The evidence is, in this order: a scan's own name, its header or sidecar, the name of its
    directory, and its acquisition parameters.

    Args:
        image_paths: Its NIfTI, NRRD and MetaImage files.
        series: Its DICOM stacks.
        directory: Contains all of those files.
        keys: The model's sequence keys.

    Returns:
        A candidate for each file, then for each stack by its series number.
    """
    series = sorted(series, key=lambda stack: stack.acquisition.series_number or 0)
    labels = [path.relative_to(directory).as_posix() for path in image_paths]
    labels += _create_series_labels(series)
    images: list[ImageFile | DicomSeries] = [*map(ImageFile, image_paths), *series]
    named_keys = infer_sequence_keys([str(get_image_stem(path)) for path in image_paths], keys)
    named_keys += [infer_sequence_key(stack.acquisition.description, keys) for stack in series]
    candidates = list(map(Candidate, labels, named_keys, images))
    inferred_keys = [_infer_key(candidate, directory, keys) for candidate in candidates]
    # Weaker evidence only fills a sequence that no scan has by stronger evidence.
    for infer_key in (
        lambda c: _infer_key_from_directory(c, directory, keys, directory.name),
        _infer_key_from_times,
    ):
        taken_keys = set(inferred_keys)
        for index, candidate in enumerate(candidates):
            if inferred_keys[index] is None and _is_unnamed_scan(candidate, directory):
                key = infer_key(candidate)
                inferred_keys[index] = None if key in taken_keys else key
    candidates = list(map(Candidate, labels, inferred_keys, images))
    return [
        candidate if candidate.key in keys else dataclasses.replace(candidate, key=None)
        for candidate in _mark_enhanced_scans(candidates)
    ]


def compare_times(candidate: Candidate, other: Candidate) -> int:
    """Return 1 if `candidate` was acquired later, -1 if earlier, and 0 if nothing tells."""
    for first, second in zip(candidate.order_keys, other.order_keys, strict=True):
        if first is not None and second is not None and first != second:
            return 1 if first > second else -1
    return 0


def _create_series_labels(series: Sequence["DicomSeries"]) -> list[str]:
    counts: collections.Counter[str] = collections.Counter()
    labels = []
    for stack in series:
        number, description = stack.acquisition.series_number, stack.acquisition.description
        label = " ".join(f"{'series' if number is None else number}: {description}".split())
        counts[label.casefold()] += 1
        labels.append(label if (count := counts[label.casefold()]) == 1 else f"{label} #{count}")
    return labels


def _infer_key(candidate: Candidate, directory: Path, keys: Sequence[str]) -> str | None:
    """Correct the key of a candidate's name by its header and its directory."""
    key, acquisition = candidate.key, candidate.acquisition
    if _is_non_diagnostic(candidate, directory):
        return None
    if (
        key is None
        and isinstance(candidate.image, ImageFile)
        and not is_other_image_name(candidate.name)
    ):
        key = infer_sequence_key(acquisition.description, keys)
    if _is_adc_map(acquisition) and "adc" not in (key or ""):
        return "adc"
    if key == "t1" and get_named_contrast(candidate.name) is None:
        is_enhanced = get_named_contrast(acquisition.description) or (
            _infer_key_from_directory(candidate, directory, keys, "") == "t1ce"
        )
        return "t1ce" if is_enhanced else key
    if key in ("t2", "flair") and _contradicts_header(key, candidate):
        return None
    return key


def _is_adc_map(acquisition: Acquisition) -> bool:
    is_exponential = re.search(r"expon|eadc", acquisition.description, re.IGNORECASE)
    return "ADC" in acquisition.image_type and not is_exponential


def _is_non_diagnostic(candidate: Candidate, directory: Path) -> bool:
    acquisition = candidate.acquisition
    if isinstance(candidate.image, ImageFile):
        parents = candidate.image.path.relative_to(directory).parts[:-1]
        if any(name.isalpha() and is_label_name(name) for name in parents):
            return True
    return not _NON_DIAGNOSTIC_IMAGE_TYPES.isdisjoint(acquisition.image_type)


def _is_unnamed_scan(candidate: Candidate, directory: Path) -> bool:
    return not (
        candidate.key
        or is_other_image_name(candidate.name)
        or _is_non_diagnostic(candidate, directory)
    )


def _contradicts_header(key: str, candidate: Candidate) -> bool:
    if isinstance(candidate.image, ImageFile):
        return False  # somebody chose the file's name, and a sidecar's units are often wrong
    acquisition = candidate.acquisition
    echo_ms, inversion_ms = acquisition.echo_time_ms, acquisition.inversion_time_ms
    if not _DIFFUSION_IMAGE_TYPES.isdisjoint(acquisition.image_type):
        return True
    if key == "flair":
        return inversion_ms is not None and inversion_ms < _MIN_FLAIR_INVERSION_MS
    return echo_ms is not None and echo_ms < _MIN_T2_ECHO_MS


def _infer_key_from_directory(
    candidate: Candidate, directory: Path, keys: Sequence[str], default_name: str
) -> str | None:
    """Use the directories below `directory`, the innermost first; if none, `default_name`."""
    image = candidate.image
    path = image.path if isinstance(image, ImageFile) else Path(image.paths[0])
    names = path.relative_to(directory).parts[:-1] or (default_name,)
    key = next(filter(None, (infer_sequence_key(name, keys) for name in reversed(names))), None)
    return None if key in ("t2", "flair") and _contradicts_header(key, candidate) else key


def _infer_key_from_times(candidate: Candidate) -> str | None:
    acquisition = candidate.acquisition
    echo_ms, repetition_ms = acquisition.echo_time_ms, acquisition.repetition_time_ms
    terms = set(acquisition.scanning_sequence)
    if not (echo_ms and repetition_ms and terms & {"SE", "IR"}) or terms & {"EP", "GR"}:
        return None
    is_t2 = echo_ms >= _TYPICAL_T2_MIN_ECHO_MS and repetition_ms >= _TYPICAL_T2_MIN_REPETITION_MS
    if "IR" in terms or acquisition.inversion_time_ms:
        is_flair = is_t2 and (acquisition.inversion_time_ms or 0) >= _MIN_FLAIR_INVERSION_MS
        return "flair" if is_flair else None
    if echo_ms <= _TYPICAL_T1_MAX_ECHO_MS and repetition_ms <= _TYPICAL_T1_MAX_REPETITION_MS:
        return "t1ce" if get_named_contrast(candidate.name) else "t1"
    return "t2" if is_t2 else None


def _mark_enhanced_scans(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Make a T1 a T1ce if its header names an agent and its name does not deny it."""
    named = [candidate for candidate in candidates if candidate.key == "t1ce"]
    unenhanced = [candidate for candidate in candidates if candidate.key == "t1"]
    # Some sites name the agent in every series of a study.
    is_uninformative = bool(named) and all(c.acquisition.has_contrast_agent for c in unenhanced)

    def is_enhanced(candidate: Candidate) -> bool:
        if get_named_contrast(candidate.name) is False:
            return False
        return bool(candidate.acquisition.has_contrast_agent) and (
            not is_uninformative or any(compare_times(candidate, other) > 0 for other in named)
        )

    return [
        dataclasses.replace(c, key="t1ce") if c.key == "t1" and is_enhanced(c) else c
        for c in candidates
    ]
