"""The subcommands of `mpunet-train`. Each takes the parsed options and may raise InputError.

Each imports only what it needs: `train` must run where SimpleITK is not installed.
"""

import dataclasses
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mpunet.models.registry import CONFIG_FILE, find_model, list_bundled_models
from mpunet.utils.errors import InputError
from mpunet_training.cli.console import print_dataset_summary, print_warnings
from mpunet_training.config.recipe import Recipe, load_recipe
from mpunet_training.config.shipped_files import RECIPES_DIRECTORY, list_shipped_names
from mpunet_training.data.cache import PreparedDataset, is_prepared, open_prepared_dataset

if TYPE_CHECKING:
    from mpunet_training.data.layouts.records import CaseSelection
    from mpunet_training.experiments.experiment import Experiment
    from mpunet_training.training.distributed import DistributedContext


def run_prepare(options: Namespace) -> None:
    """Prepare a data set, and print the settings derived from it."""
    _prepare_and_summarize(options, options.output)


def run_train(options: Namespace) -> None:
    """Train one network, or resume its run."""
    from mpunet_training.training.distributed import init_distributed

    dataset = _open_current_dataset(options)
    with init_distributed(options.device) as distributed:
        _train_fold(options, dataset, options.fold, options.output, distributed)
    if distributed.is_main_process:
        print("Next: mpunet-train export.")


def run_evaluate(options: Namespace) -> None:
    """Score a model, beside the one that it was fine-tuned from."""
    from mpunet_training.cli.scoring import choose_baseline, report_scores
    from mpunet_training.evaluation.evaluate import select_cases

    model = find_model(options.model)
    dataset = _open_current_dataset(options) if is_prepared(options.data) else None
    cases = select_cases(
        options.data, model.config, options.description, options.fold, _get_case_selection(options)
    )
    initial_model = dataset.manifest.initial_model if dataset else None
    baseline, warnings = choose_baseline(model, options.baseline, initial_model)
    report_scores(model, baseline, cases, options.output, options.device, warnings)


def run_finetune(options: Namespace) -> None:
    """Prepare, train on all but fold 0, export, and score both models on fold 0."""
    from mpunet_training.cli.scoring import choose_baseline, report_scores
    from mpunet_training.training.distributed import init_distributed
    from mpunet_training.training.export import export_model

    run_directory, model_directory = options.output / "run", options.output / "model"
    if (model_directory / CONFIG_FILE).exists() and not run_directory.exists():
        raise InputError(f"{model_directory} already contains a model: choose a new directory.")
    with init_distributed(options.device) as distributed:
        dataset = _prepare_on_main_process(options, distributed)
        _train_fold(options, dataset, 0, run_directory, distributed)
    if not distributed.is_main_process:
        return
    # The last checkpoint, as the best one was selected on the cases that are scored.
    export_model([run_directory], model_directory, "last", replace=True)
    model, cases = find_model(model_directory), [case.source for case in dataset.get_fold_cases(0)]
    baseline, warnings = choose_baseline(model, None, dataset.manifest.initial_model)
    report_scores(model, baseline, cases, options.output / "report", options.device, warnings)
    print(f"Model: {model_directory}")


def run_crossval(options: Namespace) -> None:
    """Cross-validate a recipe."""
    with _open_experiment(options) as experiment:
        experiment.run_cross_validation()


def run_ablate(options: Namespace) -> None:
    """Compare the network's variants, each trained from scratch."""
    with _open_experiment(options) as experiment:
        dataclasses.replace(experiment, initial_model=None).run_ablation()


def run_export(options: Namespace) -> None:
    """Export runs as a model."""
    from mpunet_training.training.export import export_model

    print_warnings(export_model(options.runs, options.output, options.checkpoint, options.replace))
    print(f"Model: {options.output}")


def _prepare_and_summarize(options: Namespace, output_directory: Path) -> None:
    from mpunet_training.data.prepare import prepare_dataset

    initial_model = _resolve_initial_model(options)
    recipe = load_recipe(options.recipe or ("fine-tune" if initial_model else "default"))
    is_recipe_file = options.recipe not in (None, *list_shipped_names(RECIPES_DIRECTORY))
    dataset = prepare_dataset(
        options.data,
        output_directory,
        recipe,
        options.description,
        initial_model,
        options.validation,
        selection=_get_case_selection(options),
        override_checks=options.override_checks,
        recipe_path=str(Path(options.recipe).resolve()) if is_recipe_file else None,
        allow_fewer_folds=options.recipe is None,
    )
    print_dataset_summary(dataset, options.validation)


def _get_case_selection(options: Namespace) -> "CaseSelection":
    from mpunet_training.data.layouts.records import CaseSelection

    return CaseSelection(options.labels, options.include_unedited, options.exclude)


def _prepare_on_main_process(
    options: Namespace, distributed: "DistributedContext"
) -> PreparedDataset:
    directory = options.output / "prepared"
    if distributed.is_main_process:
        _prepare_and_summarize(options, directory)
    distributed.all_gather(None)  # a barrier
    return open_prepared_dataset(directory)


def _open_current_dataset(options: Namespace) -> PreparedDataset:
    dataset = open_prepared_dataset(options.data)
    for name in ("description", "labels", "include_unedited", "exclude", "override_checks"):
        if getattr(options, name, None):
            raise InputError(
                f"{options.data} is prepared already, so --{name.replace('_', '-')} has no "
                "effect: provide that option to prepare."
            )
    if not options.allow_stale:
        print_warnings(dataset.check_sources())
    return dataset


def _train_fold(
    options: Namespace,
    dataset: PreparedDataset,
    fold: int | None,
    run_directory: Path,
    distributed: "DistributedContext",
) -> None:
    from mpunet_training.training.run_settings import plan_run
    from mpunet_training.training.trainer import Trainer

    initial_model = _resolve_initial_model(options) or dataset.manifest.initial_model
    settings = plan_run(dataset, _resolve_recipe(options, dataset), fold, initial_model)
    state = Trainer(dataset, settings, run_directory, distributed).train_network()
    if distributed.is_main_process:
        print(
            f"Trained for {state.step} steps in {state.seconds / 60:.1f} minutes, "
            f"{state.waiting_seconds / state.seconds:.1%} of it waiting for data."
        )


def _resolve_initial_model(options: Namespace) -> str | None:
    name: str | None = options.initial_model
    return (
        name
        if name is None or name in list_bundled_models()
        else str(Path(name).expanduser().resolve())
    )


def _resolve_recipe(options: Namespace, dataset: PreparedDataset) -> Recipe:
    recipe = load_recipe(options.recipe) if options.recipe else dataset.manifest.recipe
    path = dataset.manifest.recipe_path
    may_be_stale = path and not options.recipe and not options.allow_stale and Path(path).is_file()
    if may_be_stale and load_recipe(str(path)) != recipe:
        raise InputError(
            f"{path} was changed after {dataset.directory} was prepared: provide it with "
            "--recipe, or add --allow-stale to use the earlier recipe."
        )
    if options.steps is None and options.minutes is None:
        return recipe
    try:
        schedule = dataclasses.replace(
            recipe.schedule, steps=options.steps, epochs=None, minutes=options.minutes
        )
    except ValueError as error:
        raise InputError(f"--{error}.") from error  # the message starts with the key
    return dataclasses.replace(recipe, schedule=schedule)


@contextmanager
def _open_experiment(options: Namespace) -> Iterator["Experiment"]:
    from mpunet_training.experiments.experiment import Experiment
    from mpunet_training.training.distributed import init_distributed

    with init_distributed(options.device) as distributed:
        if is_prepared(options.data):
            dataset = _open_current_dataset(options)
        else:
            dataset = _prepare_on_main_process(options, distributed)
        yield Experiment(
            dataset,
            _resolve_recipe(options, dataset),
            sorted(set(options.folds or range(dataset.manifest.recipe.data.folds))),
            options.output,
            distributed,
            _resolve_initial_model(options) or dataset.manifest.initial_model,
        )
