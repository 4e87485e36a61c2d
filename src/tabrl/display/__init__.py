"""Plots of values, policies and curves, and the style that all plots share."""
