"""Bringing one case's outputs up to date, in two steps that can overlap between cases."""

import dataclasses
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mpunet.analysis.labelled_case import LabelledCase, compute_label_digest
from mpunet.cli.batch.bids import SIDECAR_SUFFIX, format_bids_sidecar
from mpunet.cli.batch.digests import (
    compute_content_digest,
    compute_file_stats_digest,
    compute_json_digest,
    compute_study_digest,
)
from mpunet.cli.batch.directory import CaseFiles, OutputDirectory
from mpunet.cli.batch.options import BatchOptions
from mpunet.cli.batch.planning import PlannedCase
from mpunet.imaging.study import Study
from mpunet.io.case_loading import load_labelled_case
from mpunet.io.cohort import read_case
from mpunet.io.output_formats import MissingSeriesError
from mpunet.io.ownership import compute_model_id
from mpunet.pipeline import Segmenter
from mpunet.reporting.batch_report import CaseRecord
from mpunet.reporting.case_report import Report, build_report, write_report
from mpunet.reporting.export import export_case
from mpunet.reporting.review_page import render_review_image
from mpunet.utils.atomic_file import compute_file_digest
from mpunet.utils.errors import InputError, OverridableInputError, WarningRecord
from mpunet.version import PIPELINE_VERSION, __version__

_REPORT_SUFFIXES = (".report.pdf", ".report.json")
_BIDS_SUFFIXES = (".nii.gz", SIDECAR_SUFFIX)
_STAGED_STEM = "case"


@dataclass(frozen=True)
class CaseJob:
    """A case that has its labels, and whose outputs are still to be written.

    Attributes:
        case: The case.
        record: Its new record, as far as the inputs determine it.
        files: Its outputs when it was read.
        labelled: With the network's labels, or the user's corrected ones.
    """

    case: PlannedCase
    record: CaseRecord
    files: CaseFiles
    labelled: LabelledCase


class CaseRunner:
    """Runs a batch's cases.

    Args:
        segmenter: The model.
        directory: The output directory.
        options: The batch's options.
    """

    def __init__(
        self, segmenter: Segmenter, directory: OutputDirectory, options: BatchOptions
    ) -> None:
        self._segmenter, self._directory, self._options = segmenter, directory, options

    def prepare_case(self, case: PlannedCase) -> CaseJob | CaseRecord:
        """Read and segment a case. It writes nothing, so another case may be finishing.

        Returns:
            The job; or the final record, if the case is up to date or has failed.

        Raises:
            InputError: The model or the device is unusable.
        """
        previous = self._read_record(case)
        try:
            return self._create_job(case, previous)
        except Exception as error:
            self._segmenter.predictor  # noqa: B018 (a broken model stops the batch, not each case)
            return self._create_failed_record(case, previous, error)

    def finish_case(self, case: PlannedCase, job: CaseJob | CaseRecord) -> CaseRecord:
        """Measure the labels, and store the outputs and the record, which it returns.

        Raises:
            InputError: The output directory is unusable.
        """
        if isinstance(job, CaseJob):
            try:
                return self._run_job(job)
            except Exception as error:
                job = self._create_failed_record(case, self._read_record(case), error)
        if job != self._read_record(case):
            with self._directory.lock():
                # Another process may have stored a result since this one read the record.
                stored = self._read_record(case)
                if stored.files != job.files:
                    return stored
                self._directory.write_record(job)
        return job

    def _read_record(self, case: PlannedCase) -> CaseRecord:
        return self._directory.read_record(case.name) or case.create_record()

    def _create_failed_record(
        self, case: PlannedCase, previous: CaseRecord, error: Exception
    ) -> CaseRecord:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return dataclasses.replace(
            previous,
            status=previous.status if previous.has_result else "failed",
            failure=case.text.redact_message(cause),
        )

    def _create_job(self, case: PlannedCase, previous: CaseRecord) -> CaseJob | CaseRecord:
        if case.source.error:
            raise InputError(case.source.error)
        options, record = self._options, self._describe_inputs(case, previous)
        files = self._directory.inspect_files(previous, record.formats)
        correction = None if options.overwrite else files.correction
        if correction:
            self._check_correction(record, previous, correction)
            record = dataclasses.replace(record, correction=files.foreign[correction])
        is_complete = {*previous.files} <= {*files.unedited, *files.foreign}
        if (
            is_complete
            and (record.inputs, record.correction, record.formats)
            == (previous.inputs, previous.correction, previous.formats)
            and not (options.overwrite and files.foreign)
        ):
            return dataclasses.replace(previous, failure="", file_stats=record.file_stats)
        scans, warnings = read_case(case.source, self._segmenter.model.config)
        study = {key: case.text.redact_scan(key, scan) for key, scan in scans.items()}
        warnings = [
            dataclasses.replace(warning, message=case.text.redact_message(warning.message))
            for warning in warnings
        ]
        if correction:
            labelled = self._load_correction(study, previous, correction)
        else:
            result = self._segmenter.segment_scans(
                study, options.any_examination, override_checks=options.override_checks
            )
            labelled = result.to_labelled_case()
            record = dataclasses.replace(
                record,
                label_digest=compute_label_digest(labelled.labels),
                dropped_sequences=tuple(result.dropped_sequences),
                overridden_checks=tuple(check.code for check in result.overridden_checks),
            )
        labelled = dataclasses.replace(labelled, warnings=(*warnings, *labelled.warnings))
        return CaseJob(case, record, files, labelled)

    def _describe_inputs(self, case: PlannedCase, previous: CaseRecord) -> CaseRecord:
        options, model, source = self._options, self._segmenter.model, case.source
        file_stats, scans = compute_file_stats_digest(source), previous.scans
        if file_stats != previous.file_stats:
            scans = {
                k: compute_content_digest(c.candidate.files) for k, c in source.choices.items()
            }
        series = case.get_series()
        inputs = {
            "version": __version__,  # a release can change measurements and formats too
            "pipeline_version": PIPELINE_VERSION,
            "model": model.document,
            "any_examination": options.any_examination,
            "override_checks": options.override_checks,
            "scans": scans,
            "series": series,  # one file can hold several
        }
        formats = {
            *previous.formats,  # so that no earlier output is left stale
            *options.suffixes,
            *(_REPORT_SUFFIXES if options.report else ()),
            *(_BIDS_SUFFIXES if source.bids_entities else ()),
        }
        return dataclasses.replace(
            case.create_record(),
            stem=previous.stem,
            inputs=compute_json_digest(inputs),
            study=compute_study_digest(source),
            scans=scans,
            file_stats=file_stats,
            formats=tuple(sorted(formats)),
            label_digest=previous.label_digest,
            series=series,
            series_choice=case.describe_choices(),
            dropped_sequences=previous.dropped_sequences,
            overridden_checks=previous.overridden_checks,
            model_id=compute_model_id(model),
            model=model.config.title,
            version=__version__,
        )

    def _check_correction(self, record: CaseRecord, previous: CaseRecord, suffix: str) -> None:
        name = self._directory.get_output_path(previous, suffix).name
        if not previous.has_result:
            raise InputError(f"{name} is not this batch's: move it away, or add --overwrite.")
        if any(record.scans.get(key, digest) != digest for key, digest in previous.scans.items()):
            raise InputError(
                f"{name} was edited, and the scans have changed since: restore them, move the "
                "file away, or add --overwrite."
            )

    def _load_correction(self, study: Study, previous: CaseRecord, suffix: str) -> LabelledCase:
        used_scans = {k: scan for k, scan in study.items() if k not in previous.dropped_sequences}
        path = self._directory.get_output_path(previous, suffix)

        def load_case(override_checks: bool) -> LabelledCase:
            return load_labelled_case(
                self._segmenter.model,
                used_scans,
                path,
                origin="edited",
                any_examination=self._options.any_examination,
                override_checks=override_checks,
            )

        try:
            labelled = load_case(self._options.override_checks)
        except OverridableInputError:  # the checks guard the network, not a person's labels
            labelled = load_case(True)
        # Saving a file again changes its bytes, but not its labels.
        is_unchanged = compute_label_digest(labelled.labels) == previous.label_digest
        if is_unchanged and not labelled.extra_segments:
            return dataclasses.replace(labelled, origin="automatic", certainty=previous.certainty)
        return labelled

    def _run_job(self, job: CaseJob) -> CaseRecord:
        record, labelled, config = job.record, job.labelled, self._segmenter.model.config
        image = render_review_image(
            labelled.study, labelled.transforms, labelled.reference, labelled.labels, config
        )
        report = build_report(labelled)
        with tempfile.TemporaryDirectory(prefix="mpunet-") as staging_directory:
            output_paths, warnings = self._stage_outputs(report, record, Path(staging_directory))
            record = _describe_result(record, report, warnings)
            with self._directory.lock():
                return self._commit_result(job, record, output_paths, image)

    def _stage_outputs(
        self, report: Report, record: CaseRecord, directory: Path
    ) -> tuple[dict[str, Path], list[WarningRecord]]:
        """Write every output into `directory`; return the paths by suffix, and the warnings."""
        warnings: list[WarningRecord] = []
        for suffix in record.formats:
            path = directory / f"{_STAGED_STEM}{suffix}"
            try:
                if suffix in _REPORT_SUFFIXES:
                    write_report(report, path)
                elif suffix == SIDECAR_SUFFIX:
                    path.write_text(format_bids_sidecar(report.case, self._options.root), "utf-8")
                else:
                    warnings += export_case(report.case, path).warnings
            except MissingSeriesError as error:
                raise InputError(
                    f"A {suffix} file must refer to a DICOM series, and this case has none: "
                    "choose another --format."
                ) from error
            except InputError as error:
                message = str(error).replace(str(directory / _STAGED_STEM), record.case)
                raise InputError(message) from error
        paths = sorted(directory.glob(f"{_STAGED_STEM}*"))  # a format may have several files
        return {path.name.removeprefix(_STAGED_STEM): path for path in paths}, warnings

    def _commit_result(
        self, job: CaseJob, record: CaseRecord, output_paths: dict[str, Path], image: bytes
    ) -> CaseRecord:
        previous = self._read_record(job.case)
        files = self._directory.inspect_files(previous, output_paths)
        replaced_suffixes = {*files.unedited}
        if self._options.overwrite:
            replaced_suffixes |= {*files.foreign}
        else:
            if files.foreign.get(files.correction or "", "") != record.correction:
                raise InputError("The labels were edited while the case ran: run the batch again.")
            # The user's files stay, under digests that they do not match.
            output_paths = {s: p for s, p in output_paths.items() if s not in files.foreign}
        digests = {suffix: compute_file_digest(path) for suffix, path in output_paths.items()}
        kept_suffixes = files.foreign.keys() - replaced_suffixes
        notes = [
            f"{self._directory.get_output_path(record, suffix).name} was edited, and is kept."
            for suffix in sorted(kept_suffixes - {files.correction})
        ]
        record = dataclasses.replace(
            record,
            files={s: previous.files.get(s, "") for s in sorted(kept_suffixes)} | digests,
            message=" ".join([record.message, *notes]).strip(),
        )
        # An output that the same labels reproduce need not be kept.
        is_reproduced = replaced_suffixes <= files.unedited and all(
            getattr(record, name) == getattr(previous, name)
            for name in ("label_digest", "correction", "scans", "model_id")
        )
        superseded = (
            None if is_reproduced or not replaced_suffixes else (previous, replaced_suffixes)
        )
        self._directory.commit_result(record, output_paths, image, superseded)
        return record


def _describe_result(
    record: CaseRecord, report: Report, export_warnings: list[WarningRecord]
) -> CaseRecord:
    labelled = report.case
    warnings = (*labelled.warnings, *report.findings.warnings, *export_warnings)
    messages = list(dict.fromkeys(warning.message for warning in warnings))
    notes = [] if labelled.labels.array.any() else ["Nothing was found."]
    return dataclasses.replace(
        record,
        status="warning" if messages else "ok",
        message=" ".join([*messages, *notes]),
        volumes_ml=report.volumes_ml,
        edited=labelled.origin != "automatic",
        labels={label.name: label.value for label in labelled.segments},
        certainty=dict(labelled.certainty),
        measurements=report.to_row(),
        series={key: name for key, name in record.series.items() if key in labelled.study},
    )
