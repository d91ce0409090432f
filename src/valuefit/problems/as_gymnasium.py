"""Any compiled problem as a Gymnasium environment, for other libraries and for a loop of your own."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from valuefit.core.errors import InputError, unknown
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem

_DRAWINGS = {"ansi": "text", "rgb_array": "picture"}
"""For each render mode, the method of a problem that draws a state."""
_FRAMES_A_SECOND = 8


def _observation_space(states: StateSpace) -> Any:
    low, high = states.low.reshape(states.shape), states.high.reshape(states.shape)
    if not (states.discrete.all() and states.bounded):
        return spaces.Box(np.atleast_1d(low), np.atleast_1d(high), dtype=np.float64)
    if not states.shape:
        return spaces.Discrete(int(high - low) + 1, start=int(low))
    return spaces.Box(low.astype(np.int64), high.astype(np.int64), dtype=np.int64)


class ProblemEnv(gymnasium.Env[Any, Any]):
    """Actions are numbered from 0, and a cost is a negative reward. `info["action_mask"]` flags the allowed actions.

    A problem with a method `text(state)` or `picture(state)` can be rendered as "ansi" or "rgb_array".
    """

    def __init__(self, problem: Problem, render_mode: str | None = None) -> None:
        if not (isinstance(problem, Problem) and problem.compiled):
            raise InputError(f"Expected a compiled problem, such as problems.MountainCar(), not {problem!r}.")
        modes = [mode for mode, method in _DRAWINGS.items() if hasattr(problem, method)]
        if render_mode not in (None, *modes):
            raise unknown("render_mode", render_mode, [None, *modes])
        self.problem, self.render_mode = problem, render_mode
        self.metadata = {"render_modes": modes, "render_fps": _FRAMES_A_SECOND, "valuefit.features": problem.features()}
        self.observation_space = _observation_space(problem.states)
        self.action_space = spaces.Discrete(len(problem.actions))
        self._start()

    def _start(self) -> None:
        self._world = self.problem.world(0)
        self._restart, self._advance = self._world.bind("restart"), self._world.bind("advance", 0)

    def __getstate__(self) -> dict[str, Any]:
        """A copy must not share the simulator's memory."""
        plain = {name: value for name, value in vars(self).items() if name not in ("_restart", "_advance")}
        return plain | {"_world": self._world.memory(), "_allowed": self.action_masks()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()
        self._world.recall(state["_world"])
        self._world.scene.allowed[:] = vars(self).pop("_allowed")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._world.scene.random.counter = int(self.np_random.integers(2**63))
        self._restart()
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        world, scene = self._world, self._world.scene
        if not world.running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset before step.")
        if not (np.ndim(action) == 0 and action in range(scene.actions)):
            raise InputError(f"action must be a whole number from 0 to {scene.actions - 1}, not {action!r}.")
        self._advance(int(action))
        world.finished = 0
        observation, info = self._seen()
        return observation, world.sign * scene.reward, scene.terminated, scene.truncated, info

    def action_masks(self) -> Any:
        """The allowed actions as booleans, under the name that maskable learners ask for."""
        return self._world.scene.allowed.copy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return getattr(self.problem, _DRAWINGS[self.render_mode])(self._world.scene.state)

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        self.problem.check(self._world)
        scene, space = self._world.scene, self.observation_space
        observation = scene.observation.astype(space.dtype).reshape(space.shape or ())[()]
        return observation, {"action_mask": scene.allowed.astype(np.int8)} if self.problem.masked else {}
