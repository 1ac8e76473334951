"""The one path from scans to a result, for the panel, the console, the command line and scoring."""

import dataclasses
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mpunet.anatomy.input_stage import prepare_study
from mpunet.anatomy.registry import get_anatomy_profile
from mpunet.imaging.study import Study, check_same_dicom_study
from mpunet.imaging.volume import Volume
from mpunet.io.sources import Source, load_study
from mpunet.models.config import ModelConfig, Postprocessing
from mpunet.models.registry import ModelName, find_model
from mpunet.models.sequences import get_postprocessing, get_supported_task
from mpunet.networks.client import AnyPredictor, open_predictor
from mpunet.result import Result
from mpunet.transforms.input_validation import AlignedStudy
from mpunet.transforms.postprocessing import (
    PostprocessedLabels,
    postprocess_probabilities,
    resample_probabilities,
)
from mpunet.transforms.preprocessing import NetworkInput, preprocess_volumes
from mpunet.transforms.sequence_support import check_label_support
from mpunet.transforms.uncertainty import check_region_certainty
from mpunet.utils.errors import CheckOutcome, WarningRecord, override_failures, split_outcomes

ProgressCallback = Callable[[str, float], None]


@dataclasses.dataclass(frozen=True, eq=False)
class _PreparedScans:
    """A study that is ready for the network.

    Attributes:
        study: The scans as they were provided.
        aligned: The outcome of the input stage, without its volumes.
        network_input: The normalised channels.
        override_checks: Applies to the checks of the result too.
    """

    study: Study
    aligned: AlignedStudy
    network_input: NetworkInput
    override_checks: bool


class Segmenter:
    """A model kept loaded, for segmenting many studies.

    PyTorch and the weights load in the background, while the first scans are read.

    Args:
        model: "brain", "prostate" or the path of an exported model.
        device: "auto", "cpu" or "cuda".

    Raises:
        InputError: There is no such model, or its config is invalid.
    """

    def __init__(self, model: ModelName, device: str = "auto") -> None:
        self.model = find_model(model)
        executor = ThreadPoolExecutor(1)
        self._predictor_future = executor.submit(open_predictor, self.model, device)
        executor.shutdown(wait=False)

    @property
    def predictor(self) -> AnyPredictor:
        """Blocks until loaded; raises InputError for damaged weights or an unusable device."""
        return self._predictor_future.result()

    def segment(
        self,
        study: str | os.PathLike[str] | None = None,
        /,
        *,
        any_examination: bool = False,
        override_checks: bool | Source | None = False,
        progress: ProgressCallback | None = None,
        **sources: Source | None,
    ) -> Result:
        """Read a study and segment it.

        Args:
            study: A directory to search for the sequences, or a 4D file.
            any_examination: Allow DICOM series of different patients or examinations.
            override_checks: Segment despite failed content checks, and drop no sequence.
            progress: Called with each stage's name and the fraction of the work done.
            **sources: Paths or SimpleITK images by sequence key; they override those in `study`.

        Returns:
            The result, on the reference sequence's grid.

        Raises:
            InputError: The study cannot be read or does not suit the model.
        """
        progress = progress or _ignore_progress
        progress("Reading", 0.0)
        # A stored model may have a sequence of this name, and then the keyword provides it.
        if "override_checks" in self.model.config.task.sequence_keys and not isinstance(
            override_checks, bool
        ):
            sources["override_checks"], override_checks = override_checks, False
        provided = {key: source for key, source in sources.items() if source is not None}
        scans = load_study(study, provided, self.model.config)
        return self.segment_scans(
            scans, any_examination, progress, override_checks=bool(override_checks)
        )

    def segment_scans(
        self,
        study: Study,
        any_examination: bool = False,
        progress: ProgressCallback | None = None,
        *,
        override_checks: bool = False,
    ) -> Result:
        """Segment scans that are in memory.

        Args:
            study: The scans by sequence key.
            any_examination: Allow DICOM series of different patients or examinations.
            progress: Called with each stage's name and the fraction of the work done.
            override_checks: Segment despite failed content checks, and drop no sequence.

        Returns:
            The result, on the reference sequence's grid.

        Raises:
            OverridableInputError: A content check failed.
            InputError: The study does not suit the model.
        """
        progress = progress or _ignore_progress
        progress("Checking", 0.15)
        prepared = self._prepare_scans(study, any_examination, override_checks)
        return self._segment_prepared(prepared, progress)

    def _prepare_scans(
        self, study: Study, any_examination: bool, override_checks: bool
    ) -> _PreparedScans:
        config = self.model.config
        if not any_examination:
            check_same_dicom_study((scan.source, scan.dicom_study_id) for scan in study.values())
        aligned = prepare_study(study, config, override_checks=override_checks)
        network_input = preprocess_volumes(
            aligned.volumes, config.task.sequence_keys, aligned.reference, config.preprocessing
        )
        # The volumes are freed before the network allocates.
        aligned = dataclasses.replace(aligned, volumes={})
        return _PreparedScans(study, aligned, network_input, override_checks)

    def _segment_prepared(
        self, prepared: _PreparedScans, report_progress: ProgressCallback
    ) -> Result:
        config = self.model.config
        aligned, network_input = prepared.aligned, prepared.network_input
        settings, predictor = config.preprocessing, self.predictor

        report_progress("Segmenting", 0.4)
        prediction = predictor.predict(
            network_input.channels,
            lambda fraction: report_progress("Segmenting", 0.4 + fraction / 2),
        )
        box, probabilities = prediction.box, prediction.probabilities
        warnings = [*aligned.warnings, *prediction.warnings]
        del prediction

        report_progress("Finishing", 0.9)
        if settings.normalisation == "foreground":
            probabilities = probabilities * np.any(network_input.channels[:, *box], axis=0)
        task = get_supported_task(aligned.transforms, config)
        probabilities, grid = resample_probabilities(
            probabilities[: task.out_channels],
            network_input.grid.crop_to_box(box),
            prepared.study[aligned.reference].volume.grid,
            task,
        )
        postprocess = functools.partial(postprocess_probabilities, probabilities, grid, task)
        processed, filter_overrides = _postprocess(postprocess, prepared, config)
        labels, uncertainty, certainty, removal_warnings = processed
        failures, label_warnings = split_outcomes(_check_labels(labels, prepared, config))
        overridden = (*override_failures(failures, prepared.override_checks), *filter_overrides)
        warnings += [*overridden, *label_warnings, *removal_warnings]
        volume_ml = labels.nonzero_ml
        warnings += get_anatomy_profile(settings.anatomy).check_volume_range(volume_ml)
        if volume_ml:  # an empty result has no outline to review
            warnings += check_region_certainty(certainty, config.postprocessing.unsure_below)
        return Result(
            model=self.model,
            study=prepared.study,
            reference=aligned.reference,
            segments=task.labels,
            regions=task.regions if len(task.regions) > 1 else (),
            cropped_labels=labels,
            cropped_uncertainty=uncertainty,
            certainty=certainty,
            transforms=aligned.transforms,
            brain_mask=aligned.brain_mask,
            device=predictor.device_name,
            warning_records=tuple(warnings),
            dropped_sequences=aligned.dropped_sequences,
            overridden_checks=(*aligned.overridden_checks, *overridden),
        )


def segment(
    model: ModelName,
    study: str | os.PathLike[str] | None = None,
    /,
    *,
    device: str = "auto",
    any_examination: bool = False,
    override_checks: bool | Source | None = False,
    progress: ProgressCallback | None = None,
    **sources: Source | None,
) -> Result:
    """Segment one study: `segment("brain", t1=..., t1ce=..., t2=..., flair=...)`.

    Args:
        model: "brain", "prostate" or the path of an exported model.
        study: A directory to search for the sequences, or a 4D file.
        device: "auto", "cpu" or "cuda".
        any_examination: Allow DICOM series of different patients or examinations.
        override_checks: Segment despite failed content checks, and drop no sequence.
        progress: Called with each stage's name and the fraction of the work done.
        **sources: Paths or SimpleITK images by sequence key; they override those in `study`.

    Returns:
        The result, on the reference sequence's grid.

    Raises:
        InputError: The model, the device or the study is invalid.
    """
    segmenter = Segmenter(model, device)
    return segmenter.segment(
        study,
        any_examination=any_examination,
        override_checks=override_checks,
        progress=progress,
        **sources,
    )


def _postprocess(
    postprocess: Callable[[Postprocessing], PostprocessedLabels],
    prepared: _PreparedScans,
    config: ModelConfig,
) -> tuple[PostprocessedLabels, list[WarningRecord]]:
    """Apply an incomplete study's stricter filter, or return the record of overriding it."""
    settings = get_postprocessing(prepared.aligned.transforms, config)
    strict = postprocess(settings)
    if settings == config.postprocessing or not strict.warnings:
        return strict, []
    lenient = postprocess(config.postprocessing)
    if len(lenient.warnings) == len(strict.warnings):
        return strict, []
    is_removed = not prepared.override_checks
    message = "The missing sequences make a faint finding uncertain. " + (
        "It was removed: add those sequences, or override the checks to keep it."
        if is_removed
        else "It was kept on request."
    )
    record = WarningRecord("faint_finding", message, {"removed": is_removed})
    if is_removed:
        return strict._replace(warnings=[record, *strict.warnings]), []
    return lenient, [record]


def _check_labels(
    labels: Volume, prepared: _PreparedScans, config: ModelConfig
) -> list[CheckOutcome]:
    aligned, network_input = prepared.aligned, prepared.network_input
    sources = {key: prepared.study[key].source for key in aligned.transforms}
    reference_channel = network_input.channels[config.task.sequence_keys.index(aligned.reference)]
    outcomes = get_anatomy_profile(config.preprocessing.anatomy).check_labels(
        labels,
        Volume(reference_channel, network_input.grid.index_to_lps),
        aligned.field_of_view,
        sources[aligned.reference],
        config.report,
    )
    if config.preprocessing.normalisation == "foreground":
        outcomes += check_label_support(labels, network_input, aligned.brain_mask, sources, config)
    return outcomes


def _ignore_progress(stage: str, fraction: float) -> None:
    pass
