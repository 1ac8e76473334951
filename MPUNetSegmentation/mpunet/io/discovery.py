"""Determining which file or DICOM series of one study is which sequence, and reading them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mpunet.anatomy.registry import get_anatomy_profile
from mpunet.imaging.study import Scan
from mpunet.io.candidates import Candidate, ImageFile, create_candidates
from mpunet.io.file_tree import walk_files
from mpunet.io.formats import get_image_suffix, may_be_dicom
from mpunet.io.readers import read_channel_scans, read_header
from mpunet.io.selection import Choice, choose_candidate
from mpunet.io.visits import group_by_visit
from mpunet.models.config import ModelConfig
from mpunet.models.registry import find_model, list_bundled_models
from mpunet.models.sequences import check_sequences
from mpunet.utils.errors import InputError
from mpunet.utils.parallel import map_in_threads

# A model's config; or only sequence keys, of which any one then suffices.
Requirements = ModelConfig | Sequence[str]

_MAX_LISTED_CANDIDATES = 12


def read_study(
    study_path: Path | None,
    paths: Mapping[str, Path],
    loaded_keys: Collection[str],
    config: ModelConfig,
) -> dict[str, Scan]:
    """Read a study's files.

    Args:
        study_path: A directory or a 4D file that provides the remaining sequences, or None.
        paths: By sequence key, an image file, or a DICOM series' directory or one of its files.
        loaded_keys: The sequences that the caller has already, which are not searched for.
        config: The model's config.

    Returns:
        The scans by sequence key, in the model's order.

    Raises:
        InputError: A file is invalid, or a sequence is missing or ambiguous.
    """
    keys = config.task.sequence_keys
    choices = {key: resolve_path(path, key, config) for key, path in paths.items()}
    provided_keys = [*choices, *loaded_keys]
    if study_path and study_path.is_dir():
        choices |= _search_directory(study_path, provided_keys, config)
    elif study_path:
        candidates = create_channel_candidates(study_path, config)
        choices = {
            str(c.key): Choice(c, "") for c in candidates if c.key not in loaded_keys
        } | choices
    for choice in choices.values():  # every header is checked before any voxels are read
        if choice.candidate.error:
            raise InputError(choice.candidate.error)
    scans, errors = read_choices(choices)
    if errors:
        raise next(iter(errors.values()))
    return {key: scans[key] for key in dict.fromkeys([*keys, *scans]) if key in scans}


def get_sequence_keys(config: Requirements) -> Sequence[str]:
    """Return the sequence keys of a model's config, or `config` itself if it is such keys."""
    return config.task.sequence_keys if isinstance(config, ModelConfig) else config


def resolve_path(path: Path, key: str, config: Requirements) -> Choice:
    """Find the scan that the user means by a path.

    Args:
        path: An image file, a directory, or any file of a DICOM series.
        key: The sequence that it is provided as.
        config: The model's config or sequence keys.

    Returns:
        The choice; its candidate may have an `error`.

    Raises:
        InputError: A directory holds no such scan, or several and nothing decides safely.
    """
    if path.is_dir():
        return _resolve_directory(path, key, config)
    if path.is_file() and not get_image_suffix(path):
        from mpunet.io.dicom.series import find_series_of_file

        if series := find_series_of_file(path):
            candidates = create_candidates([], series, path.parent, get_sequence_keys(config))
            choice = choose_candidate([c for c in candidates if c.key == key] or candidates, key)
            if choice.is_doubtful:
                containing = [candidate for candidate in candidates if path in candidate.files]
                choice = choose_candidate(containing or candidates, key)
            return _require_safe_choice(choice, key, path)
    return Choice(Candidate(str(path), key, ImageFile(path)), "")


def choose_sequences(
    candidates: Sequence[Candidate], keys: Sequence[str], config: Requirements
) -> dict[str, Choice]:
    """Choose a scan for each sequence that has any.

    Args:
        candidates: The scans of one study.
        keys: The sequences to choose.
        config: The model's config, for its anatomy's size; or its sequence keys.

    Returns:
        The choices, in the order of `keys`.
    """
    anatomy = config.preprocessing.anatomy if isinstance(config, ModelConfig) else None
    full_coverage_mm = get_anatomy_profile(anatomy).full_coverage_mm
    return {
        key: choose_candidate(matches, key, candidates, full_coverage_mm)
        for key in keys
        if (matches := [candidate for candidate in candidates if candidate.key == key])
    }


def create_channel_candidates(path: Path, config: ModelConfig) -> list[Candidate]:
    """Assign the volumes of a file that is a whole study to a model's sequences.

    Args:
        path: A 4D file; or a 3D file, if the model requires only its reference sequence.
        config: The model's config. A bundled model takes its anatomy's conventional order.

    Returns:
        A candidate for each volume.

    Raises:
        InputError: The file is invalid, or has another number of volumes.
    """
    task = config.task
    channel_count = read_header(path).channel_count
    if channel_count == 1 and all(s.optional or s.key == task.reference for s in task.sequences):
        return [Candidate(path.name, task.reference, ImageFile(path))]
    is_bundled = any(find_model(name).config == config for name in list_bundled_models())
    profile = get_anatomy_profile(config.preprocessing.anatomy if is_bundled else None)
    keys = profile.channel_order or task.sequence_keys
    if channel_count != len(keys):
        raise InputError(
            f"{path} contains {channel_count} volume(s), not {', '.join(keys)}: provide such a "
            "4D file, the study's directory, or each sequence by name."
        )
    return [
        Candidate(f"volume {index + 1}", key, ImageFile(path, index))
        for index, key in enumerate(keys)
    ]


def read_choices(choices: Mapping[str, Choice]) -> tuple[dict[str, Scan], dict[str, InputError]]:
    """Read the chosen scans concurrently, and a 4D file once.

    Args:
        choices: By sequence key.

    Returns:
        The scans that could be read, and the errors of the others, both by sequence key.

    Raises:
        InputError: A 4D file cannot be read.
    """
    images = {key: choice.candidate.image for key, choice in choices.items()}
    channel_scans: dict[Path, list[Scan]] = {}
    scans = {}
    for key, image in images.items():
        if isinstance(image, ImageFile) and image.channel_index is not None:
            if image.path not in channel_scans:
                channel_scans[image.path] = read_channel_scans(image.path)
            scans[key] = channel_scans[image.path][image.channel_index]

    def read_scan(key: str) -> Scan | InputError:
        try:
            scan = scans.get(key) or images[key].read_scan()
        except InputError as error:
            return error
        reason = choices[key].reason if choices[key].alternatives else ""
        return dataclasses.replace(scan, choice_reason=reason)

    results = map_in_threads(read_scan, choices)
    return (
        {key: result for key, result in results.items() if isinstance(result, Scan)},
        {key: result for key, result in results.items() if isinstance(result, InputError)},
    )


def format_missing_sequence_error(
    source: str, candidates: Sequence[Candidate], error: InputError
) -> str:
    """Return the message of `check_sequences`, after what the study at `source` does contain."""
    if candidates and all(
        c.error and c.acquisition.modality not in (None, "MR") for c in candidates
    ):
        return str(candidates[0].error)
    return (
        f"{source} contains {_format_candidates(candidates) or 'no scans'}. "
        f"{str(error).removesuffix('.')}, or specify its path."
    )


def format_ambiguous_choice_error(source: str, key: str, choice: Choice) -> str:
    """Return the message for a study at `source` whose scan for `key` the user must specify."""
    matches = sorted([choice.candidate, *choice.alternatives], key=lambda match: match.label)
    return (
        f"{source} has several scans that may be {key}, {_format_candidates(matches)}: "
        "specify the one to use."
    )


def _search_directory(
    directory: Path, provided_keys: Sequence[str], config: ModelConfig
) -> dict[str, Choice]:
    keys = config.task.sequence_keys
    candidates, file_errors = _find_candidates(directory, keys)
    choices = choose_sequences(candidates, [k for k in keys if k not in provided_keys], config)
    matches = [candidate for candidate in candidates if candidate.key in choices]
    paths = [c.image.path for c in matches if isinstance(c.image, ImageFile)]
    if len(visits := group_by_visit(paths, directory)) > 1:
        names = ", ".join("_".join(visit) for visit in visits if visit)
        raise InputError(
            f"{directory} contains scans of several subjects or sessions ({names}): provide the "
            "directory of one, or each sequence by name."
        )
    for key, choice in choices.items():
        _require_safe_choice(choice, key, directory)
    try:
        check_sequences([*choices, *provided_keys], config)
    except InputError as error:
        message = format_missing_sequence_error(str(directory), candidates, error)
        raise InputError(file_errors[0] if file_errors else message) from error
    return choices


def _resolve_directory(directory: Path, key: str, config: Requirements) -> Choice:
    candidates, file_errors = _find_candidates(directory, get_sequence_keys(config))
    images = [candidate.image for candidate in candidates]
    series_uids = {i.attributes.series_uid for i in images if not isinstance(i, ImageFile)}
    if series_uids:  # image files beside DICOM are conversions or labels
        candidates = [c for c in candidates if not isinstance(c.image, ImageFile)]
    if choices := choose_sequences(candidates, [key], config):
        return _require_safe_choice(choices[key], key, directory)
    if len(series_uids) == 1 or len(candidates) == 1:
        return _require_safe_choice(choose_candidate(candidates, key), key, directory)
    if file_errors:
        raise InputError(file_errors[0])
    raise InputError(
        f"{directory} contains {_format_candidates(candidates) or 'no scans'}: "
        f"provide the {key} series' own directory, or one of its files."
    )


def _require_safe_choice(choice: Choice, key: str, path: Path) -> Choice:
    if choice.is_doubtful:
        raise InputError(
            choice.candidate.error or format_ambiguous_choice_error(str(path), key, choice)
        )
    return choice


def _find_candidates(directory: Path, keys: Sequence[str]) -> tuple[list[Candidate], list[str]]:
    """Return the scans below `directory`, and the errors of files that belong to none."""
    paths = list(walk_files(directory))
    image_paths = [Path(path) for path in paths if get_image_suffix(path)]
    series, file_errors = [], []
    if other_paths := list(filter(may_be_dicom, paths)):
        from mpunet.io.dicom.series import index_files

        index = index_files(other_paths)
        series, file_errors = index.build_series(), index.file_errors
    return create_candidates(image_paths, series, directory, keys), file_errors


def _format_candidates(candidates: Sequence[Candidate]) -> str:
    text = ", ".join(candidate.image.source for candidate in candidates[:_MAX_LISTED_CANDIDATES])
    omitted_count = len(candidates) - _MAX_LISTED_CANDIDATES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
