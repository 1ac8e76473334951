"""Measurements of label maps, independent of any anatomy."""
