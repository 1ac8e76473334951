"""Resolving a data set's sequences and labels from its layout and its description."""

import colorsys
import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mpunet.analysis.label_mapping import normalize_name
from mpunet.io.discovery import Requirements
from mpunet.models.config import InputSequence, Label, ModelConfig, Task
from mpunet.utils.errors import InputError
from mpunet_training.config.dataset_config import (
    DATASET_CONFIG_FILE,
    DatasetConfig,
    LabelConfig,
    find_dataset_config,
    load_shipped_dataset_configs,
)
from mpunet_training.data.brats import is_brats_2023_or_later
from mpunet_training.data.cases import (
    LabelledCase,
    LabelMapping,
    ScanFile,
    SourceCase,
    check_case_names,
    map_cases,
)
from mpunet_training.data.label_files import read_segment_names
from mpunet_training.data.layouts import read_layout
from mpunet_training.data.layouts.records import ALL_CASES, CaseSelection, Layout

_HUE_STEP = 0.618034  # the golden ratio keeps any number of hues apart


@dataclass(frozen=True)
class Dataset:
    root: Path
    task: Task
    cases: list[LabelledCase]
    config: DatasetConfig  # with its defaults filled in
    omitted_names: tuple[str, ...]
    warnings: tuple[str, ...]


def open_dataset(
    root: Path,
    config_name: str | None,
    model: ModelConfig | None,
    selection: CaseSelection = ALL_CASES,
) -> Dataset:
    """List a data set's cases and determine its task.

    Args:
        root: The data set's directory.
        config_name: The value of --description; None selects the dataset.toml in `root`, if any.
        model: The model to fine-tune or score, which supplies what the description omits.
        selection: Which cases to use, and where their labels are.

    Returns:
        The data set.

    Raises:
        InputError: The layout or the description is invalid, the labels are undeclared, or a
            case lacks a required sequence.
    """
    provided = find_dataset_config(root, config_name) or DatasetConfig()
    requirements: Requirements = [sequence.key for sequence in provided.sequences]
    if model and provided.sequences in ((), model.task.sequences):
        requirements = model  # only a model says which volume of a 4D file is which
    layout = read_layout(root, requirements, selection)
    return _build_dataset(root, layout, provided, _get_model_defaults(model) if model else None)


def check_excluded_names(names: Collection[str], datasets: Collection[Dataset]) -> None:
    """Raise InputError if one of `names`, the values of --exclude, is in none of `datasets`."""
    omitted_names = {name for dataset in datasets for name in dataset.omitted_names}
    check_case_names(
        names, omitted_names | {c.name for d in datasets for c in d.cases}, "--exclude"
    )


def open_validation_dataset(
    root: Path, config_name: str | None, training: Dataset, excluded_names: Collection[str] = ()
) -> Dataset:
    """List the cases of a second data set, for the task of the first.

    Args:
        root: The validation data set's directory. Its layout and label values may differ.
        config_name: The value of --description; None selects the dataset.toml in `root`, or else
            that of `training`, if any.
        training: The main data set.
        excluded_names: The cases to leave out.

    Returns:
        The data set, with the task of `training`.

    Raises:
        InputError: As `open_dataset`, or its labels are not those of `training`.
    """
    provided = find_dataset_config(root, config_name) or find_dataset_config(training.root, None)
    task = training.task
    provided = dataclasses.replace(
        provided or DatasetConfig(), sequences=task.sequences, reference=task.reference
    )
    layout = read_layout(root, task.sequence_keys, CaseSelection(excluded_names=excluded_names))
    dataset = _build_dataset(root, layout, provided, training.config)
    check_same_labels(root, dataset.task, task, str(training.root))
    return dataclasses.replace(dataset, task=task)


def check_same_labels(root: Path, task: Task, expected: Task, expected_source: str) -> None:
    """Check that two tasks have the same label values and names.

    Args:
        root: The data set that `task` belongs to.
        task: The task to check.
        expected: The task to compare it with.
        expected_source: Names the origin of `expected` in the error message.

    Raises:
        InputError: The labels differ.
    """
    if {(x.value, x.name) for x in task.labels} != {(x.value, x.name) for x in expected.labels}:
        raise InputError(
            f"{root} has the labels {format_labels(task)}, but {expected_source} has "
            f"{format_labels(expected)}: use the same labels in both."
        )


def format_labels(task: Task) -> str:
    """Return the labels of `task` as "1 Name, 2 Name"."""
    return ", ".join(f"{label.value} {label.name}" for label in task.labels)


def _build_dataset(
    root: Path, layout: Layout, provided: DatasetConfig, defaults: DatasetConfig | None
) -> Dataset:
    declared = layout.labels or (None if provided.labels else layout.conventional_labels)
    try:
        defaults = defaults or _infer_defaults(layout, declared, provided)
        config = _fill_defaults(provided, defaults, layout, root)
        labels = tuple(_build_label(label, index) for index, label in enumerate(config.labels))
        task = Task(config.sequences, config.reference, labels, config.regions)
    except ValueError as error:
        raise InputError(f"{root}: {error}; correct its description.") from error
    scans = map_cases(lambda case: _select_scans(case, task), layout.cases)
    mapping = _build_mapping(config, declared, root)
    # From 2023, a case's name declares its convention.
    single_convention = dataclasses.replace(mapping, alternative_values={})
    cases = [
        LabelledCase(
            **vars(dataclasses.replace(case, scans=case_scans)),
            mapping=single_convention if is_brats_2023_or_later(case) else mapping,
        )
        for case, case_scans in zip(layout.cases, scans, strict=True)
    ]
    warnings = (*layout.warnings, *_list_unused_scans(layout.cases, task))
    return Dataset(root, task, cases, config, layout.omitted_names, warnings)


def _fill_defaults(
    provided: DatasetConfig, defaults: DatasetConfig, layout: Layout, root: Path
) -> DatasetConfig:
    label_source = provided if provided.labels else defaults
    if not label_source.labels:
        raise InputError(
            f"{root} does not declare what its label values mean: "
            f"add a {DATASET_CONFIG_FILE} that lists the labels, or provide --description."
        )
    sequences = provided.sequences or defaults.sequences
    sequences = sequences or tuple(InputSequence(*item) for item in layout.sequences.items())
    keys = [sequence.key for sequence in sequences]
    if not keys:
        raise InputError(f"{root} contains labels but no scans: add them to each case's directory.")
    default_reference = defaults.reference if defaults.reference in keys else keys[0]
    return dataclasses.replace(
        provided,
        title=provided.title or root.resolve().name,
        sequences=sequences,
        reference=provided.reference or default_reference,
        labels=label_source.labels,
        regions=provided.regions or label_source.regions,
        report=provided.report or label_source.report,
        anatomy=provided.anatomy or defaults.anatomy,
        normalisation=provided.normalisation or defaults.normalisation,
    )


def _get_model_defaults(model: ModelConfig) -> DatasetConfig:
    task = model.task
    aliases = {
        label.name: label.aliases
        for shipped in load_shipped_dataset_configs()
        for label in shipped.labels
    }
    labels = tuple(
        LabelConfig(**vars(label), aliases=aliases.get(label.name, ())) for label in task.labels
    )
    return DatasetConfig(
        sequences=task.sequences,
        reference=task.reference,
        labels=labels,
        regions=task.regions,
        report=model.report,
    )


def _infer_defaults(
    layout: Layout, declared: dict[str, int] | None, provided: DatasetConfig
) -> DatasetConfig:
    """Return a shipped description with the same sequences and labels, else the layout's labels."""
    if provided.labels:
        return DatasetConfig()
    if declared is None:
        declared = _number_segments(layout.cases, provided.ignored_segments)
    for shipped in load_shipped_dataset_configs():
        values_by_name = _get_values_by_name(shipped)
        same_sequences = {sequence.key for sequence in shipped.sequences} == set(layout.sequences)
        values = sorted(values_by_name.get(normalize_name(name), 0) for name in declared)
        if same_sequences and values == [label.value for label in shipped.labels]:
            return shipped
    names = sorted(declared, key=declared.__getitem__)
    labels = tuple(LabelConfig(name, declared[name]) for name in names)
    return DatasetConfig(labels=labels, regions=layout.regions)


def _number_segments(cases: list[SourceCase], ignored_names: tuple[str, ...]) -> dict[str, int]:
    """Number all segment names alphabetically, each spelt as in the first case that has it."""
    spellings = {
        normalize_name(name): name
        for case in reversed(cases)
        for name in read_segment_names(Path(case.labels))
    }
    for name in ignored_names:
        spellings.pop(normalize_name(name), None)
    return {name: value for value, name in enumerate(sorted(spellings.values()), 1)}


def _get_values_by_name(config: DatasetConfig) -> dict[str, int]:
    return {normalize_name(name): 0 for name in config.ignored_segments} | {
        normalize_name(name): label.value
        for label in config.labels
        for name in (label.name, *label.aliases)
    }


def _build_mapping(
    config: DatasetConfig, declared: dict[str, int] | None, root: Path
) -> LabelMapping:
    """Match declared labels by name, since data sets number the same tissue differently."""
    values_by_name, alternative_pairs = _get_values_by_name(config), []
    if declared is None:
        alternative_pairs = [
            (label.alternative_value, label.value)
            for label in config.labels
            if label.alternative_value and label.alternative_value not in config.ignored_values
        ]
        pairs = [
            (source, label.value)
            for label in config.labels
            for source in label.source_values or [label.value]
        ]
    elif unknown := [name for name in declared if normalize_name(name) not in values_by_name]:
        raise InputError(
            f"{root} has the label '{unknown[0]}', which is none of "
            f"{', '.join(label.name for label in config.labels)}: "
            "list the labels, with their aliases, in a description."
        )
    else:
        pairs = [(value, values_by_name[normalize_name(name)]) for name, value in declared.items()]
    pairs += [(source, 0) for source in config.ignored_values if (source, 0) not in pairs]
    sources = [source for source, _ in pairs + alternative_pairs]
    if len(set(sources)) < len(sources):
        raise InputError(
            f"{root}: the value {max(sources, key=sources.count)} maps to two labels; "
            "correct its description."
        )
    values, alternatives = ({str(k): v for k, v in items} for items in (pairs, alternative_pairs))
    titles = {str(label.value): label.name for label in config.labels}
    return LabelMapping(values, values_by_name, alternatives, titles, config.regions)


def _build_label(label: LabelConfig, index: int) -> Label:
    red, green, blue = colorsys.hsv_to_rgb(index * _HUE_STEP % 1, 0.6, 0.95)
    color = label.color or (round(255 * red), round(255 * green), round(255 * blue))
    return Label(label.value, label.name, color, label.terminology)


def _list_unused_scans(cases: list[SourceCase], task: Task) -> list[str]:
    paths_by_key: dict[str, list[str]] = {}
    for case in cases:
        for key in case.scans.keys() - set(task.sequence_keys):
            paths_by_key.setdefault(key, []).append(case.scans[key].path)
    return [
        f"'{key}' is none of the sequences {', '.join(task.sequence_keys)}, so {len(paths)} "
        f"scan(s) such as {paths[0]} are not used."
        for key, paths in sorted(paths_by_key.items())
    ]


def _select_scans(case: SourceCase, task: Task) -> dict[str, ScanFile]:
    for sequence in task.sequences:
        if sequence.key not in case.scans and not sequence.optional:
            raise InputError(
                f"Case {case.name} has no {sequence.title}, only {', '.join(case.scans)}: "
                "add it, mark it optional in the description, or --exclude the case."
            )
    return {key: case.scans[key] for key in task.sequence_keys if key in case.scans}
