"""Learning from experience: one driver, its sources, and one file for each family of methods."""
