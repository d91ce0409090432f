"""What learners need to know of a simulator, compiled or not."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuefit.core import checks
from valuefit.core.actions import ActionSpace
from valuefit.core.arrays import Flags, Floats
from valuefit.core.errors import InputError
from valuefit.core.jit.links import Link, raise_callback_error
from valuefit.core.parameters import Parameterized
from valuefit.core.random import Random, derive
from valuefit.core.states import StateSpace
from valuefit.features.base import Features
from valuefit.problems.world import RESET, Scene, World

_EPISODES_HELD = 4096


class Outcome(NamedTuple):
    """Where one reset or step leads."""

    state: Floats
    observation: Floats
    allowed: Flags
    reward: float
    terminated: bool


class Problem(Parameterized):
    """A simulator. A subclass stores its arguments, and gives `states`, `actions` and `dynamics`."""

    states: StateSpace
    """What the agent observes."""
    actions: ActionSpace
    horizon: int | None = None
    """Episodes are cut, not terminated, after this many steps."""
    longest_episode = 100_000
    """Where a run that is counted in episodes cuts one, if there is no horizon."""
    costs = False
    """Whether `step` gives costs to minimise."""
    masked = False
    """Whether the allowed actions depend on the state."""
    discount: float | None = None
    """The discount, if it is part of the problem's definition."""
    compiled = True

    def dynamics(self) -> Any:
        """A new `Dynamics`. One thread at a time may use it."""
        raise NotImplementedError

    @property
    def state_size(self) -> int:
        """The length of the simulator's own state, which may hold more than is observed."""
        return self.states.dimension

    def features(self) -> Features | None:
        """Features that come with the problem, where no general rule could find them."""
        return None

    def named_features(self, name: str) -> Features | None:
        """One of the problem's own sets of features, for the command line."""
        return None

    def scene(self, seed: int) -> Scene:
        return Scene(
            state=np.zeros(self.state_size),
            observation=np.zeros(self.states.dimension),
            dimension=self.states.dimension,
            allowed=np.ones(len(self.actions), dtype=bool),
            actions=len(self.actions),
            masked=self.masked,
            random=Random(counter=seed),
        )

    def _simulator(self, scene: Scene) -> Any:
        return self.dynamics()

    def world(self, seed: int) -> World:
        """A new run of this problem, from a seed that `derive` gave."""
        scene = self.scene(seed)
        return World(
            simulator=Link(self._simulator(scene), scene),
            scene=scene,
            horizon=0 if self.horizon is None else checks.whole("horizon", self.horizon),
            sign=-1.0 if self.costs else 1.0,
            returns=np.zeros(_EPISODES_HELD),
            lengths=np.zeros(_EPISODES_HELD, dtype=np.int64),
            ended_at=np.zeros(_EPISODES_HELD, dtype=np.int64),
            terminated=np.zeros(_EPISODES_HELD, dtype=bool),
        )

    def check(self, world: World) -> None:
        """If the simulator has failed, say how."""
        if not world.failed:
            return
        world.failed, scene = False, world.scene
        raise_callback_error()
        when = "at a reset" if scene.action == RESET else f"at step {world.steps + 1:,}"
        if not np.isfinite(scene.observation).all():
            raise InputError(f"The simulator gave NaN or infinity in the state {scene.observation} {when}.")
        if not np.isfinite(scene.reward):
            raise InputError(f"The simulator gave NaN or infinity as its reward {when}.")
        if not scene.allowed.any():
            raise InputError(f"The simulator allows no action {when}, yet the episode has not terminated.")
        raise InputError(f"The simulator raised an exception {when}, in the state {scene.state}.")

    def reset(self, seed: int | None = None) -> Outcome:
        """The start of an episode."""
        return self._once(np.zeros(self.state_size), RESET, seed)

    def step(self, state: ArrayLike, action: object, seed: int | None = None) -> Outcome:
        """Take one action from a state of the simulator, for tests and exploring by hand."""
        return self._once(self.checked_state(state), self.actions.number(action), seed)

    def checked_state(self, state: ArrayLike) -> Floats:
        """A state of the simulator from a user or a file, once it is known to be safe to step from."""
        numbers = checks.finite("state", state).ravel()
        if len(numbers) != self.state_size:
            raise InputError(f"state must have {self.state_size} numbers, not {len(numbers)}.")
        return numbers

    def _once(self, state: Floats, action: int, seed: int | None) -> Outcome:
        world = self.world(derive(seed))
        scene = world.scene
        scene.state[:], scene.action = state, action
        world.call("_simulate")
        self.check(world)
        return Outcome(scene.state, scene.observation, scene.allowed, scene.reward, scene.terminated)
