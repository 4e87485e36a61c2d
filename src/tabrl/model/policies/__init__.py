"""A reader for each way of giving a policy."""
