"""Recognizing labels that the user loaded from a file, and making a result of them."""

import dataclasses
import functools
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from mpunet.analysis import label_mapping
from mpunet.analysis.label_origin import ALGORITHM_TYPE_TAG, DIGEST_TAG, get_algorithm_type
from mpunet.imaging.volume import Volume, convert_ras_lps, get_bounding_box
from mpunet.models.config import Label
from mpunet.models.registry import Model, find_model, list_bundled_models
from mpunet.utils.errors import InputError
from mpunet.worker.metadata import ResultMetadata, create_metadata
from MPUNetSegmentationLib.mrml import result_nodes, segment_labels
from MPUNetSegmentationLib.mrml.geometry import get_ijk_to_ras
from MPUNetSegmentationLib.mrml.result_attributes import get_stored_metadata, store_metadata
from MPUNetSegmentationLib.mrml.volume_nodes import compute_parent_to_world_lps

SEGMENTATION_CLASS = "vtkMRMLSegmentationNode"
LABEL_MAP_CLASS = "vtkMRMLLabelMapVolumeNode"


def find_metadata(node: Any) -> ResultMetadata | None:
    """Return the metadata of `node`, else that of the bundled model whose segments it has."""
    if not node.IsA(SEGMENTATION_CLASS):
        return None
    if metadata := get_stored_metadata(node):
        return metadata
    for model in _list_bundled_models():
        try:
            if segments := _match_model(node, model):
                return create_metadata(model, segments)
        except InputError:
            continue  # linking the node reports the cause
    return None


def get_result_metadata(node: Any) -> ResultMetadata:
    """Return `find_metadata(node)`, or raise InputError if there is none."""
    if metadata := find_metadata(node):
        return metadata
    message = _("'{name}' is not a result of MPU-Net: link it to a model and its scans first.")
    raise InputError(message.format(name=node.GetName()))


def read_loaded_labels(node: Any, model: Model) -> tuple[ResultMetadata, Volume]:
    """Read a node that is to be linked, without changing it.

    Args:
        node: Any value that a caller provided.
        model: The model whose labels it should have.

    Returns:
        Its metadata as far as it is known, and its cropped foreground in world coordinates.

    Raises:
        InputError: `node` is no segmentation or label map in the scene, or not of `model`.
    """
    is_node = isinstance(node, slicer.vtkMRMLNode) and node.GetScene()
    if is_node and node.IsA(LABEL_MAP_CLASS) and node.GetImageData():
        labels = _read_label_map(node, model)
        segments = _select_segments(set(np.unique(labels.array).tolist()) - {0}, node, model)
        metadata = create_metadata(model, segments or model.config.task.labels)
        return metadata, labels.apply_transform(compute_parent_to_world_lps(node))
    if not is_node or not node.IsA(SEGMENTATION_CLASS):
        raise InputError(_("node must be a segmentation or a label map in the scene: load one."))
    known, segments = find_metadata(node), _match_model(node, model)
    if known and known.model_title != model.config.title and not segments:
        message = _("'{name}' has the labels of the model {title}: select that model.")
        raise InputError(message.format(name=node.GetName(), title=known.model_title))
    segments = segments or _select_segments(set(_get_file_values(node, model)), node, model)
    metadata = create_metadata(model, segments or model.config.task.labels)
    if (stored := get_stored_metadata(node)) and stored.model_title == model.config.title:
        # A run's warnings stay true of its labels; those of an earlier link are found anew.
        kept = stored if stored.device else create_metadata(model, stored.segments)
        metadata = dataclasses.replace(kept, model=metadata.model, model_id=metadata.model_id)
    return metadata, segment_labels.read_foreground(node)


def convert_to_result(node: Any, model: Model, metadata: ResultMetadata, source: Any) -> Any:
    """Make a result of a node that `read_loaded_labels` accepted.

    Args:
        node: A segmentation, which becomes the result, or a label map, which is left as it is.
        model: As for `read_loaded_labels`.
        metadata: Stored with the result.
        source: The reference volume's node.

    Returns:
        The vtkMRMLSegmentationNode.
    """
    if node.IsA(LABEL_MAP_CLASS):
        labels = _read_label_map(node, model)
        name = f"{node.GetName()} {metadata.model_title}"
        result = result_nodes.add_segmentation_node(name, metadata, labels, node, "unknown")
        result.SetReferenceImageGeometryParameterFromVolumeNode(source)
        return result
    labels_by_value = {label.value: label for label in metadata.segments}
    if not _match_model(node, model):
        tags = {DIGEST_TAG: "unknown", ALGORITHM_TYPE_TAG: get_algorithm_type("unknown")}
        for value, segment in _get_file_values(node, model).items():
            result_nodes.describe_segment(segment, labels_by_value[value], tags)
    store_metadata(node, metadata)
    return node


@functools.cache
def _list_bundled_models() -> list[Model]:
    return list(map(find_model, list_bundled_models()))


def _match_model(node: Any, model: Model) -> tuple[Label, ...]:
    """Return the labels of `model` that the segmentation can have; none if it has none of them."""
    convention = label_mapping.build_label_convention(model.config)
    segments = segment_labels.list_segments(node)
    matches = label_mapping.match_segments(segments, convention, f"'{node.GetName()}'")
    return _select_segments({value for value in matches.values() if value}, node, model)


def _select_segments(values: set[int], node: Any, model: Model) -> tuple[Label, ...]:
    convention = label_mapping.build_label_convention(model.config)
    return label_mapping.select_segments(values, convention, f"'{node.GetName()}'")


def _get_file_values(node: Any, model: Model) -> dict[int, Any]:
    """Return by value the segments that Slicer made of a label map file in the model's values."""
    storage, segmentation = node.GetStorageNode(), node.GetSegmentation()
    if not storage or (storage.GetFileName() or "").lower().endswith(".seg.nrrd"):
        return {}
    segments = list(map(segmentation.GetSegment, segmentation.GetSegmentIDs()))
    declared_values = label_mapping.build_label_convention(model.config).values
    is_label_map = all(
        s.GetLabelValue() in declared_values and s.GetName() == f"Segment_{s.GetLabelValue()}"
        for s in segments
    )
    return {segment.GetLabelValue(): segment for segment in segments} if is_label_map else {}


def _read_label_map(node: Any, model: Model) -> Volume:
    """Return the cropped labels of a label map node, without its parent transforms."""
    volume = Volume(slicer.util.arrayFromVolume(node), convert_ras_lps(get_ijk_to_ras(node)))
    mask = volume.array != 0
    volume = volume.crop_to_box(get_bounding_box(mask) if mask.any() else (slice(0, 1),) * 3)
    remedy = _("load it as a segmentation, link that, and choose what each segment counts as.")
    values = label_mapping.build_label_convention(model.config).values
    array = label_mapping.map_label_values(volume.array, values, f"'{node.GetName()}'", remedy)
    return Volume(array, volume.index_to_lps)
