"""Sweeps, reproductions of published results, and their plots."""
