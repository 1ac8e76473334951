import pytest

from mpunet.anatomy.registry import get_anatomy_profile

BRAIN, PROSTATE = get_anatomy_profile("brain"), get_anatomy_profile("prostate")


@pytest.mark.parametrize("volume_ml", [0, 0.729, 301])
def test_unusual_gland_volume_causes_a_warning(volume_ml):
    (warning,) = PROSTATE.check_volume_range(volume_ml)
    assert (warning.code, warning.values["volume_ml"]) == ("unusual_volume", volume_ml)
    assert "outside the usual" in warning.message


def test_brain_without_tumour_causes_no_warning():
    assert BRAIN.check_volume_range(0) == []
