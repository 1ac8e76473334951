"""The report of one case, for the panel, the console, Python and the command line alike."""

import datetime
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpunet.analysis.findings import Findings, Headline
from mpunet.analysis.labelled_case import LabelledCase
from mpunet.analysis.measurements import Measurement, crop_to_foreground
from mpunet.anatomy.report_registry import get_report_profile
from mpunet.imaging.study import Scan
from mpunet.models.config import ModelConfig
from mpunet.reporting.anonymous_warnings import anonymise_warnings
from mpunet.reporting.csv import Cell, write_csv
from mpunet.reporting.patient import get_patient_description, list_patient_names
from mpunet.reporting.redaction import redact_series_description
from mpunet.utils.atomic_file import write_atomically
from mpunet.utils.errors import InputError, WarningRecord
from mpunet.version import __version__

FORMAT_VERSION = 1
REPORT_SUFFIXES = (".pdf", ".json", ".csv")
RESEARCH_NOTICE = "For research only"

_DECIMALS = 4
_WEIGHTS_DIGITS = 12
_EDITED_BY_ORIGIN = {"automatic": False, "edited": True, "unknown": None}


@dataclass(frozen=True, eq=False)
class Report:
    """A case's measurements, ready to be written.

    Attributes:
        case: What was measured.
        measurements: The rows of the measurement table.
        findings: The part that depends on the anatomy.
        patient: The text that names the patient; None unless it was asked for.
    """

    case: LabelledCase
    measurements: tuple[Measurement, ...]
    findings: Findings
    patient: str | None = None

    @property
    def headlines(self) -> tuple[Headline, ...]:
        """The most important figures, each as a title and a text."""
        return self.findings.headlines

    @property
    def warnings(self) -> tuple[WarningRecord, ...]:
        """The case's warnings and the measurements'. Unlike the files, they may quote paths."""
        return (*self.case.warnings, *self.findings.warnings)

    @property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each segment, then of each region."""
        rows = (row for row in self.measurements if row.kind in ("segment", "region"))
        return {row.name: row.volume_ml for row in rows}

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON file, which docs/report.md describes."""
        case, config = self.case, self.case.model.config
        titles = {sequence.key: sequence.title for sequence in config.task.sequences}
        patient_names = list_patient_names(case.reference_scan)
        document = {
            "format_version": FORMAT_VERSION,
            "notice": RESEARCH_NOTICE,
            "software": {"name": "SlicerMPUNet", "version": __version__},
            "created": datetime.date.today().isoformat(),
            "patient": self.patient,
            "model": {
                "title": config.title,
                "version": "+".join(file.sha256[:_WEIGHTS_DIGITS] for file in config.weights),
                "intended_use": config.intended_use,
            },
            "label_origin": case.origin,
            "edited": _EDITED_BY_ORIGIN[case.origin],
            "series": {
                key: {"title": title, **_describe_scan(case.study[key], patient_names)}
                for key, title in titles.items()
                if key in case.study
            },
            "reference": case.reference,
            "volumes_ml": self.volumes_ml,
            "extra_segments": [
                {"name": extra.label.name, "volume_ml": extra.mask.nonzero_ml}
                for extra in case.extra_segments
            ],
            **self.findings.values,
            "certainty": dict(case.certainty) if case.origin == "automatic" else {},
            "warnings": [
                {"code": warning.code, "message": warning.message}
                for warning in anonymise_warnings(case, self.warnings)
            ],
        }
        return {key: _round_numbers(value) for key, value in document.items()}

    def to_json(self) -> str:
        """Return the text of the JSON file."""
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def to_pdf(self) -> bytes:
        """Render the page, and return the content of the PDF file."""
        from mpunet.reporting.report_page import render_report_page

        return render_report_page(self.case, self.findings, self.to_dict())

    def to_row(self) -> dict[str, Cell]:
        """Return the measurements besides the volumes, by the titles of `list_report_columns`."""
        return dict(self.findings.row)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the report atomically.

        Args:
            path: Its suffix selects the format: .pdf, .json or .csv.
            overwrite: Replace a file that is not this study's unchanged output.

        Raises:
            InputError: `path` has another suffix, cannot be written or may not be replaced.
        """
        from mpunet.io.ownership import write_output

        output_path = Path(path).expanduser()
        check_report_suffix(output_path)
        with write_output(output_path, self.case, overwrite=overwrite) as temporary_path:
            write_report(self, temporary_path)


def build_report(case: LabelledCase, *, patient: str | bool | None = None) -> Report:
    """Measure a case.

    Args:
        case: The study and its labels.
        patient: A text that names the patient, or True to take one from the DICOM header. By
            default the report has no name, identifier, study date or path.

    Returns:
        The report.

    Raises:
        InputError: `patient` is True, and the reference scan has no DICOM header.
    """
    if patient is True:
        patient = get_patient_description(case)
    profile = get_report_profile(case.model.config.report)
    labels = crop_to_foreground(case.labels)
    measurements = tuple(profile.measure_labels(labels, case.segments, case.regions, case.psa))
    return Report(case, measurements, profile.analyse_case(case, measurements), patient or None)


def list_report_columns(config: ModelConfig) -> list[str]:
    """Return the keys of `Report.to_row` for every case of a model."""
    return get_report_profile(config.report).list_report_columns(config)


def check_report_suffix(path: Path) -> None:
    """Raise InputError unless the suffix of `path` is one of REPORT_SUFFIXES."""
    if path.suffix.lower() not in REPORT_SUFFIXES:
        raise InputError(
            f"{path} cannot be written: name a file with the suffix {', '.join(REPORT_SUFFIXES)}."
        )


def write_report(report: Report, path: Path) -> None:
    """Write a report atomically, without the ownership check of `Report.save`.

    Args:
        report: From `build_report`.
        path: Its suffix selects the format.

    Raises:
        InputError: `path` has none of REPORT_SUFFIXES, or cannot be written.
    """
    check_report_suffix(path)
    if path.suffix.lower() == ".csv":
        document = report.to_dict()
        cells = {
            **({"Patient": report.patient} if report.patient else {}),
            **{f"{name} (mL)": volume_ml for name, volume_ml in report.volumes_ml.items()},
            **report.to_row(),
            "Labels": document["label_origin"],
            "Model": "{title} {version}".format_map(document["model"]),
            "Software": "{name} {version}".format_map(document["software"]),
            "Warnings": " ".join(warning["message"] for warning in document["warnings"]),
            "Notice": RESEARCH_NOTICE,
        }
        write_csv(path, list(cells), [list(cells.values())])
        return
    content = report.to_pdf() if path.suffix.lower() == ".pdf" else report.to_json().encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _describe_scan(scan: Scan, patient_names: list[str]) -> dict[str, Any]:
    """Describe a series without its source, which may be a path that names the patient."""
    acquisition, grid = scan.acquisition, scan.volume.grid
    description = acquisition.description if acquisition else ""
    return {
        "series_number": acquisition.series_number if acquisition else None,
        "description": redact_series_description(description, patient_names),
        "size": grid.shape[::-1],
        "spacing_mm": grid.spacing_mm[::-1].tolist(),
    }


def _round_numbers(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _round_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_numbers(item) for item in value]
    return round(float(value), _DECIMALS) if isinstance(value, float) else value
