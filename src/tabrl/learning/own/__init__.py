"""Running a method of the user's own: with its indices checked, compiled or as plain Python."""
