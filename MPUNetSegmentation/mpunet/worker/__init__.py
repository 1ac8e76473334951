"""The process that segments for Slicer, and the protocol between the two."""
