"""What the graph of a model decides, whatever its numbers."""
