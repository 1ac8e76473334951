import pytest

from mpunet_training.config.recipe import DataSettings
from mpunet_training.data.splits import assign_folds

NAMES = [f"c{index}" for index in range(32)]
SAME_PATIENT = [["c1", "c2"], ["c2", "c9"]]


@pytest.fixture(params=range(5))
def settings(request):
    return DataSettings(test_share=0.1, split_seed=request.param)


def test_folds_do_not_depend_on_the_case_order(settings):
    folds = assign_folds(NAMES, SAME_PATIENT, settings)
    assert folds == assign_folds(NAMES[::-1], SAME_PATIENT, settings)


def test_cases_of_one_patient_have_one_fold(settings):
    folds = assign_folds(NAMES, SAME_PATIENT, settings)
    assert folds["c1"] == folds["c2"] == folds["c9"]


def test_every_fold_has_cases(settings):
    assert set(assign_folds(NAMES, SAME_PATIENT, settings).values()) == {None, 0, 1, 2, 3, 4}


def test_test_share_is_a_fraction_of_the_patients(settings):
    assert 3 <= list(assign_folds(NAMES, SAME_PATIENT, settings).values()).count(None) <= 5


def test_folds_are_those_of_release_0_3_1():
    folds = assign_folds(NAMES[:12], SAME_PATIENT, DataSettings(test_share=0.1, split_seed=3))
    assert [folds[name] for name in NAMES[:12]] == [1, 3, 3, 4, 1, 0, 0, 3, None, 3, 2, 2]
