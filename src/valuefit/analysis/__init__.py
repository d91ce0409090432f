"""Exact answers for finite problems, and whether TD is stable."""
