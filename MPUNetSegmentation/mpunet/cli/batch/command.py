"""The batch's control flow: discover, plan, run each case, and write the table."""

import contextlib
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from mpunet.cli.batch.bids import write_bids_dataset_files
from mpunet.cli.batch.case_runner import CaseRunner
from mpunet.cli.batch.directory import REVIEW_PAGE, TABLE_FILE, OutputDirectory
from mpunet.cli.batch.key_file import KEY_FILE
from mpunet.cli.batch.manifest import MANIFEST_FILE, apply_manifest, write_manifest
from mpunet.cli.batch.options import BatchOptions
from mpunet.cli.batch.planning import PlannedCase, discover_cohort, plan_cases
from mpunet.models.config import ModelConfig
from mpunet.models.registry import Model, find_model
from mpunet.pipeline import Segmenter
from mpunet.reporting.batch_report import write_batch_review_page, write_volume_table
from mpunet.utils.errors import InputError
from mpunet.utils.process import CONCURRENT_CASE_COUNT

_EXIT_CASES_FAILED = 1
_MIN_TABLE_INTERVAL_SECONDS = 30
_MAX_TABLE_TIME_FRACTION = 0.02  # of a run; the table and the page grow with the cohort


def segment_cohort(arguments: Namespace) -> int:
    """Segment every study of a cohort. The status is 1 if any case of this shard failed."""
    options = BatchOptions(
        root=arguments.root.resolve(),
        output_directory=arguments.output,
        suffixes=tuple(arguments.suffixes or [".nii.gz"]),
        report=arguments.report,
        manifest=arguments.manifest,
        shard=arguments.shard,
        any_examination=arguments.any_examination,
        override_checks=arguments.override_checks,
        overwrite=arguments.overwrite,
    )
    model, directory = find_model(arguments.model), OutputDirectory(arguments.output)
    if arguments.dry_run:
        _write_choices(_select_cases(model, directory, options, True), model, directory, options)
        return 0
    runner = CaseRunner(Segmenter(arguments.model, arguments.device), directory, options)
    cases = _select_cases(model, directory, options, False)
    shard_cases = [case for index, case in enumerate(cases) if options.shard.contains(index)]
    statuses, next_table_time = Counter[str](), time.monotonic() + _MIN_TABLE_INTERVAL_SECONDS
    try:
        jobs = _map_ahead(runner.prepare_case, shard_cases)
        for case in tqdm(shard_cases, unit="case", leave=False, disable=None):
            record = runner.finish_case(case, next(jobs))
            statuses[record.latest_status] += 1
            tqdm.write(f"{case.name}: {record.latest_status} {record.latest_message}".rstrip())
            if (start_time := time.monotonic()) > next_table_time:
                with contextlib.suppress(InputError):  # on Windows, a spreadsheet locks its file
                    _write_tables(directory, model.config, cases)
                interval = (time.monotonic() - start_time) / _MAX_TABLE_TIME_FRACTION
                next_table_time = time.monotonic() + max(interval, _MIN_TABLE_INTERVAL_SECONDS)
    finally:
        _write_tables(directory, model.config, cases)
    print(
        f"{statuses.total() - statuses['failed']} segmented, {statuses['failed']} failed. "
        f"See {directory.path / REVIEW_PAGE}"
    )
    return _EXIT_CASES_FAILED if statuses["failed"] else 0


def _select_cases(
    model: Model, directory: OutputDirectory, options: BatchOptions, dry_run: bool
) -> list[PlannedCase]:
    cohort = discover_cohort(options, model.config)
    with directory.lock():
        cases = plan_cases(cohort, directory, model, options, dry_run)
        if not dry_run:
            directory.delete_temporary_files()
            if any(case.source.bids_entities for case in cases):
                write_bids_dataset_files(directory.path, options.root, model.config)
    if cohort.skipped:
        print(
            f"Warning: {len(cohort.skipped)} damaged files or unsuitable studies were skipped; "
            f"the last rows of {directory.path / KEY_FILE} list them.",
            file=sys.stderr,
        )
    return apply_manifest(options.manifest, cases, model.config) if options.manifest else cases


def _write_choices(
    cases: Sequence[PlannedCase], model: Model, directory: OutputDirectory, options: BatchOptions
) -> None:
    for case in cases:
        series = ", ".join(f"{key}={name}" for key, name in case.get_series().items())
        print(f"{case.name}: {case.text.redact_message(case.source.error or '') or series}")
    if options.manifest:
        return
    path = directory.path / MANIFEST_FILE
    with directory.lock():
        if directory.is_shared_file_edited(MANIFEST_FILE) and not options.overwrite:
            raise InputError(f"{path} was edited: rename it, or add --overwrite.")
        directory.write_shared_file(MANIFEST_FILE, lambda p: write_manifest(p, cases, model.config))
    print(f"{len(cases)} cases. To change a choice, edit {path} and pass it as --manifest.")


def _write_tables(
    directory: OutputDirectory, config: ModelConfig, cases: Sequence[PlannedCase]
) -> None:
    """The rows come from the stored records, so every shard writes the same, whole table."""
    with directory.lock():
        records = {case.name: case.create_record() for case in cases} | directory.read_records()
        rows = [records[name] for name in sorted(records)]
        writers: dict[str, Callable[[Path], None]] = {
            TABLE_FILE: lambda path: write_volume_table(path, config, rows),
            REVIEW_PAGE: lambda path: write_batch_review_page(path, config, rows),
        }
        for name, write in writers.items():
            if archive_path := directory.write_shared_file(name, write):
                tqdm.write(f"Warning: the edited {name} is now {archive_path}.", file=sys.stderr)


def _map_ahead[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield each item's result, while threads compute the next ones'."""
    executor, count = ThreadPoolExecutor(CONCURRENT_CASE_COUNT), CONCURRENT_CASE_COUNT
    try:
        futures = [executor.submit(function, item) for item in items[:count]]
        for index in range(count, len(items) + count):
            futures += [executor.submit(function, item) for item in items[index : index + 1]]
            yield futures.pop(0).result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
