"""What the commands print about a data set, and their warnings."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from mpunet_training.config.planning import plan_patch
from mpunet_training.data.cache import PreparedDataset


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each of `warnings` on its own line of the standard error."""
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def print_dataset_summary(dataset: PreparedDataset, validation_root: Path | None) -> None:
    """Print the warnings of `dataset` and its derived settings; `validation_root` is its fold 0."""
    manifest, config = dataset.manifest, dataset.manifest.description
    task, spacing_mm, cases = config.task, config.preprocessing.spacing_mm, manifest.cases
    print_warnings(f"Case {case.source.name}: {text}" for case in cases for text in case.warnings)
    print_warnings(manifest.warnings)
    counts = f"{len(dataset.get_fold_cases(None))} for testing"
    if validation_root:
        counts += f", {len(dataset.get_fold_cases(0))} from {validation_root} as fold 0"
    case_counts = Counter(
        key for case in cases for key in (*case.source.scans, *case.label_voxel_counts)
    )

    def format_item(text: str, key: str) -> str:
        return text if case_counts[key] == len(cases) else f"{text} (in {case_counts[key]})"

    sequences = (format_item(key, key) for key in task.sequence_keys)
    labels = (format_item(f"{x.value} {x.name}", str(x.value)) for x in task.labels)
    patch = plan_patch(spacing_mm, manifest.typical_shape, config.architecture, manifest.recipe)
    print(
        f"Cases:     {len(cases)} ({counts}), in {manifest.recipe.data.folds} folds",
        f"Sequences: {', '.join(sequences)} (results lie on {task.reference})",
        f"Labels:    {', '.join(labels)}",
        f"Spacing:   {spacing_mm} mm, normalised by the {config.preprocessing.normalisation}",
        f"Strides:   {config.architecture.strides}",
        f"Patch:     {patch}",
        sep="\n",
    )
