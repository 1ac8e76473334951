"""Volumes, their geometry, resampling and registration, independent of any model."""
