"""Errors, files, threads and processes: nothing here knows of images or models."""
