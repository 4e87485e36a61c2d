"""Logged episodes: collecting them, judging a policy by them, and improving on the policy that made them."""
