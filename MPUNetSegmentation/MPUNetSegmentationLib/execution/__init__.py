"""Running a segmentation in the worker process, without blocking the event loop."""
