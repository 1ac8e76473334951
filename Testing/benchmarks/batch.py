"""Time a batch's own work, with a model of a few weights, at two cohort sizes.

python -m benchmarks.batch [CASE_COUNT ...]
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

from support.batches import Batch, write_case


def measure_batch(case_count: int, directory: Path) -> dict[str, float]:
    """Return the CPU time per case, in milliseconds, of a dry run, a first run and a repeat."""
    batch, milliseconds = Batch(directory), {}
    for index in range(case_count):
        write_case(batch.root / f"case{index}", index)
    for name, options in {"dry run": ["--dry-run"], "first run": [], "repeat": []}.items():
        start_time = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            if status := batch.run(*options):
                raise RuntimeError(f"the {name} exited with status {status}")
        milliseconds[name] = (time.process_time() - start_time) * 1000 / case_count
    return milliseconds


def main() -> None:
    case_counts = list(map(int, sys.argv[1:])) or [50, 500]
    for index, case_count in enumerate([1, *case_counts]):
        with tempfile.TemporaryDirectory() as directory:
            times = measure_batch(case_count, Path(directory))
        if index:  # the first batch pays for the imports
            figures = ", ".join(f"{name} {value:.1f}" for name, value in times.items())
            print(f"{case_count} cases, CPU ms per case: {figures}")


if __name__ == "__main__":
    main()
