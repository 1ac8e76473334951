"""Looking up the profile of a model's anatomy."""

from mpunet.anatomy.brain.profile import BrainProfile
from mpunet.anatomy.profile import AnatomyProfile
from mpunet.anatomy.prostate.profile import ProstateProfile
from mpunet.models.config import Anatomy

_PROFILES = (AnatomyProfile(), BrainProfile(), ProstateProfile())


def get_anatomy_profile(anatomy: Anatomy | None) -> AnatomyProfile:
    """Return the profile for a model's `preprocessing.anatomy`; for None, the generic one."""
    return next(profile for profile in _PROFILES if profile.anatomy == anatomy)
