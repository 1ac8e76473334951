"""The `mpunet` command's subcommands. Each takes the parsed options and returns the exit status."""

import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from mpunet.imaging.study import Scan
from mpunet.io.nifti import write_nifti
from mpunet.io.ownership import check_output_file, write_output
from mpunet.io.sources import load_study
from mpunet.pipeline import ProgressCallback, Segmenter
from mpunet.reporting.export import check_export_path
from mpunet.result import Result
from mpunet.utils.atomic_file import write_atomically

# tqdm's own lock starts a resource tracker process, which reports a leak after `os._exit`.
tqdm.set_lock(threading.RLock())


def run_segment(options: Namespace) -> int:
    """Segment one study, write its labels and print its volumes."""
    check_export_path(
        options.output, options.sources.values(), options.margin_mm, options.overwrite
    )
    segmenter = Segmenter(options.model, options.device)
    with _show_progress_bar() as progress:
        progress("Reading", 0.0)
        study = load_study(options.study, options.sources, segmenter.model.config)
        result = segmenter.segment_scans(
            study, options.any_examination, progress, override_checks=options.override_checks
        )
    export = result.save(
        options.output,
        options.overwrite,
        margin_mm=options.margin_mm,
        with_images=options.with_images,
    )
    if options.study:
        for key, scan in study.items():
            print(f"{key}: {scan.source}{f' ({scan.choice_reason})' if scan.choice_reason else ''}")
    _print_result(result, options.output)
    for warning in export.warnings:
        print(f"Warning: {warning.message}", file=sys.stderr)
    for path in export.paths[1:]:
        print(f"Also written: {path}")
    return 0


def run_batch(options: Namespace) -> int:
    """Segment every study of a cohort. The status is 1 if any failed."""
    from mpunet.cli.batch.command import segment_cohort

    return segment_cohort(options)


def run_demo(options: Namespace) -> int:
    """Segment the phantom, and write its scans, its labels and an overlay."""
    from mpunet.imaging.phantom import generate_head_phantom
    from mpunet.reporting.overlay import render_overlay_png

    label_path, overlay_path = options.output / "labels.nii.gz", options.output / "overlay.png"
    for path in (label_path, overlay_path):
        check_output_file(path, [], overwrite=options.overwrite)
    segmenter = Segmenter("brain", options.device)
    print("This head is synthetic: it is generated, not a patient's, and says nothing of accuracy.")
    volumes, _ = generate_head_phantom()
    for key, volume in volumes.items():
        with write_atomically(options.output / f"synthetic_{key}.nii.gz") as temporary_path:
            write_nifti(volume, temporary_path)
    with _show_progress_bar() as progress:
        study = {key: Scan(f"The synthetic {key}", volume) for key, volume in volumes.items()}
        result = segmenter.segment_scans(study, progress=progress)
    result.save(label_path, overwrite=options.overwrite)
    png = render_overlay_png(volumes[result.reference], [result.cropped_labels], result.segments)
    case = result.to_labelled_case()
    with write_output(overlay_path, case, overwrite=options.overwrite) as temporary_path:
        temporary_path.write_bytes(png)
    _print_result(result, label_path)
    print(f"Overlay: {overlay_path}")
    return 0


@contextmanager
def _show_progress_bar() -> Iterator[ProgressCallback]:
    bar_format = "{desc:12}{percentage:3.0f}%|{bar:30}|"
    with tqdm(total=1.0, bar_format=bar_format, leave=False, disable=None) as bar:

        def update_bar(stage: str, progress: float) -> None:
            bar.n = progress
            bar.set_description_str(stage)

        yield update_bar


def _print_result(result: Result, label_path: Path) -> None:
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if result.dropped_sequences:  # the warnings give the reasons
        print(f"Dropped: {', '.join(result.dropped_sequences)}")
    if not result.cropped_labels.array.any():
        print("Nothing was found.")
    name_width = max(map(len, result.volumes_ml))
    for name, volume_ml in result.volumes_ml.items():
        print(f"{name:{name_width}} {volume_ml:8.2f} mL")
    print(f"Labels: {label_path} (segmented on {result.device})")
