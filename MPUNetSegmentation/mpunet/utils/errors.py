"""The error and the warnings that are addressed to the user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


class InputError(Exception):
    """Invalid input. The message is one sentence naming the input, the cause and the remedy."""


class OverridableInputError(InputError):
    """A refusal by a content check, which `override_checks` lifts."""


@dataclass(frozen=True)
class WarningRecord:
    """A condition that does not stop a run, but that the user should check.

    Attributes:
        code: A stable identifier of the condition, such as "partial_coverage".
        message: The text to show; its wording may change.
        values: The sequence keys and figures behind the message, as JSON types.
    """

    code: str
    message: str
    values: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class CheckFailure:
    """A content check that a study failed. Such a check can err, so the user may override it.

    Attributes:
        code: A stable identifier of the check, such as "sequence_mismatch".
        cause: A clause that names the scan and the fault.
        remedy: A clause that says what to do.
        sequences: The keys of the sequences whose removal would resolve it; empty if none would.
        values: The figures behind the decision, as JSON types.
    """

    code: str
    cause: str
    remedy: str
    sequences: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict)

    def to_error(self) -> OverridableInputError:
        return OverridableInputError(f"{self.cause}: {self.remedy}.")

    def to_override_record(self) -> WarningRecord:
        """Return the warning, of the same code, that records the user's override."""
        values = {**self.values, "sequences": list(self.sequences), "overridden": True}
        return WarningRecord(self.code, f"{self.cause}. This check was overridden.", values)


CheckOutcome = CheckFailure | WarningRecord


def split_outcomes(
    outcomes: Sequence[CheckOutcome],
) -> tuple[tuple[CheckFailure, ...], tuple[WarningRecord, ...]]:
    """Return the failures and the warnings among `outcomes`, each in their order."""
    return (
        tuple(outcome for outcome in outcomes if isinstance(outcome, CheckFailure)),
        tuple(outcome for outcome in outcomes if isinstance(outcome, WarningRecord)),
    )


def override_failures(
    failures: Sequence[CheckFailure], override_checks: bool
) -> tuple[WarningRecord, ...]:
    """Decide failures that dropping a sequence cannot resolve.

    Args:
        failures: The most fundamental first.
        override_checks: Whether the user overrides them.

    Returns:
        The record of each override.

    Raises:
        OverridableInputError: For the first failure, unless `override_checks` is true.
    """
    if failures and not override_checks:
        raise failures[0].to_error()
    return tuple(failure.to_override_record() for failure in failures)
