"""Validating every case of a data set, and writing the directory that training reads."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mpunet.imaging.volume import Volume
from mpunet.models.config import (
    FORMAT_VERSION,
    Architecture,
    ModelConfig,
    Normalisation,
    Preprocessing,
    Task,
)
from mpunet.models.registry import find_model
from mpunet.transforms.sanitization import estimate_background
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import write_record
from mpunet.version import PIPELINE_VERSION
from mpunet_training.config.dataset_config import (
    get_dataset_config_path,
    load_shipped_dataset_configs,
)
from mpunet_training.config.planning import plan_architecture, to_shape
from mpunet_training.config.recipe import Recipe
from mpunet_training.config.shipped_files import DATASET_CONFIGS_DIRECTORY
from mpunet_training.data.brats import group_brats_cases
from mpunet_training.data.cache import (
    MANIFEST_FILE,
    DatasetManifest,
    PreparedCase,
    PreparedDataset,
    load_case_array,
)
from mpunet_training.data.case_arrays import remove_stale_arrays, write_case_arrays
from mpunet_training.data.cases import LabelledCase, add_case_context, check_case_names, map_cases
from mpunet_training.data.dataset import (
    Dataset,
    check_excluded_names,
    open_dataset,
    open_validation_dataset,
)
from mpunet_training.data.layouts.dataset_json import LAYOUT_FILE
from mpunet_training.data.layouts.records import ALL_CASES, CaseSelection
from mpunet_training.data.scan_files import read_scan_grid, read_scans
from mpunet_training.data.source_snapshot import take_snapshot
from mpunet_training.data.splits import assign_folds

_MAX_WORKERS = 8
# A scan with more of its voxels at the background value counts as masked to the organ.
_MASKED_BACKGROUND_FRACTION = 0.4


def prepare_dataset(
    root: Path,
    output_directory: Path,
    recipe: Recipe,
    config_name: str | None = None,
    initial_model: str | None = None,
    validation_root: Path | None = None,
    *,
    selection: CaseSelection = ALL_CASES,
    override_checks: bool = False,
    recipe_path: str | None = None,
    allow_fewer_folds: bool = False,
) -> PreparedDataset:
    """Validate, split and preprocess a data set. Unchanged cases are not processed again.

    Args:
        root: The data set's directory.
        output_directory: Receives the manifest and the arrays.
        recipe: Determines the splits, and the geometry unless `initial_model` does.
        config_name: The value of --description; None selects the dataset.toml in `root`, if any.
        initial_model: The name or path of a model to fine-tune.
        validation_root: A second data set, whose cases become fold 0. It has no influence on the
            spacing, the normalisation or the architecture.
        selection: Which cases to use, and where the labels of `root` are.
        override_checks: Accept, with a warning, scans that fail a content check.
        recipe_path: The user's file that `recipe` was read from, to be recorded.
        allow_fewer_folds: Lower the recipe's fold count to the number of patients.

    Returns:
        The prepared data set.

    Raises:
        InputError: The data set is invalid. The message has one line for each invalid case.
    """
    initial = find_model(initial_model).config if initial_model else None
    dataset = open_dataset(root, config_name, initial, selection)
    if initial:
        _check_initial_model(dataset, recipe, initial)
    validation = (
        open_validation_dataset(validation_root, config_name, dataset, selection.excluded_names)
        if validation_root
        else None
    )
    datasets = [dataset, *filter(None, [validation])]
    check_excluded_names(selection.excluded_names, datasets)
    source_cases = [case for item in datasets for case in item.cases]
    _split_datasets(dataset, validation, recipe, allow_fewer_folds)  # fails before the slow part
    # Taken first, so that a correction saved while the cases are read counts as a change.
    sources = take_snapshot(
        source_cases,
        filter(None, [root, validation_root, selection.label_directory]),
        [
            path
            for item in datasets
            for path in (get_dataset_config_path(item.root, config_name), item.root / LAYOUT_FILE)
            if path.parent != DATASET_CONFIGS_DIRECTORY
        ],
    )
    preprocessing = initial.preprocessing if initial else _plan_preprocessing(dataset, recipe)

    def prepare_case(case: LabelledCase) -> PreparedCase:
        summary = write_case_arrays(
            case, dataset.task, preprocessing, output_directory, override_checks
        )
        labels = load_case_array(output_directory, case.name, summary.key, "labels")
        shape, counts = to_shape(labels.shape), _count_label_voxels(labels)
        return PreparedCase(
            case, summary.key, None, shape, counts, summary.scan_digest, summary.warnings
        )

    cases = _map_cases(prepare_case, source_cases)
    duplicates = _group_names((case.scan_digest, case.source.name) for case in cases)
    folds = _split_datasets(dataset, validation, recipe, allow_fewer_folds, duplicates)
    fold_count = len(set(folds.values()) - {None})
    recipe = dataclasses.replace(recipe, data=dataclasses.replace(recipe.data, folds=fold_count))
    cases = [dataclasses.replace(case, fold=folds[case.source.name]) for case in cases]
    warnings = [
        *(warning for item in datasets for warning in item.warnings),
        *(f"{' and '.join(names)} have the same scan, and share a fold." for names in duplicates),
        *_list_absent_labels(cases[: len(dataset.cases)], dataset.task),
    ]
    shapes = [case.shape for case in cases[: len(dataset.cases)]]
    shape = to_shape(np.median(shapes, axis=0).astype(int).tolist())
    architecture = (
        initial.architecture
        if initial
        else plan_architecture(preprocessing.spacing_mm, shape, recipe.network)
    )
    config = _build_model_config(dataset, preprocessing, architecture, recipe)
    manifest = DatasetManifest(
        config,
        recipe,
        shape,
        tuple(cases),
        sources,
        PIPELINE_VERSION,
        initial_model,
        tuple(warnings),
        recipe_path,
    )
    write_record(manifest, output_directory / MANIFEST_FILE)
    remove_stale_arrays(output_directory, {case.key for case in cases})
    return PreparedDataset(output_directory, manifest)


def _check_initial_model(dataset: Dataset, recipe: Recipe, initial: ModelConfig) -> None:
    """Refuse settings that the initial model's own would override."""
    settings = initial.preprocessing
    pairs = {
        "sequences": (dataset.task.sequence_keys, initial.task.sequence_keys),
        "spacing_mm": (recipe.data.spacing_mm, settings.spacing_mm),
        "normalisation": (dataset.config.normalisation, settings.normalisation),
        "anatomy": (dataset.config.anatomy, settings.anatomy),
    }
    for key, (provided, expected) in pairs.items():
        if provided and provided != expected:
            raise InputError(
                f"The description or the recipe has {key}={provided}, but the model "
                f"'{initial.title}' has {expected}: remove that key, or leave out --from."
            )


def _split_datasets(
    dataset: Dataset,
    validation: Dataset | None,
    recipe: Recipe,
    allow_fewer_folds: bool,
    duplicates: Iterable[tuple[str, ...]] = (),
) -> dict[str, int | None]:
    names = [case.name for case in dataset.cases]
    validation_names = [case.name for case in validation.cases] if validation else []
    # These hold for public cases whatever the description, and a data set need not have them.
    public = [group for config in load_shipped_dataset_configs() for group in config.same_patient]
    datasets = list(filter(None, [dataset, validation]))
    declared = [g for item in datasets for g in item.config.same_patient if g not in public]
    known_names = {*names, *validation_names, *(n for d in datasets for n in d.omitted_names)}
    check_case_names((name for group in declared for name in group), known_names, "same_patient")
    groups = [
        *(*declared, *public, *duplicates),
        *group_brats_cases(names + validation_names),
        *_group_names((case.patient, case.name) for item in datasets for case in item.cases),
    ]
    return assign_folds(names, groups, recipe.data, validation_names, allow_fewer_folds)


def _group_names(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, ...]]:
    """Return the groups of two or more names whose (key, name) pairs share a nonempty key."""
    names_by_key: dict[str, list[str]] = {}
    for key, name in pairs:
        names_by_key.setdefault(key, []).append(name)
    return [tuple(names) for key, names in names_by_key.items() if key and len(names) > 1]


def _list_absent_labels(cases: list[PreparedCase], task: Task) -> list[str]:
    return [
        f"No case has the label '{label.name}', so the model will learn that it never occurs."
        for label in task.labels
        if not any(str(label.value) in case.label_voxel_counts for case in cases)
    ]


def _map_cases[T](function: Callable[[LabelledCase], T], cases: list[LabelledCase]) -> list[T]:
    """As `map_cases`, in threads and with a progress bar."""

    def call_function(case: LabelledCase) -> T:
        with add_case_context(case):
            return function(case)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS)) as pool:
        return map_cases(
            call_function,
            cases,
            lambda *args: tqdm(pool.map(*args), "Checking", len(cases), leave=False, disable=None),
        )


def _count_label_voxels(labels: NDArray[np.uint8]) -> dict[str, int]:
    counts = np.bincount(labels[labels != 0]).tolist()
    return {str(value): count for value, count in enumerate(counts) if count}


def _plan_preprocessing(dataset: Dataset, recipe: Recipe) -> Preprocessing:
    def read_spacing(case: LabelledCase) -> NDArray[np.float64]:
        grid = read_scan_grid(case.scans[dataset.task.reference])
        placeholder = Volume(np.broadcast_to(0, grid.shape), grid.index_to_lps)
        return placeholder.to_canonical().grid.spacing_mm

    z, y, x = recipe.data.spacing_mm or (
        np.median(_map_cases(read_spacing, dataset.cases), axis=0).round(3).tolist()
    )
    normalisation = dataset.config.normalisation or _infer_normalisation(dataset)
    return Preprocessing((z, y, x), normalisation, dataset.config.anatomy)


def _infer_normalisation(dataset: Dataset) -> Normalisation:
    case = dataset.cases[0]
    with add_case_context(case):
        array = read_scans(case)[dataset.task.reference].volume.array
    background_fraction = np.mean((array == estimate_background(array)) | np.isnan(array))
    return "foreground" if background_fraction > _MASKED_BACKGROUND_FRACTION else "centre"


def _build_model_config(
    dataset: Dataset, preprocessing: Preprocessing, architecture: Architecture, recipe: Recipe
) -> ModelConfig:
    config = dataset.config
    return ModelConfig(
        FORMAT_VERSION,
        config.title,
        config.intended_use,
        dataset.task,
        preprocessing,
        architecture,
        recipe.postprocessing,
        config.report or "volumes",
        provenance={"credit": config.credit} if config.credit else {},
    )
