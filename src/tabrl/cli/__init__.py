"""The command line: one thin module for each command, and the helpers that they share."""
