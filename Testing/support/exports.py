"""Labelled cases for the exporters' tests, and independent readers of what they write."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume
from mpunet.io.dicom.series import find_series
from mpunet.models.registry import find_model
from support.dicom_files import create_slices, write_instances


def create_nested_labels(shape=(14, 45, 51), spacing_mm=(3.0, 0.9, 0.8)):
    """Return concentric shells of the labels 2, 3 and 1, off centre on a tilted grid."""
    matrix = np.eye(4)
    rotation = Rotation.from_euler("xyz", (14, -6, 4), degrees=True).as_matrix()
    matrix[:3] = np.c_[rotation[:, ::-1] * spacing_mm, (-31.3, -17.7, 22.1)]
    axes = np.ogrid[tuple(slice(size) for size in shape)]
    radius = np.sqrt(sum((a / size - 0.47) ** 2 for a, size in zip(axes, shape, strict=True)))
    return Volume(np.array([1, 3, 2, 0], np.uint8)[np.digitize(radius, (0.15, 0.25, 0.37))], matrix)


def create_scan_volume(labels):
    """Return a noisy, nowhere zero image on the grid of `labels`."""
    noise = np.random.default_rng(0).integers(1, 100, labels.array.shape, np.int16)
    return Volume(noise + np.int16(100) * labels.array, labels.index_to_lps)


def create_source_slices(labels, **attributes):
    return create_slices(create_scan_volume(labels), "AX T1 +C", **attributes)


def read_dicom_scan(datasets, directory, index=0):
    """Write `datasets`, and read one of their series back."""
    return find_series(write_instances(datasets, directory))[index].read_scan()


def create_case(labels, scan=None, model_name="brain", **fields):
    """Return an unedited case, whose scan is not from DICOM unless provided."""
    model = find_model(model_name)
    task = model.config.task
    defaults = {
        "model": model,
        "study": {task.reference: scan or Scan("<scan>", create_scan_volume(labels))},
        "reference": task.reference,
        "labels": labels,
        "segments": task.labels,
        "origin": "automatic",
    }
    return LabelledCase(**defaults | fields)


def run_program(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return subprocess.run([name, *arguments], capture_output=True, text=True, errors="replace")


def list_dciodvfy_errors(path, iod_name):
    lines = run_program("dciodvfy", path).stderr.splitlines()
    assert iod_name in lines
    return [line for line in lines if "Error" in line]


def index_source_frames(scan):
    """Return each slice's index by its SOPInstanceUID and frame number, read with pydicom alone."""
    uids = {path: pydicom.dcmread(path, force=True).SOPInstanceUID for path in scan.files}
    return {
        (uids[frame.path], None if frame.frame_index is None else frame.frame_index + 1): index
        for index, frame in enumerate(scan.dicom_frames)
    }


def get_slice_index(reference, indices):
    return indices[reference.ReferencedSOPInstanceUID, reference.get("ReferencedFrameNumber")]


def decode_seg(path, scan):
    """Return each segment's mask by name, placed by the slices that its frames refer to."""
    dataset, indices = pydicom.dcmread(path), index_source_frames(scan)
    masks = np.zeros((len(dataset.SegmentSequence), *scan.volume.array.shape), bool)
    frames = dataset.PerFrameFunctionalGroupsSequence
    for frame, pixels in zip(frames, dataset.pixel_array, strict=True):
        index = get_slice_index(frame.DerivationImageSequence[0].SourceImageSequence[0], indices)
        position = np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float)
        np.testing.assert_allclose(scan.volume.grid.to_index(position), (index, 0, 0), atol=0.1)
        masks[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1, index] = pixels
    return {item.SegmentLabel: masks[item.SegmentNumber - 1] for item in dataset.SegmentSequence}


def count_windings(polygon, shape):
    """Return how often a polygon of (row, column) vertices winds around each pixel centre."""
    crossings = np.zeros((shape[0], shape[1] + 1), int)
    for (y0, x0), (y1, x1) in zip(polygon, np.roll(polygon, -1, axis=0), strict=True):
        for row in range(int(np.ceil(min(y0, y1))), int(np.ceil(max(y0, y1)))):
            column = x0 + (row - y0) / (y1 - y0) * (x1 - x0)
            crossings[row, int(np.ceil(column))] += 1 if y1 < y0 else -1
    return crossings.cumsum(axis=1)[:, :-1]


def decode_rtstruct(path, scan):
    """Return each structure's mask by name, checking that contours lie on their slices."""
    dataset, indices, masks = pydicom.dcmread(path), index_source_frames(scan), {}
    for roi, item in zip(dataset.StructureSetROISequence, dataset.ROIContourSequence, strict=True):
        mask = masks[roi.ROIName] = np.zeros(scan.volume.array.shape, bool)
        for contour in item.get("ContourSequence", []):
            index = get_slice_index(contour.ContourImageSequence[0], indices)
            points = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3))
            points = scan.volume.grid.to_index(points.astype(float))
            np.testing.assert_allclose(points[:, 0], index, atol=0.01)
            mask[index] |= count_windings(points[:, 1:], mask.shape[1:]) != 0
    return masks


def read_stl(path):
    """Return the corners of a binary STL file's triangles, (n, 3, 3)."""
    content = path.read_bytes()
    facets = np.frombuffer(content, [("values", "<f4", (4, 3)), ("attributes", "<u2")], offset=84)
    assert len(facets) == int.from_bytes(content[80:84], "little")
    return facets["values"][:, 1:].astype(float)


def compute_enclosed_ml(corners):
    return np.linalg.det(corners).sum() / 6000


def is_watertight(corners):
    """Return whether, with equal points merged, each edge occurs once in each direction."""
    _, indices = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    starts = indices.reshape(-1, 3)
    ends = np.roll(starts, 1, axis=1)
    forward, backward = (starts * len(indices) + ends).ravel(), ends * len(indices) + starts
    return len(np.unique(forward)) == len(forward) and np.isin(backward, forward).all()
