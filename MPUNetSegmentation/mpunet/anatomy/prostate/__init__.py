"""The prostate: input checks and gland measurements."""
