import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mpunet.io.readers import read_volume
from mpunet.utils.errors import OverridableInputError
from support.studies import align_volumes, translate_volume


@pytest.fixture(scope="module")
def expected_centre(brain_volumes):
    return align_volumes(brain_volumes, "brain").volumes["flair"].grid.centre_lps


@pytest.mark.parametrize("shift_mm", [3, 15])
def test_known_translation_is_undone(brain_volumes, expected_centre, shift_mm):
    flair = translate_volume(brain_volumes["flair"], (shift_mm, 0, 0))
    aligned = align_volumes(brain_volumes | {"flair": flair}, "brain")
    assert np.linalg.norm(aligned.volumes["flair"].grid.centre_lps - expected_centre) < 0.7


def test_rotation_within_a_shared_mask_is_undone(unpack_case):
    paths = unpack_case("brain/train/Brats18_CBICA_AQQ_1")  # as published, T2 is rotated by 12°
    aligned = align_volumes({key: read_volume(paths[key]) for key in ("t1ce", "t2")}, "brain")
    t2, t1ce = aligned.volumes["t2"], aligned.volumes["t1ce"]
    for transform in (t2.index_to_lps @ np.linalg.inv(t1ce.index_to_lps), aligned.transforms["t2"]):
        degrees = np.degrees(Rotation.from_matrix(transform[:3, :3]).magnitude())
        assert degrees == pytest.approx(12, abs=2)
    assert aligned.warnings == ()


def test_stripped_scan_of_another_patient_is_refused(unpack_case):
    first, second = (unpack_case(f"brain/train/Brats18_{n}_1") for n in ("CBICA_ASY", "TCIA01_499"))
    volumes = {"t1ce": read_volume(first["t1ce"]), "t1": read_volume(second["t1"])}
    with pytest.raises(OverridableInputError, match="another patient"):
        align_volumes(volumes, "brain")
