import numpy as np
import pytest

from mpunet.imaging.volume import Volume
from mpunet.reporting.case_report import build_report
from support.reports import create_case
from support.shapes import create_ellipsoid, create_grid, paint_labels
from support.studies import map_voxels, translate_volume


def paint_zones(grid):
    gland, centre = create_ellipsoid(grid, (50, 36, 40)), create_ellipsoid(grid, (30, 22, 28))
    return paint_labels((gland, 1), (centre, 2))


LABELS = paint_zones(create_grid((3.0, 1.0, 1.0)))
_COARSE_LABELS = paint_zones(create_grid((3.0, 2.0, 2.0), tilt_degrees=10))
ADC = Volume(np.array([700.0, 1700, 1200])[_COARSE_LABELS.array], _COARSE_LABELS.index_to_lps)


def build_document(adc, **fields):
    volumes = {"t2": LABELS} | ({"adc": adc} if adc else {})
    return build_report(create_case("prostate", volumes, LABELS, **fields)).to_dict()


@pytest.mark.parametrize("scale", [1, 1e-3, 1e-6, 1e-12])
def test_median_adc_is_converted_from_any_usual_unit(scale):
    document = build_document(map_voxels(ADC, lambda array: array * scale))
    expected = {"Peripheral zone": 1700, "Transition zone": 1200}
    assert document["median_adc"] == pytest.approx(expected, rel=0.02)


def test_median_adc_follows_the_sequences_transform():
    transform = np.eye(4)
    transform[0, 3] = -15
    document = build_document(translate_volume(ADC, (15, 0, 0)), transforms={"adc": transform})
    assert document["median_adc"] == build_document(ADC)["median_adc"]


@pytest.mark.parametrize(
    ("adc", "code"),
    [
        (map_voxels(ADC, lambda array: array / 12), "adc_unit"),
        (translate_volume(ADC, (0, 0, 40)), "adc_coverage"),
    ],
)
def test_unusable_adc_gives_a_warning_and_no_median(adc, code):
    document = build_document(adc)
    assert set(document["median_adc"].values()) == {None}
    assert [warning["code"] for warning in document["warnings"]] == [code]


def test_study_without_adc_or_psa_has_null_figures():
    document = build_document(None)
    assert (document["psa_density"], document["median_adc"]["Peripheral zone"]) == (None, None)


def test_gland_figures_match_the_analytic_shape():
    document = build_document(None, psa=7.54)
    lengths = [document[f"{name}_mm"] for name in ("transverse", "anteroposterior", "longitudinal")]
    assert lengths == pytest.approx((50, 36, 40), abs=1.5)
    assert (document["gland_volume_ml"], document["psa_density"]) == pytest.approx(
        (37.7, 0.2), rel=0.02
    )
