"""A batch's record of each case, and the table and the review page that list them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpunet.models.config import ModelConfig
from mpunet.reporting.case_report import list_report_columns
from mpunet.reporting.csv import Cell, write_csv
from mpunet.reporting.review_page import REVIEW_IMAGE_SUFFIX, ReviewCase, write_review_page

RECORD_FORMAT_VERSION = 2
REVIEW_DIRECTORY = "review"
LEGACY_IMAGE_SUFFIX = ".png"


@dataclass(frozen=True)
class CaseRecord:
    """The stored outcome of one case. Field names are stored keys: never rename one.

    Nothing in it identifies a DICOM patient.

    Attributes:
        case: The case's name.
        status: "ok" or "warning" if it has a result; else "failed" or "not run".
        message: The result's warnings.
        volumes_ml: By segment and region; empty unless it has a result.
        inputs: The digest of the engine's versions, the model, the options and the scans.
        output: In format 1, the digest of the label file.
        format_version: Format 1, of releases up to 0.4.0, ends before this field.
        failure: Why the latest run failed. An earlier result stays in the other fields.
        patient: The pseudonymous patient key.
        days: The days since the patient's first study, if the dates are known.
        study: A digest of StudyInstanceUID; empty unless DICOM.
        scans: By sequence key, the digest of the files' content; empty if unknown.
        file_stats: A digest of those files' sizes and times, to avoid reading them again.
        stem: The outputs' path, relative to the output directory and without a suffix.
        formats: The suffixes of the formats that were requested.
        files: The SHA-256 of each file that was written, by what follows `stem` in its path.
        label_digest: `compute_label_digest` of the model's output; empty if unknown.
        correction: The SHA-256 of the user's label file, if the result comes from one.
        edited: Whether the labels differ from the model's output.
        labels: The segments' values by name.
        certainty: By region; empty for edited labels.
        measurements: The report's, by column.
        series: By sequence key, the scan that was used.
        series_choice: Why those were chosen over others.
        dropped_sequences: The keys of the sequences that the input checks left out.
        overridden_checks: The codes of the checks that the user overrode.
        model_id: From `compute_model_id`; empty if unknown.
        model: The model's title.
        version: The release that made the result.
    """

    case: str
    status: str
    message: str = ""
    volumes_ml: dict[str, float] = field(default_factory=dict)
    inputs: str = ""
    output: str = ""
    format_version: int = RECORD_FORMAT_VERSION
    failure: str = ""
    patient: str = ""
    days: int | None = None
    study: str = ""
    scans: dict[str, str] = field(default_factory=dict)
    file_stats: str = ""
    stem: str = ""
    formats: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    label_digest: str = ""
    correction: str = ""
    edited: bool = False
    labels: dict[str, int] = field(default_factory=dict)
    certainty: dict[str, float] = field(default_factory=dict)
    measurements: dict[str, Any] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    series_choice: str = ""
    dropped_sequences: tuple[str, ...] = ()
    overridden_checks: tuple[str, ...] = ()
    model_id: str = ""
    model: str = ""
    version: str = ""

    @property
    def has_result(self) -> bool:
        return bool(self.volumes_ml)

    @property
    def latest_status(self) -> str:
        return "failed" if self.failure else self.status

    @property
    def latest_message(self) -> str:
        if self.failure and self.has_result:
            return f"{self.failure} The figures are those of an earlier run."
        return self.failure or self.message


def list_volume_names(config: ModelConfig) -> list[str]:
    """Return the names of a model's segments and regions."""
    task = config.task
    return list(dict.fromkeys([*(x.name for x in task.labels), *(x.name for x in task.regions)]))


def write_volume_table(path: Path, config: ModelConfig, records: Sequence[CaseRecord]) -> None:
    """Write a row for each record.

    Args:
        path: The CSV file.
        config: The model's config, which determines the columns.
        records: Those of another model add their own columns.

    Raises:
        InputError: The file cannot be written.
    """
    columns = [
        *("case", "status", *(f"{name} (mL)" for name in list_volume_names(config)), "message"),
        *("patient", "days since first study", "edited", *list_report_columns(config)),
        *(f"{region.name} certainty" for region in config.task.targets),
        *(f"{key} series" for key in config.task.sequence_keys),
        *("series choice", "dropped sequences", "overridden checks", "model", "version"),
    ]
    rows = [_build_row(record) for record in records]
    columns = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    # What could not be measured is left blank: 0 would be a measurement.
    write_csv(path, columns, [[row.get(column) for column in columns] for row in rows])


def write_batch_review_page(path: Path, config: ModelConfig, records: Sequence[CaseRecord]) -> None:
    """Write the review page, whose images lie in REVIEW_DIRECTORY beside `path`."""
    cases = [
        ReviewCase(
            record.case,
            record.latest_status,
            record.latest_message,
            record.volumes_ml,
            record.certainty,
            record.edited,
            record.series,
            _find_review_image(path.parent / REVIEW_DIRECTORY, record.case),
        )
        for record in records
    ]
    write_review_page(path, config, cases)


def _build_row(record: CaseRecord) -> dict[str, Cell]:
    return {
        **record.measurements,
        "case": record.case,
        "status": record.latest_status,
        **{f"{name} (mL)": volume_ml for name, volume_ml in record.volumes_ml.items()},
        "message": record.latest_message,
        "patient": record.patient,
        "days since first study": record.days,
        "edited": ("yes" if record.edited else "no") if record.has_result else None,
        **{f"{name} certainty": certainty for name, certainty in record.certainty.items()},
        **{f"{key} series": series for key, series in record.series.items()},
        "series choice": record.series_choice,
        "dropped sequences": ", ".join(record.dropped_sequences),
        "overridden checks": ", ".join(record.overridden_checks),
        "model": record.model,
        "version": record.version,
    }


def _find_review_image(review_directory: Path, name: str) -> Path | None:
    paths = (review_directory / f"{name}{s}" for s in (REVIEW_IMAGE_SUFFIX, LEGACY_IMAGE_SUFFIX))
    return next((path for path in paths if path.is_file()), None)
