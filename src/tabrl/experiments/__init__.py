"""Comparisons of learning methods over many runs, with their statistics."""
