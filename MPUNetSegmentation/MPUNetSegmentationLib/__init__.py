"""The parts of the module that use Slicer, VTK or Qt."""
