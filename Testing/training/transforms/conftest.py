import numpy as np
import pytest

from mpunet.models.config import Preprocessing
from mpunet.networks.devices import CPU
from mpunet_training.config.recipe import AugmentationSettings
from mpunet_training.transforms.context import AugmentationContext


@pytest.fixture
def create_context():
    def create(spacing_mm=(2.0, 2.0, 2.0), normalisation="centre", **settings):
        preprocessing, rng = Preprocessing(spacing_mm, normalisation), np.random.default_rng(0)
        return AugmentationContext(AugmentationSettings(**settings), preprocessing, CPU, rng)

    return create
