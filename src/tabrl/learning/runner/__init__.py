"""Running a method on a source: the driver, its batches and threads, and resuming."""
