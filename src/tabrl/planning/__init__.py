"""Exact solving and evaluation of a model."""
