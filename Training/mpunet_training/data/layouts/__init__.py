"""Listing the cases of a data set, in any of its layouts."""

from mpunet_training.data.layouts.detection import read_layout

__all__ = ["read_layout"]
