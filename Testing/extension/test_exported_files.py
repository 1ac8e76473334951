"""The engine's files as Slicer loads them, and Slicer's files as the engine reads them."""

import dataclasses

import numpy as np
import pytest
import slicer
import vtk

from mpunet.analysis.labelled_case import ExtraSegment
from mpunet.imaging.volume import Volume
from mpunet.io.label_readers import read_labels
from mpunet.models.config import Label
from mpunet.reporting.export import export_case
from support.exports import create_case, create_nested_labels
from support.scenes import add_volume, export_labels, get_segment_names

LABELS = create_nested_labels()
CASE = create_case(LABELS)


def load_segmentation(case, directory, **options):
    path = export_case(case, directory / "ours.seg.nrrd", **options).paths[0]
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))
    return node, add_volume(LABELS)


def save_and_read(node, directory, is_cropped=False):
    storage = node.GetStorageNode()
    storage.SetFileName(str(directory / "slicer.seg.nrrd"))
    storage.SetCropToMinimumExtent(is_cropped)
    assert storage.WriteData(node)
    return read_labels(directory / "slicer.seg.nrrd", CASE.model, CASE.study)


def set_mask(node, segment_id, mask, reference):
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        mask.astype(np.uint8), node, segment_id, reference
    )


@pytest.mark.parametrize("is_cropped", [False, True])
def test_labels_saved_again_are_still_automatic(tmp_path, is_cropped):
    saved = save_and_read(load_segmentation(CASE, tmp_path)[0], tmp_path, is_cropped)
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    assert saved.origin == "automatic"


@pytest.mark.parametrize("is_cropped", [False, True])
def test_edited_and_overlapping_segments_are_read(tmp_path, is_cropped):
    node, reference = load_segmentation(CASE, tmp_path)
    expected = LABELS.array.copy()
    expected[:4] = 0
    set_mask(node, "MPUNet_2", expected == 2, reference)
    added_id = node.GetSegmentation().AddEmptySegment("", "Läsion")
    set_mask(node, added_id, LABELS.array == 1, reference)
    saved = save_and_read(node, tmp_path, is_cropped)
    expected[:4] = np.where(LABELS.array[:4] == 2, 0, LABELS.array[:4])
    np.testing.assert_array_equal(saved.labels.array, expected)
    assert saved.origin == "edited"
    assert [extra.label.name for extra in saved.extra_segments] == ["Läsion"]


def test_empty_result_is_read(tmp_path):
    case = dataclasses.replace(CASE, labels=Volume(LABELS.array * 0, LABELS.index_to_lps))
    saved = save_and_read(load_segmentation(case, tmp_path)[0], tmp_path, is_cropped=True)
    assert not saved.labels.array.any()
    assert saved.segments == CASE.segments


def test_slicer_loads_the_layers_of_a_margin_and_a_users_segment(tmp_path):
    everything = Volume(np.ones(LABELS.array.shape, bool), LABELS.index_to_lps)
    extra = ExtraSegment(Label(1, "Field", (1, 2, 3)), everything)
    case = dataclasses.replace(CASE, brain_mask=everything, extra_segments=(extra,))
    node, reference = load_segmentation(case, tmp_path, margin_mm=2)
    assert get_segment_names(node)[3:] == ["Whole tumour + 2 mm", "Field"]
    field_id, margin_id = node.GetSegmentation().GetSegmentIDs()[:2:-1]
    assert slicer.util.arrayFromSegmentBinaryLabelmap(node, field_id, reference).all()
    for segment_id in (field_id, margin_id):
        node.RemoveSegment(segment_id)
    np.testing.assert_array_equal(export_labels(node, reference).array, LABELS.array)


def test_slicer_loads_the_surface_onto_the_labels(tmp_path):
    node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
    storage.SetFileName(str(export_case(CASE, tmp_path / "a.stl").paths[0]))
    assert storage.ReadData(node)
    edges, properties = vtk.vtkFeatureEdges(), vtk.vtkMassProperties()
    edges.FeatureEdgesOff()
    for algorithm in (edges, properties):
        algorithm.SetInputData(node.GetPolyData())
        algorithm.Update()
    assert edges.GetOutput().GetNumberOfCells() == 0
    assert properties.GetVolume() / 1000 == pytest.approx(LABELS.nonzero_ml, rel=0.005)
    centre_lps = LABELS.grid.to_lps(np.argwhere(LABELS.array).mean(axis=0))
    np.testing.assert_allclose(node.GetPolyData().GetCenter(), centre_lps * (-1, -1, 1), atol=0.5)
