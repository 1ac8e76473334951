"""Looking up the profile of a model's measurements."""

from mpunet.anatomy.brain.report_profile import GliomaReportProfile
from mpunet.anatomy.prostate.report_profile import ProstateReportProfile
from mpunet.anatomy.report_profile import ReportProfile
from mpunet.models.config import ReportKind

_PROFILES = (ReportProfile(), GliomaReportProfile(), ProstateReportProfile())


def get_report_profile(report: ReportKind) -> ReportProfile:
    """Return the profile that a model's or a stored result's `report` selects."""
    return next(profile for profile in _PROFILES if profile.report == report)
