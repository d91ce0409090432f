"""A user's own compiled simulator."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.jit import compiling, users
from valuefit.core.random import Random
from valuefit.core.states import StateSpace
from valuefit.problems.problem import Problem
from valuefit.problems.world import Dynamics, Scene

_SIGNATURES = (
    "reset(state, random) fills state; step(state, action, random) changes it and returns (reward, terminated); "
    "allowed(state, mask) fills mask; observe(state, observation) fills observation"
)


class Simulator(Problem):
    """A problem made of plain functions, which Numba compiles. Each changes an array in place.

    `reset(state, random)` fills the state. `step(state, action, random)` takes the action's number and returns
    `(reward, terminated)`. `random` has `random()`, `uniform(low, high)`, `integers(count)` and `normal()`.
    `allowed(state, mask)` clears the flags of actions that are closed. If the agent sees something other than
    the state, give `observe(state, observation)` and `state_size`.

    `low` and `high` bound each observed column, and may be infinite; `discrete` marks columns of integers.
    """

    def __init__(
        self,
        reset: Callable[..., None],
        step: Callable[..., tuple[float, bool]],
        *,
        actions: Any,
        low: Any,
        high: Any,
        discrete: Any = False,
        horizon: int | None = None,
        costs: bool = False,
        discount: float | None = None,
        allowed: Callable[..., None] | None = None,
        observe: Callable[..., None] | None = None,
        state_size: int | None = None,
    ) -> None:
        self.functions = {"reset": reset, "step": step, "allowed": allowed, "observe": observe}
        self.states = StateSpace(low, high, discrete, shape=np.shape(low))
        self.actions = ActionSpace(actions)
        self.horizon, self.costs, self.discount = horizon, costs, discount
        self.masked = allowed is not None
        least = 1 if observe else self.states.dimension
        self.size = self.states.dimension if state_size is None else checks.whole("state_size", state_size, least)

    def __repr__(self) -> str:
        return f"Simulator({getattr(self.functions['step'], '__name__', 'step')})"

    @property
    def state_size(self) -> int:
        return self.size

    def dynamics(self) -> Dynamics:
        return self._kind()

    @functools.cached_property
    def _kind(self) -> Any:
        """The class of the dynamics, once each function has compiled and run."""
        defaults: dict[str, Any] = {"allowed": _allow_all, "observe": _observe_state}
        try:
            made = {name: users.compiled(each or defaults[name]) for name, each in self.functions.items()}
            kind = _dynamics_class(**made)
            scene = self.scene(0)
            compiling.function_pointer(kind().numba_type(), "run", scene.numba_type())
        except (NumbaError, TypeError, KeyError) as error:
            raise InputError(
                f"Numba cannot compile this simulator. Expected: {_SIGNATURES}. For plain Python, write a "
                f"Gymnasium environment instead.\n{error}"
            ) from None
        return kind


def _allow_all(state: Floats, mask: Any) -> None:
    pass


def _observe_state(state: Floats, observation: Floats) -> None:
    for j in range(len(observation)):
        observation[j] = state[j]


def _dynamics_class(reset: Any, step: Any, allowed: Any, observe: Any) -> Any:
    # A full slice turns a part's vector into an ordinary array, which takes negative indices.
    def start(self: Any, state: Floats, random: Random) -> None:
        state[:] = 0.0
        reset(state[:], random)

    def advance(self: Any, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        reward, terminated = step(state[:], action, random)
        return float(reward), bool(terminated)

    def show(self: Any, state: Floats, scene: Scene) -> None:
        observe(state[:], scene.observation[:])
        if scene.masked:
            scene.allowed[:] = True
            allowed(state[:], scene.allowed[:])

    return users.part_class(Dynamics, reset=start, step=advance, observe=show, attempt=Dynamics.run)
