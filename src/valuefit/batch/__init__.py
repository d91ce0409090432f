"""Learners that take a whole set of transitions."""
