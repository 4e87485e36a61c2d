"""The Bellman operator."""
