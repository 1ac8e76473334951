import dataclasses

import numpy as np
import pytest

from mpunet.anatomy.brain.atlas import ATLAS_PATH, load_brain_atlas
from mpunet.anatomy.brain.atlas_registration import register_atlas
from mpunet.anatomy.brain.localization import Localizer
from mpunet.imaging.resampling import sample_mask_points
from mpunet.imaging.volume import Volume
from mpunet.io.readers import read_volume
from mpunet.reporting.case_report import build_report
from support.reports import create_case, create_template_case
from support.shapes import create_ellipsoid, paint_labels
from support.studies import map_voxels, permute_axes, sample_rigid_transform

ATLAS = load_brain_atlas()
TEMPLATE = Volume(ATLAS.template, ATLAS.grid.index_to_lps)
BRAIN = Volume(ATLAS.brain > 0.5, ATLAS.grid.index_to_lps)
MIRROR = np.diag([-1.0, 1, 1, 1])


def create_sphere(mni_ras, diameter_mm=12):
    return create_ellipsoid(ATLAS.grid, (diameter_mm,) * 3, np.multiply(mni_ras, (-1, -1, 1)))


@pytest.fixture(scope="module")
def head_transform():
    """From MNI space to a smaller head that is shifted and turned by 30 degrees."""
    rigid = sample_rigid_transform(np.random.default_rng(0), np.zeros(3), 80, 30)
    return rigid @ np.diag([0.85, 0.95, 0.88, 1])


@pytest.fixture(scope="module")
def registration(head_transform):
    """The head has an inverted contrast, as on T2, and a bright scalp."""
    scan = map_voxels(TEMPLATE, lambda array: np.where(BRAIN.array, 300 - array, 900))
    volumes = (
        v.apply_transform(head_transform) for v in (scan, BRAIN, create_sphere((30, 20, 30), 50))
    )
    scan, brain, tumour = volumes
    return register_atlas([scan], brain, tumour)


@pytest.fixture(scope="module")
def locate(registration, head_transform):
    localizer = Localizer(registration)
    return lambda mask: localizer.locate_mask(mask.apply_transform(head_transform))


def test_atlas_file_is_under_2_mb():
    assert ATLAS_PATH.stat().st_size < 2_000_000


def test_registration_recovers_a_known_transform(registration, head_transform):
    points = sample_mask_points(BRAIN)
    moved = points @ head_transform[:3, :3].T + head_transform[:3, 3]
    assert np.linalg.norm(registration.map_to_atlas(moved) - points, axis=1).mean() < 1.5


@pytest.mark.parametrize(
    ("mni_ras", "side", "region"),
    [
        ((-28, 45, 20), "left", "frontal"),
        ((35, -55, 48), "right", "parietal"),
        ((-55, -15, -18), "left", "temporal"),
        ((22, -90, 5), "right", "occipital"),
        ((-39, 4, 0), "left", "insula"),
        ((23, 3, 0), "right", "basal ganglia"),
        ((-12, -19, 7), "left", "thalamus"),
        ((0, -38, 16), "bilateral", "corpus callosum"),
        ((0, -26, -32), "bilateral", "brainstem"),
        ((30, -65, -38), "right", "cerebellum"),
    ],
)
def test_known_mni_position_has_its_side_and_region(locate, mni_ras, side, region):
    location = locate(create_sphere(mni_ras))
    assert location.side == side
    assert location.lobes[region] > 0.7
    assert sum(location.lobes.values()) == pytest.approx(1)


def test_lesion_that_extends_into_the_other_hemisphere_crosses_the_midline(locate):
    location = locate(create_sphere((-13, 25, 15), 52))
    assert (location.side, location.crosses_midline) == ("left", True)


def test_lesion_that_touches_the_midline_does_not_cross_it(locate):
    assert not locate(create_sphere((-20, 25, 15), 46)).crosses_midline


def test_separate_lesions_in_both_hemispheres_do_not_cross_the_midline(locate):
    labels = paint_labels(*((create_sphere((x, 25, 15), 24), 1) for x in (-30, 30)))
    location = locate(map_voxels(labels, lambda array: array != 0))
    assert (location.side, location.crosses_midline) == ("bilateral", False)


def test_lesion_in_the_hand_knob_reaches_the_precentral_gyrus(locate):
    assert locate(create_sphere((-36, -20, 60))).precentral_distance_mm == 0


def test_precentral_distance_is_in_the_patients_millimetres(locate, head_transform):
    sphere = create_sphere((-28, 50, 15))
    gyri, lesion = (
        ATLAS.grid.to_lps(np.argwhere(array)) @ head_transform[:3, :3].T
        for array in (ATLAS.precentral, sphere.array)
    )
    expected_mm = np.linalg.norm(gyri[:, None] - lesion, axis=2).min()
    assert locate(sphere).precentral_distance_mm == pytest.approx(expected_mm, abs=2.5)


def test_location_is_omitted_with_a_warning_if_the_atlas_does_not_fit():
    case = create_template_case(paint_labels((create_sphere((30, 0, 0), 30), 2)))
    shell = BRAIN.array & ~create_sphere((0, -18, 10), 110).array
    case = dataclasses.replace(case, brain_mask=Volume(shell, BRAIN.index_to_lps))
    document = build_report(case).to_dict()
    assert (document["side"], document["lobes"]) == (None, {})
    assert [warning["code"] for warning in document["warnings"]] == ["atlas_mismatch"]


def test_labels_outside_the_brain_get_a_warning_and_no_lobe():
    case = create_template_case(paint_labels((create_sphere((70, 65, 60), 20), 2)))
    document = build_report(case).to_dict()
    assert document["lobes"] == {}
    assert [warning["code"] for warning in document["warnings"]] == ["labels_outside_brain"]


def test_real_location_is_independent_of_voxel_order_and_flips_with_the_head(glioma_files):
    flair = read_volume(glioma_files["flair"])
    labels = map_voxels(
        read_volume(glioma_files["seg"]), lambda a: np.minimum(a, 3).astype(np.uint8)
    )
    rng = np.random.default_rng(0)
    original, mirrored = (
        build_report(create_case("brain", {"flair": convert(flair)}, convert(labels))).to_dict()
        for convert in (lambda v: v, lambda v: permute_axes(v.apply_transform(MIRROR), rng))
    )
    is_left = labels.grid.to_lps(np.argwhere(labels.array))[:, 0].mean() > flair.grid.centre_lps[0]
    assert (original["side"], mirrored["side"]) == ("left", "right")[:: 1 if is_left else -1]
    assert mirrored["lobes"] == pytest.approx(original["lobes"], abs=0.05)
