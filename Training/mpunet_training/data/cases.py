"""The records that locate a case's files. They are stored in the manifest."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field

from mpunet.analysis.labelled_case import LabelOrigin
from mpunet.models.config import Region
from mpunet.utils.errors import InputError

_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class ScanFile:
    """One sequence of a case.

    Attributes:
        path: An image file, or the first file of a DICOM series.
        channel: Its index in a 4D file.
        dicom_files: All files of a DICOM series.
        dicom_frames: Each slice's frame index, which tells apart the stacks in the same files.
    """

    path: str
    channel: int | None = None
    dicom_files: tuple[str, ...] = ()
    dicom_frames: tuple[int, ...] = ()


@dataclass(frozen=True)
class SourceCase:
    name: str
    scans: dict[str, ScanFile]  # by sequence key
    labels: str  # the path of the ground truth
    _: KW_ONLY
    patient: str = ""  # PatientID or the BIDS subject, if known
    origin: LabelOrigin = "unknown"  # known for a batch's results


@dataclass(frozen=True)
class LabelMapping:
    """The model's label value, or 0 for the background, for what a label file may contain.

    Attributes:
        values: By the file's value.
        names: By normalised segment name.
        alternative_values: By the value of another convention. A file may use it only in place of
            that label's entries in `values`.
        titles: The labels' names, by the model's value.
        regions: The model's nested regions, which segments may stand for.
    """

    values: dict[str, int]
    names: dict[str, int]
    alternative_values: dict[str, int] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True)
class LabelledCase(SourceCase):
    """A case whose label values have been matched to a model's."""

    mapping: LabelMapping


def check_case_names(names: Iterable[str], case_names: Collection[str], parameter: str) -> None:
    """Check the case names that a user has typed: a wrong one would otherwise have no effect.

    Args:
        names: The typed names.
        case_names: The names of all cases.
        parameter: Names the option or key in the message.

    Raises:
        InputError: One of `names` is not among `case_names`.
    """
    for name in names:
        if name not in case_names:
            similar = difflib.get_close_matches(name, case_names, 1)
            hint = f" (the nearest is '{similar[0]}')" if similar else ""
            raise InputError(
                f"{parameter} names '{name}', which is no case{hint}: correct or remove it."
            )


def summarize_names(names: Sequence[str]) -> str:
    """Return the count of `names`, and the first few, for a message."""
    suffix = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    return f"{len(names)} case(s) ({', '.join(names[:_MAX_LISTED_NAMES])}{suffix})"


def map_cases[T, R](
    function: Callable[[T], R],
    cases: Iterable[T],
    map_function: Callable[..., Iterable[R | InputError]] = map,
) -> list[R]:
    """Call a function on all cases, so that the user learns of every invalid one at once.

    Args:
        function: May raise InputError.
        cases: Its arguments.
        map_function: Replaces `map`, such as a thread pool's.

    Returns:
        The results, in order.

    Raises:
        InputError: With one line for each case that raised one.
    """

    def call_function(case: T) -> R | InputError:
        try:
            return function(case)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which references the voxels

    results = list(map_function(call_function, cases))
    if messages := [str(result) for result in results if isinstance(result, InputError)]:
        raise InputError("\n".join(messages))
    return [result for result in results if not isinstance(result, InputError)]


@contextmanager
def add_case_context(case: SourceCase) -> Iterator[None]:
    """Prefix the name of `case` to the message of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Case {case.name}: {error}") from error
