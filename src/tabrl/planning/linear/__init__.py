"""The values of one policy: solvers of V = r + γ P V."""
