"""Code that runs inside desktop Slicer."""
