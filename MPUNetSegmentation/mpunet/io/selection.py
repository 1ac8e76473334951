"""Choosing among several scans of one sequence, as a radiologist would, and saying why."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mpunet.imaging.sequence_names import is_non_axial_name, is_secondary_variant_name
from mpunet.imaging.study import MIN_SLICES
from mpunet.imaging.volume import Grid
from mpunet.io.candidates import Candidate, ImageFile, compare_times

_THICK_SLICE_MM = 2.0
# A measure within this fraction of the best is as good as the best.
_TOLERANCE = 0.1
_OTHER_COMPONENTS = {
    *("P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"),
    *("F", "FAT", "OP", "OUT_PHASE", "OPP_PHASE"),  # of a Dixon scan
}
_AXIAL_REASON = "axial or 3D, unlike"

# Takes the candidates that remain, and returns those that it prefers.
_Filter = Callable[[Sequence[Candidate]], list[Candidate]]


@dataclass(frozen=True)
class Choice:
    """The scan for one sequence.

    Attributes:
        candidate: The chosen scan. It has an `error` only if no alternative can replace it.
        reason: Such as "the only match" or "thinner slices than 7: t2_tse_tra".
        alternatives: The other scans of that sequence.
        is_tied: Nothing tells it from an alternative.
        is_doubtful: It is tied; or an alternative may be of another examination or is another
            time point of its series, so that being the better image does not make it the right one.
    """

    candidate: Candidate
    reason: str
    alternatives: tuple[Candidate, ...] = ()
    is_tied: bool = False
    is_doubtful: bool = False


def choose_candidate(
    matches: Sequence[Candidate],
    key: str,
    study: Sequence[Candidate] = (),
    full_coverage_mm: float | None = None,
) -> Choice:
    """Apply each criterion in turn to the scans that the earlier ones left.

    Args:
        matches: At least one scan of the sequence.
        key: The sequence's key.
        study: All of the study's scans, which tell when the contrast agent was given.
        full_coverage_mm: The extent beyond which a larger scan shows no more of the organ.

    Returns:
        The choice.
    """
    if len(matches) == 1:
        return Choice(matches[0], "the only match")
    remaining, reasons, rivals = list(matches), [], []
    for reason, select in _list_criteria(key, study, full_coverage_mm or math.inf):
        preferred = select(remaining) if len(remaining) > 1 else remaining
        kept = set(preferred)
        if kept and (rejected := [c for c in remaining if c not in kept]):
            reasons.append(f"{reason} {', '.join(candidate.label for candidate in rejected)}")
            rivals += [] if reason == _AXIAL_REASON else rejected
            remaining = preferred
    chosen, *tied = remaining
    if tied:
        reasons.append(f"no different from {', '.join(candidate.label for candidate in tied)}")
    is_doubtful = bool(tied) or not all(_is_interchangeable(chosen, rival) for rival in rivals)
    alternatives = tuple(candidate for candidate in matches if candidate is not chosen)
    return Choice(chosen, "; ".join(reasons), alternatives, bool(tied), is_doubtful)


def _list_criteria(
    key: str, study: Sequence[Candidate], full_coverage_mm: float
) -> Iterator[tuple[str, _Filter]]:
    yield "diagnostic, unlike the localiser", _exclude(_is_localizer)
    # These two come first, so that a damaged stack is not replaced by its series' wrong one.
    yield "the magnitude image, unlike", _exclude(_is_other_component)
    is_longest = key not in ("t1", "t1ce")
    echo_reason = f"a {'longer' if is_longest else 'shorter'} echo than"
    yield echo_reason, lambda remaining: _select_echo(remaining, is_longest)
    yield "a complete volume, unlike", _exclude(lambda candidate: candidate.grid is None)
    if key == "t1" and (enhanced := [candidate for candidate in study if candidate.key == "t1ce"]):
        first = min(enhanced, key=functools.cmp_to_key(compare_times))
        yield "before the contrast agent, unlike", _exclude(lambda c: compare_times(c, first) > 0)
    yield _AXIAL_REASON, _exclude(_is_non_axial)
    yield "fuller coverage than", _maximize(lambda g: min(_get_extent_mm(g), full_coverage_mm))
    yield "original, unlike the derived", _exclude(lambda c: "DERIVED" in c.acquisition.image_type)
    yield "static, unlike the dynamic", _exclude(_is_dynamic)
    yield "the standard scan, unlike", _exclude(lambda c: is_secondary_variant_name(c.name, key))
    yield "thinner slices than", _maximize(lambda grid: 1 / grid.spacing_mm.max())
    yield "finer pixels than", _maximize(lambda grid: 1 / np.median(grid.spacing_mm), 0.25)
    yield "more coverage than", _maximize(_get_extent_mm, 0.2)
    yield "later than", _select_latest


def _exclude(is_worse: Callable[[Candidate], bool]) -> _Filter:
    return lambda candidates: [candidate for candidate in candidates if not is_worse(candidate)]


def _maximize(measure: Callable[[Grid], float], tolerance: float = _TOLERANCE) -> _Filter:
    def select(candidates: Sequence[Candidate]) -> list[Candidate]:
        scores = [measure(candidate.grid) if candidate.grid else 0 for candidate in candidates]
        min_score = (1 - tolerance) * max(scores)
        return [c for c, score in zip(candidates, scores, strict=True) if score >= min_score]

    return select


def _select_echo(candidates: Sequence[Candidate], is_longest: bool) -> list[Candidate]:
    """Keep the longest or the shortest echo of each series."""
    scores = {c: _get_echo_order(c) * (1 if is_longest else -1) for c in candidates}
    best_scores = {_get_series_key(c): scores[c] for c in sorted(scores, key=scores.__getitem__)}
    return [c for c in candidates if scores[c] == best_scores[_get_series_key(c)]]


def _get_echo_order(candidate: Candidate) -> float:
    """Return the echo time, or the echo's number if an anonymiser removed the time."""
    image, entity = candidate.image, candidate.entities.get("echo", "")
    if isinstance(image, ImageFile):
        return candidate.acquisition.echo_time_ms or (int(entity) if entity.isdecimal() else 0)
    return image.acquisition.echo_time_ms or image.attributes.echo_number or 0


def _select_latest(candidates: Sequence[Candidate]) -> list[Candidate]:
    latest = max(candidates, key=functools.cmp_to_key(compare_times))
    return [candidate for candidate in candidates if compare_times(candidate, latest) >= 0]


def _get_extent_mm(grid: Grid) -> float:
    return float((grid.spacing_mm * grid.shape).min())


def _is_localizer(candidate: Candidate) -> bool:
    image = candidate.image
    is_fragment = not isinstance(image, ImageFile) and len(image.paths) < MIN_SLICES
    return is_fragment or "LOCALIZER" in candidate.acquisition.image_type


def _is_other_component(candidate: Candidate) -> bool:
    return not _OTHER_COMPONENTS.isdisjoint(candidate.acquisition.image_type)


def _is_dynamic(candidate: Candidate) -> bool:
    return not isinstance(candidate.image, ImageFile) and candidate.image.is_dynamic


def _is_non_axial(candidate: Candidate) -> bool:
    if (grid := candidate.grid) is None:
        return False
    is_thick = bool(grid.spacing_mm.max() > _THICK_SLICE_MM)
    if isinstance(candidate.image, ImageFile) and is_non_axial_name(candidate.name):
        return is_thick or "sub" not in candidate.entities  # a plain file may be resampled
    slice_step = grid.index_to_lps[:3, grid.spacing_mm.argmax()]
    return is_thick and bool(np.abs(slice_step).argmax() != 2)


def _get_series_key(candidate: Candidate) -> Hashable:
    """Return a value that the echoes and components of one acquisition share."""
    image, entities = candidate.image, candidate.entities
    if not isinstance(image, ImageFile):
        return image.attributes.study_uid, image.attributes.series_uid
    if entities.pop("echo", None):
        return tuple(entities.items())
    number = candidate.acquisition.series_number
    return (number, image.timestamp) if number and image.timestamp else candidate


def _is_interchangeable(chosen: Candidate, rival: Candidate) -> bool:
    """Return whether the two are known to show one patient at one visit, in one phase."""
    if _get_series_key(chosen) == _get_series_key(rival):
        return not (_is_dynamic(chosen) and _is_dynamic(rival))
    if isinstance(chosen.image, ImageFile) or isinstance(rival.image, ImageFile):
        visits = [(c.entities.get("sub"), c.entities.get("ses")) for c in (chosen, rival)]
        return visits[0][0] is not None and visits[0] == visits[1]
    first, second = chosen.image.attributes, rival.image.attributes
    return (first.patient_id, first.study_uid) == (second.patient_id, second.study_uid)
