"""Each criterion, reduced to what the methods can solve and the bounds can prove."""
