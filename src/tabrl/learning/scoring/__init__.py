"""The parts of ``rollout``: the policies, their common random numbers, and the results."""
