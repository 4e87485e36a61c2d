"""Models, policies and logs, and one builder for each kind of input."""
