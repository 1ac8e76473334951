"""The prostate's profile."""

import dataclasses
from typing import TYPE_CHECKING

from mpunet.anatomy.profile import AnatomyProfile
from mpunet.imaging.volume import Volume
from mpunet.models.config import ReportKind
from mpunet.utils.errors import CheckOutcome

if TYPE_CHECKING:
    from mpunet.transforms.field_of_view import FieldOfView
    from mpunet.transforms.input_validation import AlignedStudy, SanitizedStudy


class ProstateProfile(AnatomyProfile):
    """A pelvis whose sequences are positioned by their headers, with one gland."""

    anatomy = "prostate"
    report = "gland"
    mri_sequence_keys = ("t2", "adc")
    full_coverage_mm = 60
    expected_volume_ml = (10, 300)

    def prepare_study(self, study: "SanitizedStudy") -> "AlignedStudy":
        from mpunet.anatomy.prostate.validation import check_prostate_study

        aligned = super().prepare_study(study)
        failures = (*check_prostate_study(study), *aligned.failures)
        return dataclasses.replace(aligned, failures=failures)

    def check_labels(
        self,
        labels: Volume,
        reference: Volume,
        field_of_view: "FieldOfView",
        source: str,
        report: ReportKind,
    ) -> list[CheckOutcome]:
        from mpunet.anatomy.prostate.validation import check_gland

        if report != self.report:
            return super().check_labels(labels, reference, field_of_view, source, report)
        return check_gland(labels, reference, field_of_view, source)
