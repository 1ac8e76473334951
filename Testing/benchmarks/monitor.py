"""Runs a command on Linux, then prints its seconds and its peak kilobytes, with its children's.

A child's ru_maxrss starts at its parent's size, so this small process is the direct parent.
"""

import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

SAMPLE_INTERVAL_SECONDS = 0.02


def sum_resident_kilobytes(pid):
    with suppress(OSError):  # the process has ended
        page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        kilobytes = page_count * resource.getpagesize() // 1024
        return kilobytes + sum(map(sum_resident_kilobytes, children))
    return 0


def record_memory(pid, samples):
    while True:
        samples.append(sum_resident_kilobytes(pid))
        time.sleep(SAMPLE_INTERVAL_SECONDS)


if __name__ == "__main__":
    start_time, samples = time.perf_counter(), []
    process = subprocess.Popen(sys.argv[1:])
    threading.Thread(target=record_memory, args=(process.pid, samples), daemon=True).start()
    status, seconds = process.wait(), time.perf_counter() - start_time
    print(seconds, max([resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, *samples]))
    sys.exit(status)
