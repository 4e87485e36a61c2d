"""A study's tables, plots and page."""
