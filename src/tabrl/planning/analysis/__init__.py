"""What can be said of a given policy, beside its values."""
