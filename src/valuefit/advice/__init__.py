"""Choosing a policy from a log, and checking it."""
