import pytest

from mpunet import InputError


def test_pelvis_is_rejected(brain_segmenter, prostate_files):
    with pytest.raises(InputError, match=r"no (whole )?brain"):
        brain_segmenter.segment(t2=prostate_files["t2"], t1=prostate_files["adc"])
