"""The training loop, its checkpoints, and the export of a run as a model."""
