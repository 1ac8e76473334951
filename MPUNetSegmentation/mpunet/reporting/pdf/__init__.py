"""Writing a one-page PDF with pillow alone: Slicer ships no PDF library."""
