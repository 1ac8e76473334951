"""What is known about a result besides its voxels. Scenes store it as JSON."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mpunet.io.ownership import compute_model_id
from mpunet.models.config import Label, Region, ReportKind
from mpunet.models.registry import BUNDLED_DIRECTORY, Model
from mpunet.utils.errors import WarningRecord

_QUOTED_TEXT = re.compile("'.*'", re.DOTALL)  # greedy, because a name may contain a quote


@dataclass(frozen=True)
class ResultMetadata:
    """Field names are stored keys: never rename one, and give a new one a default.

    Scene format 1 ends with `warnings`.

    Attributes:
        reference: The key of the sequence on whose grid the labels lie.
        warnings: Their messages.
        model: A bundled model's name, or an exported model's directory.
        model_id: From `compute_model_id`.
        weights: The SHA-256 of each of its weights files.
        sequences: By key, the title of each sequence that was used, in the model's order.
        warning_records: The fields of each `WarningRecord`, with no volume's name in the message.
        dropped_sequences: By key, why a sequence that was provided was not used.
    """

    model_title: str
    report: ReportKind
    reference: str
    segments: tuple[Label, ...]
    regions: tuple[Region, ...]
    device: str
    warnings: tuple[str, ...]
    model: str = ""
    model_id: str = ""
    weights: tuple[str, ...] = ()
    sequences: dict[str, str] = field(default_factory=dict)
    warning_records: tuple[dict[str, Any], ...] = ()
    dropped_sequences: dict[str, str] = field(default_factory=dict)
    certainty: dict[str, float] = field(default_factory=dict)

    def get_warning_records(self) -> list[WarningRecord]:
        """Return the warnings as records that name no volume, since a name may be a patient's."""
        return [WarningRecord(**fields) for fields in self.warning_records] or [
            WarningRecord("stored", _QUOTED_TEXT.sub("'…'", message)) for message in self.warnings
        ]

    def add_warnings(
        self, records: Iterable[WarningRecord], titles: Mapping[str, str]
    ) -> "ResultMetadata":
        """Return a copy that also has those of `records` that are new.

        Args:
            records: Warnings of the engine.
            titles: By the phrase that names a volume in them, the title of its sequence.
        """
        by_message = dict(zip(self.warnings, self.get_warning_records(), strict=True))
        for record in records:
            redacted = record.message
            for source in sorted(titles, key=len, reverse=True):
                redacted = redacted.replace(source, titles[source])
            by_message.setdefault(record.message, dataclasses.replace(record, message=redacted))
        return dataclasses.replace(
            self,
            warnings=tuple(by_message),
            warning_records=tuple(map(dataclasses.asdict, by_message.values())),
        )


def create_metadata(model: Model, segments: tuple[Label, ...]) -> ResultMetadata:
    """Describe labels in a model's convention, of no study yet.

    Args:
        model: The model whose label values and measurements apply.
        segments: Its labels, or its undivided label alone.

    Returns:
        Metadata without sequences, device or warnings.
    """
    config, is_bundled = model.config, model.directory.parent == BUNDLED_DIRECTORY.resolve()
    task = config.task
    return ResultMetadata(
        model_title=config.title,
        report=config.report,
        reference=task.reference,
        segments=segments,
        regions=task.regions if len(task.regions) > 1 and segments == task.labels else (),
        device="",
        warnings=(),
        model=model.directory.name if is_bundled else str(model.directory),
        model_id=compute_model_id(model),
        weights=tuple(file.sha256 for file in config.weights),
    )
