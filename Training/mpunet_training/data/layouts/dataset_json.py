"""The layouts that a dataset.json declares: the Decathlon's and nnU-Net v2's."""

import dataclasses
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from mpunet.imaging.sequence_names import get_sequence_key
from mpunet.io.formats import get_image_stem
from mpunet.models.config import Region
from mpunet.utils.errors import InputError
from mpunet.utils.serialization import read_document
from mpunet_training.data.cases import ScanFile, SourceCase
from mpunet_training.data.layouts.records import Layout

LAYOUT_FILE = "dataset.json"


class _Channels(NamedTuple):
    indices: dict[str, int]  # by sequence key
    titles: dict[str, str]


def read_dataset_json(root: Path, excluded_names: Collection[str]) -> Layout:
    """List the cases that a dataset.json declares.

    Args:
        root: The data set's directory, absolute.
        excluded_names: The cases to leave out.

    Returns:
        The layout.

    Raises:
        InputError: The file has neither format.
    """
    path = root / LAYOUT_FILE
    document = read_document(path)
    parse_layout = _parse_nnunet if "channel_names" in document else _parse_decathlon
    try:
        layout = parse_layout(root, document)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} has neither the Decathlon's nor nnU-Net v2's format "
            f"({type(error).__name__}: {error}): correct it."
        ) from error
    return dataclasses.replace(
        layout,
        cases=[case for case in layout.cases if case.name not in excluded_names],
        omitted_names=tuple(case.name for case in layout.cases if case.name in excluded_names),
    )


def _parse_decathlon(root: Path, document: dict[str, Any]) -> Layout:
    channels = _parse_channels(document["modality"])
    cases = []
    for entry in document["training"]:
        image, labels = (root / entry[key].replace("\\", "/") for key in ("image", "label"))
        if not image.name.startswith("."):
            scans = {key: ScanFile(str(image), index) for key, index in channels.indices.items()}
            cases.append(SourceCase(get_image_stem(image) or image.name, scans, str(labels)))
    values = {name: int(value) for value, name in document["labels"].items() if int(value)}
    if not all(isinstance(name, str) and name.strip() for name in values):
        raise ValueError(f"every label needs a name, got {document['labels']}")
    listed_paths = {Path(case.labels) for case in cases}
    warnings = tuple(
        f"{path} is not listed in {LAYOUT_FILE}, so it is not used."
        for path in sorted(root.glob("labelsTr/[!.]*"))
        if get_image_stem(path) and path not in listed_paths
    )
    return Layout(cases, channels.titles, values, warnings=warnings)


def _parse_nnunet(root: Path, document: dict[str, Any]) -> Layout:
    channels, suffix = _parse_channels(document["channel_names"]), document["file_ending"]
    names = {
        path.name.removesuffix(name_suffix)
        for directory, name_suffix in [("imagesTr", f"_0000{suffix}"), ("labelsTr", suffix)]
        for path in (root / directory).glob(f"[!.]*{name_suffix}")
    }
    cases = [
        SourceCase(
            name,
            {
                key: ScanFile(str(root / "imagesTr" / f"{name}_{index:04}{suffix}"))
                for key, index in channels.indices.items()
            },
            str(root / "labelsTr" / f"{name}{suffix}"),
        )
        for name in sorted(names)
    ]
    return Layout(cases, channels.titles, *_parse_nnunet_labels(document["labels"]))


def _parse_nnunet_labels(table: dict[str, Any]) -> tuple[dict[str, int], tuple[Region, ...]]:
    if "ignore" in table:
        raise ValueError("an 'ignore' label is not supported, as every voxel is trained on")
    declared = [
        Region(name, tuple(map(int, values if isinstance(values, list) else [values])))
        for name, values in table.items()
    ]
    regions = [region for region in declared if region.values != (0,)]
    if all(len(region.values) == 1 for region in regions):
        return {region.name: region.values[0] for region in regions}, ()
    regions.sort(key=lambda region: -len(region.values))
    labels = {
        f"{outer.name} without {inner.name}": min(set(outer.values) - set(inner.values))
        for outer, inner in pairwise(regions)
    }
    return labels | {regions[-1].name: regions[-1].values[0]}, tuple(regions)


def _parse_channels(titles_by_index: dict[str, str]) -> _Channels:
    channels = _Channels({}, {})
    for index, title in sorted((int(index), title) for index, title in titles_by_index.items()):
        key = get_sequence_key(title)
        if key in channels.indices:
            raise ValueError(f"channels {channels.indices[key]} and {index} are both {key}")
        channels.indices[key], channels.titles[key] = index, title
    return channels
