import numpy as np
import pytest

from mpunet import InputError
from mpunet.analysis.labelled_case import check_psa, compute_label_digest
from mpunet.imaging.volume import get_bounding_box
from support.studies import map_voxels, permute_axes


def test_digest_is_independent_of_voxel_order_type_and_margin(phantom):
    labels = phantom[1]
    cropped = labels.crop_to_box(get_bounding_box(labels.array != 0))
    stored = map_voxels(permute_axes(cropped, np.random.default_rng(1)), np.float32)
    assert compute_label_digest(stored) == compute_label_digest(labels)


def test_digest_changes_with_one_voxel(phantom):
    edited = map_voxels(phantom[1], np.copy)
    edited.array[*np.argwhere(edited.array == 2)[0]] = 3
    assert compute_label_digest(edited) != compute_label_digest(phantom[1])


@pytest.mark.parametrize("psa", [0, -1, float("nan"), float("inf")])
def test_invalid_psa_is_refused(psa):
    with pytest.raises(InputError, match="psa must be"):
        check_psa(psa)
