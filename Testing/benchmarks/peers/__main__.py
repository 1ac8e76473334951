"""SlicerMPUNet, an earlier release and the peers in turn, on the same cases and cores.

The peers need `monai` and `nnunetv2`. `--release` names a checkout of the earlier release.
"""

import os
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

from benchmarks.common import list_test_cases, parse_options, time_process
from mpunet_training.evaluation.summary import format_markdown_table

# By the name that `--only` takes: the task, the title and the arguments of `benchmarks.peers`.
PEERS = {
    "auto3dseg": ("brain", "SlicerMONAIAuto3DSeg, reconstructed", "auto3dseg", "default"),
    "auto3dseg-tuned": ("brain", "The same, in our precision and layout", "auto3dseg", "tuned"),
    "nnunet-brain": ("brain", "nnU-Net", "nnunet", "default"),
    "nnunet-prostate": ("prostate", "nnU-Net", "nnunet", "default"),
}
CASE_COUNT = 6


def time_release(checkout, task, cases, case, directory):
    """Return the seconds of a process, a further case of a batch and a warm call; and peak GB."""
    directory = Path(tempfile.mkdtemp(dir=directory))
    with mock.patch.dict(os.environ, PYTHONPATH=str(checkout / "MPUNetSegmentation")):
        run = time_process("mpunet", "segment", task, case, "-o", directory / "labels.nii.gz")
        batch_seconds = []
        for batch in (cases[:1], cases):
            root = Path(tempfile.mkdtemp(dir=directory))
            for path in batch:
                (root / path.name).symlink_to(path.resolve())
            arguments = "batch", task, root, "-o", f"{root}-output"
            batch_seconds.append(time_process("mpunet", *arguments).seconds)
        warm_seconds = float(time_process("benchmarks.warm_call", task, *cases).stdout.split()[0])
    further_seconds = (batch_seconds[1] - batch_seconds[0]) / (len(cases) - 1)
    return run.seconds, further_seconds, warm_seconds, run.peak_gb


def compare_programs(task, options, directory):
    """Yield a table row for each program, with the medians of the repeats."""
    cases, rows = list_test_cases(options, task)[:CASE_COUNT], defaultdict(list)
    checkouts = {"SlicerMPUNet": Path(__file__).parents[3]}
    if options.release:
        checkouts["The earlier release"] = Path(options.release)
    peers = [PEERS[name][1:] for name in options.only if PEERS[name][0] == task]
    if any(module == "nnunet" for _, module, _ in peers):
        time_process("benchmarks.peers.nnunet", cases[0].parent, directory, "plan")
    for case in cases[: int(options.repeats)]:
        for title, checkout in checkouts.items():
            rows[title].append(time_release(checkout, task, cases, case, directory))
        for title, module, variant in peers:  # they start a process for every case
            run = time_process(f"benchmarks.peers.{module}", case, directory, variant)
            rows[title].append((*[run.seconds] * 3, run.peak_gb))
    own = list(map(statistics.median, zip(*rows["SlicerMPUNet"], strict=True)))
    for title, repeats in rows.items():
        *seconds, peak_gb = map(statistics.median, zip(*repeats, strict=True))
        cells = [
            f"{value:.2f} ({value / base:.1f})" for value, base in zip(seconds, own, strict=False)
        ]
        yield [task, title, *cells, f"{peak_gb:.2f}"]


if __name__ == "__main__":
    options = parse_options(__doc__, PEERS, release="", repeats="3")
    table = [["Task", "Program", "Process (ratio)", "Next case", "Warm call", "Peak GB"]]
    for task in ("brain", "prostate"):
        with tempfile.TemporaryDirectory() as directory:
            table += compare_programs(task, options, Path(directory))
    print(format_markdown_table(table))
