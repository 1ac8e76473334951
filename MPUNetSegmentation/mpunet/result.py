"""The result of a segmentation."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from mpunet.analysis.labelled_case import LabelledCase
from mpunet.imaging.itk import to_itk_image
from mpunet.imaging.resampling import resample_labels
from mpunet.imaging.study import Scan, Study
from mpunet.imaging.volume import Transform, Volume
from mpunet.models.config import Label, Region
from mpunet.models.registry import Model
from mpunet.utils.errors import WarningRecord

if TYPE_CHECKING:
    from mpunet.reporting.case_report import Report
    from mpunet.reporting.export import Export


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The labels of one study, with what is needed to review them.

    Attributes:
        model: The model that made it.
        study: The scans as they were provided, by sequence key, including those dropped.
        reference: The key of the sequence on whose grid the result lies.
        segments: The labels that can occur.
        regions: The nested unions of those labels, outermost first.
        cropped_labels: The labels, cropped to a box around the foreground.
        cropped_uncertainty: The voxel uncertainty, in the same box.
        certainty: By region, from 0 to 1. It ranks results, and is no Dice score.
        transforms: For each sequence that was used, the rigid 4x4 matrix from its own LPS space
            to the reference's; the identity unless it was registered.
        brain_mask: A boolean volume on a coarse grid in the reference's space; None unless the
            model's anatomy extracts a brain.
        device: The device and the precision that were used.
        warning_records: What the user should check, in the order in which it arose.
        dropped_sequences: By key, why a provided sequence was left out.
        overridden_checks: The failed checks that the user overrode; they are among the warnings.
    """

    model: Model
    study: Study
    reference: str
    segments: tuple[Label, ...]
    regions: tuple[Region, ...]
    cropped_labels: Volume
    cropped_uncertainty: Volume
    certainty: dict[str, float]
    transforms: Mapping[str, Transform]
    brain_mask: Volume | None
    device: str
    warning_records: tuple[WarningRecord, ...]
    dropped_sequences: Mapping[str, str]
    overridden_checks: tuple[WarningRecord, ...]

    @property
    def warnings(self) -> tuple[str, ...]:
        """The messages of `warning_records`."""
        return tuple(record.message for record in self.warning_records)

    @property
    def reference_scan(self) -> Scan:
        return self.study[self.reference]

    @cached_property
    def labels(self) -> Volume:
        """The labels on the reference's whole grid."""
        return self._pad_to_reference(self.cropped_labels)

    @property
    def array(self) -> NDArray[np.uint8]:
        """Label values as (slice, row, column), in the reference's own voxel order."""
        return self.labels.array

    @property
    def image(self) -> sitk.Image:
        return to_itk_image(self.labels)

    @property
    def uncertainty(self) -> sitk.Image:
        """From 0 (certain) to 100 (at the decision boundary): twice the error probability in %."""
        return to_itk_image(self._pad_to_reference(self.cropped_uncertainty))

    @cached_property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each segment, then of each region."""
        array, voxel_ml = self.cropped_labels.array, self.cropped_labels.grid.voxel_ml
        ml_by_value = np.bincount(array[array != 0], minlength=256) * voxel_ml
        regions = [*(Region(label.name, (label.value,)) for label in self.segments), *self.regions]
        return {region.name: float(ml_by_value[list(region.values)].sum()) for region in regions}

    def to_labelled_case(self, psa: float | None = None) -> LabelledCase:
        """Return the record that reports and exports take; `psa` is in ng/mL."""
        return LabelledCase(
            model=self.model,
            study={k: scan for k, scan in self.study.items() if k not in self.dropped_sequences},
            dropped_scans={key: self.study[key] for key in self.dropped_sequences},
            reference=self.reference,
            labels=self.cropped_labels,
            segments=self.segments,
            origin="automatic",
            transforms=self.transforms,
            brain_mask=self.brain_mask,
            warnings=self.warning_records,
            certainty=self.certainty,
            psa=psa,
        )

    def report(self, *, psa: float | None = None, patient: str | bool | None = None) -> "Report":
        """Measure the result; `psa` is in ng/mL, and `patient` is as for `mpunet.report`."""
        from mpunet.reporting.case_report import build_report

        return build_report(self.to_labelled_case(psa), patient=patient)

    def save(
        self,
        path: str | os.PathLike[str],
        overwrite: bool = False,
        *,
        margin_mm: float = 0.0,
        with_images: bool = False,
    ) -> "Export":
        """Write the labels atomically.

        Args:
            path: Its suffix selects the format: .nii.gz, .nii, .seg.nrrd, .nrrd, .mha, .stl, .dcm,
                .rtstruct.dcm or .pdf.dcm.
            overwrite: Also replace a file that is not our unedited output for this study and
                model; never a scan.
            margin_mm: Add a structure of all labels with this margin.
            with_images: For a DICOM format, write a reference that is not DICOM as a new series.

        Returns:
            The files that were written, and warnings about them.

        Raises:
            InputError: `path` has another suffix, or may not or cannot be written; `margin_mm` is
                invalid; or a DICOM format has no series to refer to.
        """
        from mpunet.reporting.export import export_case  # a run in Slicer saves nothing

        return export_case(
            self.to_labelled_case(),
            Path(path).expanduser(),
            margin_mm=margin_mm,
            with_images=with_images,
            overwrite=overwrite,
        )

    def _pad_to_reference(self, cropped: Volume) -> Volume:
        grid = self.reference_scan.volume.grid
        return Volume(resample_labels(cropped, grid), grid.index_to_lps)
