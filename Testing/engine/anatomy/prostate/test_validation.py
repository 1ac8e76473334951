import numpy as np
import pytest
from scipy import ndimage

from mpunet.imaging.resampling import resample_volume
from mpunet.imaging.volume import Volume, convert_ras_lps
from mpunet.io.readers import read_volume
from mpunet.utils.errors import OverridableInputError
from support.studies import create_study, map_voxels, translate_volume


@pytest.fixture(scope="module")
def t2(prostate_files):
    return read_volume(prostate_files["t2"]).to_canonical()


@pytest.fixture(scope="module")
def segment_t2(prostate_segmenter):
    def segment(volume, **options):
        return prostate_segmenter.segment_scans(create_study({"t2": volume}), **options)

    return segment


def crop_slices(volume, start, stop):
    _, row_count, column_count = volume.array.shape
    return volume.crop_to_box(np.s_[start:stop, 0:row_count, 0:column_count])


def test_head_is_rejected(prostate_segmenter, phantom_files):
    with pytest.raises(OverridableInputError, match="shows a brain"):
        prostate_segmenter.segment(t2=phantom_files["t2"])


def test_swapped_t2_and_adc_are_rejected(prostate_segmenter, prostate_files):
    with pytest.raises(OverridableInputError, match="ADC"):
        prostate_segmenter.segment(t2=prostate_files["adc"], adc=prostate_files["t2"])


@pytest.mark.parametrize(("start", "stop", "side"), [(0, 9, "superior"), (9, 19, "inferior")])
def test_truncated_series_is_refused_with_its_side(segment_t2, t2, start, stop, side):
    with pytest.raises(OverridableInputError, match=f"gland is cut off at the {side} edge"):
        segment_t2(crop_slices(t2, start, stop))


def test_override_of_a_result_check_is_recorded(segment_t2, t2):
    result = segment_t2(crop_slices(t2, 0, 9), override_checks=True)
    assert result.overridden_checks[0].code == "structure_cut_off"
    assert "cut off" in result.warnings[0]
    assert result.array.any()


@pytest.mark.parametrize(
    ("reorder", "fault"),
    [
        (lambda array: array[:, ::-1], "anterior and posterior"),
        (lambda array: array[::-1], "superior and inferior"),
        (lambda array: array.transpose(0, 2, 1), "rows and columns"),
    ],
)
def test_voxels_that_contradict_the_header_are_refused(segment_t2, t2, reorder, fault):
    with pytest.raises(OverridableInputError, match=f"contradicts its header's .*{fault}"):
        segment_t2(map_voxels(t2, reorder))


def test_lost_spacing_is_refused(segment_t2):
    array = np.random.default_rng(0).uniform(1, 999, (19, 96, 96))
    with pytest.raises(OverridableInputError, match="lost the voxel spacing"):
        segment_t2(Volume(array, convert_ras_lps(np.eye(4))))


def test_adc_on_the_t2_grid_is_refused_as_t2(segment_t2, t2, prostate_files):
    adc = resample_volume(read_volume(prostate_files["adc"]), t2.grid)
    with pytest.raises(OverridableInputError, match="looks like an ADC map"):
        segment_t2(Volume(adc, t2.index_to_lps))


def test_scan_beside_the_gland_is_refused(segment_t2, t2):
    slice_count, row_count, column_count = t2.array.shape
    with pytest.raises(OverridableInputError, match="shows no prostate"):
        segment_t2(t2.crop_to_box(np.s_[0:slice_count, 0:row_count, 0 : column_count // 3]))


def test_texture_without_a_gland_is_refused(segment_t2):
    array = ndimage.gaussian_filter(np.random.default_rng(0).uniform(1, 999, (20, 96, 96)), 1)
    with pytest.raises(OverridableInputError, match="shows no prostate"):
        segment_t2(Volume(array, np.diag([1.0, 1, 3.6, 1])[:, [2, 1, 0, 3]]))


def test_ct_is_refused_for_its_modality(segment_t2):
    _, y, x = np.ogrid[:40, -64:64, -64:64]
    hounsfield = np.select([np.hypot(y - 20, x) < 8, np.hypot(1.4 * y, x) < 55], [700, 30], -1000)
    array = hounsfield + np.random.default_rng(0).normal(0, 15, (40, 128, 128))
    with pytest.raises(OverridableInputError, match="is a CT scan, not an MRI scan"):
        segment_t2(Volume(array, np.diag([3.0, 3, 3, 1])[:, [2, 1, 0, 3]]))


def test_adc_of_another_region_is_dropped(prostate_segmenter, prostate_files, t2):
    adc = translate_volume(read_volume(prostate_files["adc"]), (0, 0, 300))
    result = prostate_segmenter.segment_scans(create_study({"t2": t2, "adc": adc}))
    assert result.dropped_sequences == {"adc": "<adc> covers 0% of <t2>"}
