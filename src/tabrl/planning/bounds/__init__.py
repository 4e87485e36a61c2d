"""Proofs of error bounds. They take values from anywhere, and trust nothing about them."""
