"""A stand-in for desktop Slicer: slicer-core's MRML, and PyQt5 restricted to PythonQt's API."""
