"""The first updates of a run, as a table that a student can check by hand."""
