"""Finding the files behind volume nodes, whose headers the engine's checks and exports read."""

from collections.abc import Generator, Mapping
from itertools import batched
from typing import Any

import slicer

from mpunet.worker.protocol import ScanInfo
from MPUNetSegmentationLib.mrml.volume_nodes import (
    format_source_name,
    get_dicom_instance_uids,
    get_dicom_study_id,
)

_QUERIES_PER_STEP = 50


def describe_scans(nodes: Mapping[str, Any]) -> Generator[float, None, dict[str, ScanInfo]]:
    """Describe volume nodes to the worker, as a coroutine that yields between database queries.

    Args:
        nodes: Volume nodes by sequence key.

    Returns:
        Their names, files and DICOM identifiers, by sequence key.
    """
    scans = {}
    for key, node in nodes.items():
        files = yield from _list_database_files(node)
        files = files or _list_storage_files(node)
        scans[key] = ScanInfo(format_source_name(node), tuple(files), get_dicom_study_id(node))
    return scans


def _list_database_files(node: Any) -> Generator[float, None, list[str]]:
    database = getattr(slicer, "dicomDatabase", None)
    files: list[str] = []
    if database and database.isOpen:
        for uids in batched(get_dicom_instance_uids(node), _QUERIES_PER_STEP):
            files += filter(None, map(database.fileForInstance, uids))
            yield 0
    return files


def _list_storage_files(node: Any) -> list[str]:
    storage = node.GetStorageNode()
    if not storage or not storage.GetFileName():
        return []
    # A DICOM series that was loaded without the database lists its other files here.
    others = map(storage.GetFullNameFromNthFileName, range(storage.GetNumberOfFileNames()))
    return list(dict.fromkeys([storage.GetFullNameFromFileName(), *others]))
