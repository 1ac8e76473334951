"""The panel, and its control of Slicer's views."""
