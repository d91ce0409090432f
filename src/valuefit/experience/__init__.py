"""Policies, and collecting their experience in a simulator."""
