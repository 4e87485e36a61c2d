"""Models and policies, and one builder for each kind of input."""
