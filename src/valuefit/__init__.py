"""Reinforcement learning with value-function approximation.

The public names are listed in `__init__.pyi` and imported on first use, so that `valuefit --help` is quick.
"""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("valuefit/Tetris-v0", entry_point="valuefit.problems.tetris.environment:TetrisEnv")
