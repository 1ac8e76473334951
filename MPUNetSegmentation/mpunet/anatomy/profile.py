"""The interface of an anatomy, with the behaviour for a model that names none.

Slicer's process imports the profiles. Each therefore imports its input stage, and
with it SimpleITK, only when that runs.
"""

from typing import TYPE_CHECKING, ClassVar

from mpunet.imaging.volume import Volume
from mpunet.models.config import Anatomy, ReportKind
from mpunet.utils.errors import CheckFailure, CheckOutcome, WarningRecord

if TYPE_CHECKING:
    from mpunet.transforms.field_of_view import FieldOfView
    from mpunet.transforms.input_validation import AlignedStudy, SanitizedStudy


class AnatomyProfile:
    """An anatomy's input stage, and the checks of its results.

    Attributes:
        anatomy: The `preprocessing.anatomy` in model.json that selects its input stage.
        report: The `report` in model.json of a model that segments its usual target.
        channel_order: The sequence keys of a 4D file, if a convention fixes their order.
        mri_sequence_keys: The sequence keys that cannot be another modality than MRI.
        full_coverage_mm: The extent along every axis at which a scan covers the organ, if known.
        expected_volume_ml: The usual range of the foreground's volume.
        may_be_empty: An empty result is plausible, although it is outside that range.
    """

    anatomy: ClassVar[Anatomy | None] = None
    report: ClassVar[ReportKind] = "volumes"
    channel_order: ClassVar[tuple[str, ...]] = ()
    mri_sequence_keys: ClassVar[tuple[str, ...]] = ()
    full_coverage_mm: ClassVar[float | None] = None
    expected_volume_ml: ClassVar[tuple[float, float] | None] = None
    may_be_empty: ClassVar[bool] = False

    def prepare_study(self, study: "SanitizedStudy") -> "AlignedStudy":
        """Run the anatomy's own checks, and bring the sequences into the reference's space.

        Args:
            study: From `sanitize_study`.

        Returns:
            The aligned study, with this stage's failures and warnings.
        """
        from mpunet.transforms.input_validation import align_by_headers

        return align_by_headers(study)

    def check_labels(
        self,
        labels: Volume,
        reference: Volume,
        field_of_view: "FieldOfView",
        source: str,
        report: ReportKind,
    ) -> list[CheckOutcome]:
        """Check a result against the scan that it lies on.

        Args:
            labels: On the reference's grid, or on a cropped part of it.
            reference: The reference in canonical orientation, on an orthogonal grid.
            field_of_view: The reference's.
            source: Names the reference in messages.
            report: The model's, which tells whether the labels are the organ or its lesions.

        Returns:
            The outcomes. Here they are only warnings: a vessel or a bone may well leave the scan.
        """
        from mpunet.transforms.field_of_view import check_field_of_view

        return [
            WarningRecord("structure_at_edge", f"{o.cause}: its volume is a lower bound.", o.values)
            if isinstance(o, CheckFailure)
            else o
            for o in check_field_of_view(labels, field_of_view, source, "finding")
        ]

    def check_volume_range(self, volume_ml: float) -> list[WarningRecord]:
        """Flag a result of implausible size.

        Args:
            volume_ml: The volume of all labels together.

        Returns:
            An "unusual_volume" warning if it is outside `expected_volume_ml`.
        """
        if self.expected_volume_ml is None or (self.may_be_empty and volume_ml == 0):
            return []
        min_ml, max_ml = self.expected_volume_ml
        if min_ml <= volume_ml <= max_ml:
            return []
        message = (
            f"The finding has {volume_ml:.1f} mL, outside the usual {min_ml} to {max_ml} mL: "
            "check the result, and that the model suits this scan."
        )
        values = {"volume_ml": volume_ml, "min_ml": min_ml, "max_ml": max_ml}
        return [WarningRecord("unusual_volume", message, values)]
