"""The brain: extraction, coregistration, sequence checks and lesion measurements."""
