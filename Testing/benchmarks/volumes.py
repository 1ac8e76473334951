"""Reading a case's scans. It is apart from `common`, which does not import the engine."""

from benchmarks.common import find_scan_files
from mpunet.io.readers import read_volume


def read_volumes(case):
    return {key: read_volume(path) for key, path in find_scan_files(case).items()}
