import pytest

from mpunet.anatomy.brain.acquisition_evidence import compute_log_likelihoods
from mpunet.anatomy.brain.sequence_classifier import SEQUENCE_TITLES, check_sequence_types
from mpunet.imaging.study import Acquisition
from mpunet.utils.errors import OverridableInputError
from support.studies import align_volumes


def check_predictions(**predictions):
    """Check scans whose (class, log-odds against every other class) are given by provided key."""
    scores = {
        key: dict.fromkeys(SEQUENCE_TITLES, -log_odds) | {name: 0.0}
        for key, (name, log_odds) in predictions.items()
    }
    return [(f.code, f.sequences) for f in check_sequence_types(scores, SEQUENCE_TITLES)]


def test_training_refuses_a_t1_as_t1ce_instead_of_dropping_it(brain_volumes):
    volumes = {"t1ce": brain_volumes["t1"]} | {key: brain_volumes[key] for key in ("t2", "flair")}
    with pytest.raises(OverridableInputError, match="given as T1ce but looks like T1"):
        align_volumes(volumes, "brain")


def test_improbable_mismatch_passes():
    assert check_predictions(t2=("flair", 1.0)) == []


def test_clear_mismatch_blames_that_sequence():
    assert check_predictions(t2=("t2", 9.0), flair=("t2", 15.0)) == [
        ("sequence_mismatch", ("flair",))
    ]


def test_swap_blames_no_single_sequence():
    assert check_predictions(t2=("flair", 9.0), flair=("t2", 9.0)) == [("sequences_swapped", ())]


def test_faint_enhancement_passes_beside_a_clearly_unenhanced_t1():
    assert check_predictions(t1=("t1", 12.0), t1ce=("t1", 3.0)) == []


def test_t1ce_must_be_clearly_enhanced_if_it_resembles_the_t1():
    assert check_predictions(t1ce=("t1ce", 1.0)) == []
    assert check_predictions(t1=("t1ce", 0.5), t1ce=("t1ce", 1.0)) == [
        ("sequence_mismatch", ("t1ce",))
    ]


@pytest.mark.parametrize(
    ("acquisition", "favoured", "disfavoured"),
    [
        (Acquisition(echo_time_ms=120, inversion_time_ms=2500), "flair", "t2"),
        (Acquisition(echo_time_ms=100), "t2", "t1"),
        (
            Acquisition(echo_time_ms=12, repetition_time_ms=3000, scanning_sequence=("SE",)),
            "t2",
            "flair",
        ),
        (Acquisition(has_contrast_agent=False), "t1", "t1ce"),
        (Acquisition(has_contrast_agent=True), "t1ce", "t1"),
    ],
)
def test_header_favours_the_matching_sequence(acquisition, favoured, disfavoured):
    terms = compute_log_likelihoods("t1ce", acquisition)
    assert terms.get(favoured, 0) > terms.get(disfavoured, 0)


def test_contrast_agent_in_the_header_is_no_evidence_against_a_t1():
    assert not any(compute_log_likelihoods("t1", Acquisition(has_contrast_agent=True)).values())
