"""What a DICOM header or a JSON sidecar implies about a brain scan's sequence."""

from collections import defaultdict

from mpunet.imaging.study import Acquisition

_MIN_T2_ECHO_TIME_MS = 60
_MAX_SHORT_ECHO_TIME_MS = 40
_MIN_LONG_REPETITION_TIME_MS = 1800
_FLAIR_INVERSION_TIME_MS = (1400, 3200)

# Natural logarithms of likelihood ratios. They are bounded, because headers can be wrong.
_STRONG_EVIDENCE = 6.0
_WEAK_EVIDENCE = 2.0


def compute_log_likelihoods(key: str, acquisition: Acquisition | None) -> dict[str, float]:
    """Weigh the echo, inversion and repetition times and the contrast agent.

    Args:
        key: The sequence that the scan was provided as.
        acquisition: The scan's.

    Returns:
        By sequence key, a term to add to the classifier's log-probability; missing means 0.
    """
    terms: dict[str, float] = defaultdict(float)
    if acquisition is None:
        return terms
    echo_ms, inversion_ms = acquisition.echo_time_ms, acquisition.inversion_time_ms
    if echo_ms and echo_ms >= _MIN_T2_ECHO_TIME_MS:
        terms["t1"] = terms["t1ce"] = -_STRONG_EVIDENCE
        low_ms, high_ms = _FLAIR_INVERSION_TIME_MS
        if inversion_ms and low_ms <= inversion_ms <= high_ms:
            terms["flair"] = _STRONG_EVIDENCE
    elif echo_ms and echo_ms <= _MAX_SHORT_ECHO_TIME_MS:
        terms["flair"] = -_STRONG_EVIDENCE
        if (
            (acquisition.repetition_time_ms or 0) >= _MIN_LONG_REPETITION_TIME_MS
            and acquisition.scanning_sequence == ("SE",)
            and not inversion_ms
        ):
            terms["t2"] = _STRONG_EVIDENCE  # proton density
    if acquisition.has_contrast_agent is False:
        terms["t1ce"] -= _STRONG_EVIDENCE
    # Some sites name the agent in every series, so it is no evidence against a T1.
    elif acquisition.has_contrast_agent and key == "t1ce":
        terms["t1"] -= _WEAK_EVIDENCE
    return terms
