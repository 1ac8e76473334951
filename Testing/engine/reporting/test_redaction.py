import pytest

from mpunet.reporting.redaction import is_neutral_case_name, mask_words, redact_series_description


@pytest.mark.parametrize("text", ["t2_tse_tra", "AX T1 +C", "sT1W_3D_TFE", "dADC 1000"])
def test_description_of_mr_terms_is_unchanged(text):
    assert redact_series_description(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("T2 Muestermann", "T2 *"),
        ("T2_Иванов_tra", "T2_*_tra"),
        ("FLAIR 19560312", "FLAIR *"),
        ("FLAIR 12.03.1956", "FLAIR *"),
        ("T1 Bravo", "T1 *"),
    ],
)
def test_description_loses_other_words_and_identifiers(text, expected):
    assert redact_series_description(text, ["BRAVO", "Ana"]) == expected


@pytest.mark.parametrize("name", ["case01", "Patient_007", "p1_visit2", "0042", "sub-01"])
def test_numbered_case_name_is_neutral(name):
    assert is_neutral_case_name(name, ["Müstermann", "Jörg"])


@pytest.mark.parametrize(
    "name", ["Muestermann_Joerg", "JM_01", "Case_1", "p_19560312", "1956-03-12", "王", "X17"]
)
def test_case_name_that_may_identify_is_not_neutral(name):
    assert not is_neutral_case_name(name, ["Case", "Justin"])


def test_case_name_that_repeats_a_coded_patient_name_is_not_neutral():
    assert not is_neutral_case_name("case_0042", ["0042"])


def test_message_loses_the_words_of_identifying_texts():
    message = mask_words("ROE/1234567/t2 has 100000 voxels", ["roe_1234567", "t2"])
    assert message == "*/*/t2 has 100000 voxels"
