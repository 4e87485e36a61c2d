"""Judging a policy by a log, and improving on the policy that made the log."""
