"""Learners that take one transition at a time."""
