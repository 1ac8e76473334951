import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from mpunet import InputError
from mpunet.analysis.labelled_case import ExtraSegment
from mpunet.imaging.study import Scan
from mpunet.imaging.volume import Volume, get_bounding_box
from mpunet.io.label_readers import read_label_file, read_labels
from mpunet.io.output_formats import find_output_format, get_output_format
from mpunet.io.ownership import OutputExistsError
from mpunet.models.config import Label
from mpunet.reporting.export import export_case
from support.exports import (
    compute_enclosed_ml,
    create_case,
    create_nested_labels,
    create_scan_volume,
    create_source_slices,
    is_watertight,
    read_dicom_scan,
    read_stl,
)
from support.studies import map_voxels

LABELS = create_nested_labels()
BRAIN_MASK = map_voxels(LABELS, lambda array: np.ones(array.shape, bool))
EXTRA = ExtraSegment(Label(1, "Biopsy", (255, 0, 51)), map_voxels(LABELS, lambda array: array == 3))


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    scan = read_dicom_scan(create_source_slices(LABELS), tmp_path_factory.mktemp("scan"))
    cropped = LABELS.crop_to_box(get_bounding_box(LABELS.array != 0))
    return create_case(cropped, scan, brain_mask=BRAIN_MASK)


def export_margin(case, directory, margin_mm):
    """Return the margin's mask and the warnings' codes."""
    export = export_case(case, directory / "a.seg.nrrd", margin_mm=margin_mm)
    segment = read_label_file(export.paths[0]).segments[-1]
    assert segment.name == f"Whole tumour + {margin_mm} mm"
    return segment.read_mask(), [warning.code for warning in export.warnings]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.DCM", "seg"),
        ("a.seg.dcm", "seg"),
        ("A.RTSTRUCT.dcm", "rtstruct"),
        ("rtstruct.dcm", "rtstruct"),
        ("a.pdf.dcm", "pdf.dcm"),
        ("a.seg.nrrd", "seg.nrrd"),
    ],
)
def test_longest_suffix_selects_the_format(tmp_path, name, expected):
    assert get_output_format(tmp_path / name) is find_output_format(expected)


@pytest.mark.parametrize("origin", ["automatic", "edited", "unknown"])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha", ".dcm"])
def test_labels_and_origin_survive_round_trip(case, tmp_path, suffix, origin):
    (path,) = export_case(dataclasses.replace(case, origin=origin), tmp_path / f"a{suffix}").paths
    saved = read_labels(path, case.model, case.study)
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    assert (saved.origin, saved.warnings) == (origin, ())


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".dcm"])
def test_users_segment_survives_round_trip_and_margin_is_ignored(case, tmp_path, suffix):
    case = dataclasses.replace(case, extra_segments=(EXTRA,))
    (path,) = export_case(case, tmp_path / f"a{suffix}", margin_mm=1.5).paths
    saved = read_labels(path, case.model, case.study)
    np.testing.assert_array_equal(saved.labels.array, LABELS.array)
    (extra,) = saved.extra_segments
    assert (extra.label.name, extra.label.color) == ("Biopsy", (255, 0, 51))
    assert extra.mask.array.sum() == EXTRA.mask.array.sum()


def test_label_map_reports_the_segments_that_it_lacks(case, tmp_path):
    export = export_case(dataclasses.replace(case, extra_segments=(EXTRA,)), tmp_path / "a.nii")
    assert [warning.values for warning in export.warnings] == [{"segments": ["Biopsy"]}]


def test_stl_files_are_closed_and_have_the_structures_volumes(case, tmp_path):
    expected = {
        "a.stl": (1, 2, 3),
        "a_tumour-core.stl": (1, 3),
        "a_necrotic-and-non-enhancing-core.stl": (1,),
        "a_oedema.stl": (2,),
        "a_enhancing-tumour.stl": (3,),
    }
    paths = export_case(case, tmp_path / "a.stl").paths
    assert [path.name for path in paths] == list(expected)
    for path in paths:
        volume_ml = np.isin(LABELS.array, expected[path.name]).sum() * LABELS.grid.voxel_ml
        assert is_watertight(read_stl(path))
        assert compute_enclosed_ml(read_stl(path)) == pytest.approx(volume_ml, rel=0.005)


def test_stl_is_in_lps(case, tmp_path):
    path = export_case(case, tmp_path / "a.stl").paths[0]
    corners = read_stl(path)
    centroid = np.average(corners.sum(axis=1) / 4, axis=0, weights=np.linalg.det(corners))
    expected = LABELS.grid.to_lps(np.argwhere(LABELS.array).mean(axis=0))
    np.testing.assert_allclose(centroid, expected, atol=0.1)
    assert b"SPACE=LPS" in path.read_bytes()[:80]


def test_erased_structure_leaves_no_stale_surface(case, tmp_path):
    erased = map_voxels(LABELS, lambda array: np.where(array == 2, 0, array))
    erased_case = dataclasses.replace(case, labels=erased, origin="edited")
    assert tmp_path / "b_oedema.stl" not in export_case(erased_case, tmp_path / "b.stl").paths
    export_case(case, tmp_path / "a.stl")
    export_case(erased_case, tmp_path / "a.stl")
    assert not len(read_stl(tmp_path / "a_oedema.stl"))


def test_no_stl_file_is_written_if_one_may_not_be_replaced(case, tmp_path):
    (tmp_path / "a_oedema.stl").write_text("the user's own")
    with pytest.raises(OutputExistsError):
        export_case(case, tmp_path / "a.stl")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's own"]


def test_users_segment_names_give_distinct_portable_file_names(case, tmp_path):
    names = ["oedema", "../a:b", "a?b", "***"]
    extras = tuple(ExtraSegment(Label(1, name, (0, 0, 0)), EXTRA.mask) for name in names)
    paths = export_case(dataclasses.replace(case, extra_segments=extras), tmp_path / "a.stl").paths
    stems = ["a_oedema-2", "a_a-b", "a_a-b-2", "a_segment"]
    assert list(paths[-4:]) == [tmp_path / f"{stem}.stl" for stem in stems]


def test_margin_of_a_sphere_has_the_analytic_volume(tmp_path):
    grid = create_nested_labels((20, 81, 81), (3, 0.75, 0.75)).grid
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    is_inside = np.linalg.norm(points - grid.centre_lps, axis=-1) < 15
    brain_mask = Volume(np.ones(grid.shape, bool), grid.index_to_lps)
    case = create_case(Volume(is_inside * np.uint8(2), grid.index_to_lps), brain_mask=brain_mask)
    mask, warnings = export_margin(case, tmp_path, 10)
    radius_mm = np.cbrt(mask.sum() * grid.voxel_ml * 1000 * 3 / 4 / np.pi)
    assert (radius_mm, warnings) == (pytest.approx(25, abs=0.5), [])


@pytest.mark.parametrize("is_stripped", [False, True])
def test_margin_stays_inside_the_brain_and_contains_the_tumour(tmp_path, is_stripped):
    brain = Volume(np.indices(LABELS.array.shape)[2] < 30, LABELS.index_to_lps)
    free_mask, _ = export_margin(create_case(LABELS, brain_mask=BRAIN_MASK), tmp_path / "free", 3)
    if is_stripped:
        volume = map_voxels(create_scan_volume(LABELS), lambda array: array * brain.array)
        case = create_case(LABELS, Scan("<scan>", volume), brain_mask=BRAIN_MASK)
    else:
        case = create_case(LABELS, brain_mask=brain)
    mask, _ = export_margin(case, tmp_path, 3)
    np.testing.assert_array_equal(mask, free_mask & brain.array | (LABELS.array > 0))
    assert LABELS.array.astype(bool).sum() < mask.sum() < free_mask.sum()


def test_margin_beyond_the_scan_causes_a_warning(case, tmp_path):
    assert export_margin(case, tmp_path, 10)[1] == ["truncated_margin"]


def test_margin_of_nothing_is_empty(case, tmp_path):
    case = dataclasses.replace(case, labels=map_voxels(LABELS, np.zeros_like))
    assert not export_margin(case, tmp_path, 5)[0].any()


@pytest.mark.parametrize(
    ("name", "margin_mm"), [("a.stl", -1), ("a.stl", 51), ("a.stl", np.nan), ("a.nii.gz", 5)]
)
def test_invalid_margin_is_refused(case, tmp_path, name, margin_mm):
    with pytest.raises(InputError, match="margin"):
        export_case(case, tmp_path / name, margin_mm=margin_mm)


def test_slicers_packages_suffice(tmp_path):
    script = """
import pathlib, sys
sys.modules.update(dict.fromkeys(["nibabel", "highdicom", "tqdm", "vtk", "matplotlib"]))
from mpunet.reporting.export import export_case
from support.exports import create_case, create_nested_labels
case = create_case(create_nested_labels(), model_name="prostate")
for name in sys.argv[2:]:
    export_case(case, pathlib.Path(sys.argv[1], name), with_images=True)
"""
    names = ["a.dcm", "a.rtstruct.dcm", "a.pdf.dcm", "a.stl", "a.seg.nrrd"]
    subprocess.run([sys.executable, "-c", script, tmp_path, *names], check=True)
    assert all((tmp_path / name).is_file() for name in names)
