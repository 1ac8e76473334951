"""The brain's profile."""

from typing import TYPE_CHECKING

from mpunet.anatomy.profile import AnatomyProfile
from mpunet.imaging.volume import Volume
from mpunet.models.config import ReportKind
from mpunet.utils.errors import CheckOutcome

if TYPE_CHECKING:
    from mpunet.transforms.field_of_view import FieldOfView
    from mpunet.transforms.input_validation import AlignedStudy, SanitizedStudy


class BrainProfile(AnatomyProfile):
    """A head whose sequences are registered and skull-stripped, with tumours as lesions."""

    anatomy = "brain"
    report = "lesions"
    channel_order = ("flair", "t1", "t1ce", "t2")  # as in the Medical Segmentation Decathlon
    mri_sequence_keys = channel_order
    full_coverage_mm = 130
    expected_volume_ml = (3, 450)
    may_be_empty = True

    def prepare_study(self, study: "SanitizedStudy") -> "AlignedStudy":
        from mpunet.anatomy.brain.preparation import prepare_brain_study

        return prepare_brain_study(study)

    def check_labels(
        self,
        labels: Volume,
        reference: Volume,
        field_of_view: "FieldOfView",
        source: str,
        report: ReportKind,
    ) -> list[CheckOutcome]:
        from mpunet.transforms.field_of_view import check_field_of_view

        if report != self.report:
            return super().check_labels(labels, reference, field_of_view, source, report)
        return check_field_of_view(labels, field_of_view, source, "tumour")
