"""Measurements for the manual. Run them from Testing/, as `python -m benchmarks.NAME --help`."""
