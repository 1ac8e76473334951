from typing import get_args

import pytest

from mpunet.anatomy.registry import get_anatomy_profile
from mpunet.models.config import Anatomy


@pytest.mark.parametrize("anatomy", [None, *get_args(Anatomy)])
def test_every_anatomy_has_a_profile(anatomy):
    assert get_anatomy_profile(anatomy).anatomy == anatomy
