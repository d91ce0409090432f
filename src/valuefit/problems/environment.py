"""Any Gymnasium environment as a problem. The compiled loop calls back into Python for each step."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from valuefit.core.errors import InputError
from valuefit.problems import spaces
from valuefit.problems.problem import Problem
from valuefit.problems.world import RESET, Scene


def make(name: str, arguments: dict[str, Any]) -> Any:
    """`gymnasium.make`, with its failures as `InputError`."""
    try:
        return gymnasium.make(name, **arguments)
    except gymnasium.error.UnregisteredEnv as error:
        raise InputError(f"Unknown environment {name!r}. {error}") from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"Cannot make the environment {name!r}: {error}") from None


class Environment(Problem):
    """A Gymnasium environment, always stepped itself. `grid` is the points a side for Box actions."""

    compiled = False
    masked = True
    state_size = 0

    def __init__(self, env: Any, grid: int | None = None) -> None:
        self.env, self.grid = env, grid
        self.states = spaces.state_space(env.observation_space)
        self.actions = spaces.action_space(env.action_space, grid)

    def features(self) -> Any:
        return getattr(self.env, "metadata", {}).get("valuefit.features") if self._unaltered() else None

    def _unaltered(self) -> bool:
        return self.env.observation_space is self.env.unwrapped.observation_space

    def _simulator(self, scene: Scene) -> Callable[[int], bool]:
        # Every lookup is done here, once: the function below is the whole cost of a step.
        env, label, states, count = self.env, self.actions.label, self.states, len(self.actions)
        action, reward, terminated, truncated = map(scene.cell, ("action", "reward", "terminated", "truncated"))
        row, allowed, shape = scene.observation, scene.allowed, states.shape
        shaped, array = row.reshape(shape), np.ndarray
        seeded = restricted = False

        def simulate(_: int) -> bool:
            nonlocal seeded, restricted
            if (number := action[0]) == RESET:
                observation, info = env.reset(seed=None if seeded else scene.random.counter % 2**32)
                seeded = True
            else:
                observation, paid, terminated[0], truncated[0], info = env.step(label(number))
                try:
                    reward[0] = paid
                except TypeError:
                    reward[0] = _one_number(paid)
            if type(observation) is array and observation.shape == shape:
                shaped[...] = observation
            elif not shape and isinstance(observation, int | np.integer):
                row[0] = observation
            elif states.layout is not None:
                states.flatten(observation, row)
            elif np.size(observation) == len(row):
                row[:] = np.ravel(observation)
            else:
                raise InputError(f"The environment gave an observation of shape {np.shape(observation)}, not {shape}.")
            if info and "action_mask" in info:
                allowed[:], restricted = spaces.action_mask(info["action_mask"], count), True
            elif restricted:
                allowed[:], restricted = True, False
            return True

        return simulate


def _one_number(reward: Any) -> float:
    if reward is None or isinstance(reward, str) or np.size(reward) != 1:
        raise InputError(f"The environment gave the reward {reward!r}, which is not one number.")
    return float(np.ravel(reward)[0])
