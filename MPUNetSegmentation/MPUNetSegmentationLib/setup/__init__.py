"""What the module installs into Slicer and registers with it."""
