"""A running simulator in compiled code: where it is now, and the episodes that it has finished."""

import math

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Memory, Part, Size
from valuefit.core.random import Random

RESET = -1
"""The action that asks a simulator for a new episode."""


class Scene(Part):
    """What passes between a loop, its simulator and its policy. The caller owns it, so it can be copied."""

    state: Floats
    observation: Floats
    dimension: Size
    allowed: Flags
    actions: Size
    masked: Size
    random: Random
    action: int
    probability: float
    """How likely the policy was to take that action."""
    reward: float
    """As the simulator gives it: a cost, if it declares costs."""
    terminated: bool
    truncated: bool

    def valid(self) -> bool:
        """Whether all is finite, and there is an action to take unless the episode has ended."""
        total = self.reward * 0.0
        for j in range(self.dimension):
            total += self.observation[j] * 0.0
        open_to_act = self.terminated or not self.masked
        for action in range(self.actions if self.masked else 0):
            open_to_act |= self.allowed[action]
        return math.isfinite(total) and open_to_act


class Dynamics(Part):
    """The compiled side of a problem: functions of a state array that the caller owns."""

    def reset(self, state: Floats, random: Random) -> None:
        raise NotImplementedError

    def step(self, state: Floats, action: int, random: Random) -> tuple[float, bool]:
        """Change `state` in place, and give the reward and whether the episode has terminated."""
        raise NotImplementedError

    def observe(self, state: Floats, scene: Scene) -> None:
        """Fill the scene's observation and, if actions depend on the state, its `allowed`."""
        for j in range(scene.dimension):
            scene.observation[j] = state[j]

    def run(self, scene: Scene) -> bool:
        if scene.action == RESET:
            self.reset(scene.state, scene.random)
        else:
            scene.reward, scene.terminated = self.step(scene.state, scene.action, scene.random)
        self.observe(scene.state, scene)
        return True


class World(Part):
    """Steps a simulator, cuts episodes at `horizon`, and notes each one's return until Python collects them."""

    simulator: Link
    scene: Scene
    horizon: int
    sign: float
    running: bool
    steps: int
    length: int
    total: float
    finished: int
    returns: Floats
    lengths: Ints
    ended_at: Ints
    terminated: Flags
    failed: bool

    def memory(self) -> Memory:
        """In Python: the place of a compiled simulator."""
        place = {"running": self.running, "length": self.length, "total": self.total}
        return place | {"state": self.scene.state.copy(), "random": self.scene.random.counter}

    def recall(self, memory: Memory) -> None:
        self.scene.state[:], self.scene.random.counter = memory["state"], memory["random"]
        self.running, self.length, self.total = memory["running"], memory["length"], memory["total"]

    def has_room(self) -> bool:
        return self.finished < len(self.returns)

    def restart(self) -> bool:
        scene = self.scene
        scene.action, scene.reward, scene.terminated, scene.truncated = RESET, 0.0, False, False
        self.length, self.total = 0, 0.0
        self.running = self._simulate()
        return self.running

    def advance(self, action: int) -> bool:
        scene = self.scene
        scene.action = action
        if not self._simulate():
            self.running = False
            return False
        self.steps += 1
        self.length += 1
        self.total += scene.reward
        if scene.terminated or scene.truncated or self.length == self.horizon:
            scene.truncated = not scene.terminated
            episode = self.finished
            self.returns[episode], self.lengths[episode] = self.total, self.length
            self.ended_at[episode], self.terminated[episode] = self.steps, scene.terminated
            self.finished, self.running = episode + 1, False
        return True

    def _simulate(self) -> bool:
        if self.simulator.run(self.scene) and self.scene.valid():
            return True
        self.failed = True
        return False
