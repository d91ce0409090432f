"""Placement Tetris: its rules, features and pictures."""

from valuefit.problems.tetris.game import Tetris

__all__ = ["Tetris"]
