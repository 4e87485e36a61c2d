"""Reading a log from a table: what the table settles is taken, and the rest is asked."""
