"""Running a compiled simulator on from many saved states."""

import dataclasses
from typing import Any

import numpy as np

from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.random import derive
from valuefit.experience.policies import Policy
from valuefit.problems.problem import Problem
from valuefit.problems.world import RESET, World


@dataclasses.dataclass(frozen=True)
class Places:
    """States of a simulator, with what is seen in each and its `age`: the steps since a reset, or −1 before one."""

    state: Floats
    observation: Floats
    allowed: Flags
    age: Ints

    @classmethod
    def blank(cls, problem: Problem, count: int) -> "Places":
        return cls(
            np.zeros((count, problem.state_size)),
            np.zeros((count, problem.states.dimension)),
            np.ones((count, len(problem.actions)), dtype=bool),
            np.full(count, -1),
        )

    @classmethod
    def joined(cls, parts: list["Places"]) -> "Places":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.age)

    def __getitem__(self, rows: Any) -> "Places":
        return Places(*(column[rows] for column in vars(self).values()))


class Branches(Part):
    """Roll-outs, each of which takes `action` in the place numbered `start` and then follows a policy.

    `gain` is the discounted reward. `onward` is the discount on what follows the `end`, or 0 after termination,
    and `end_action` is what the policy would do there.
    """

    start: Ints
    action: Ints
    gain: Floats
    onward: Floats
    end: Floats
    end_action: Ints


class PlaceTable(Part):
    state: Floats
    observation: Floats
    allowed: Flags
    age: Ints

    def save(self, i: int, world: World) -> None:
        scene = world.scene
        for j in range(len(scene.state)):
            self.state[i, j] = scene.state[j]
        for j in range(scene.dimension):
            self.observation[i, j] = scene.observation[j]
        for action in range(scene.actions):
            self.allowed[i, action] = scene.allowed[action]
        self.age[i] = world.length

    def load(self, i: int, world: World) -> None:
        scene = world.scene
        for j in range(len(scene.state)):
            scene.state[j] = self.state[i, j]
        for j in range(scene.dimension):
            scene.observation[j] = self.observation[i, j]
        for action in range(scene.actions):
            scene.allowed[action] = self.allowed[i, action]
        scene.terminated = scene.truncated = False
        world.length, world.running = self.age[i], self.age[i] >= 0


class _Runner(Part):
    """Each method says whether the simulator and the policy held up."""

    world: World
    policy: Link
    places: PlaceTable

    def walk(self, visited: PlaceTable, stride: int, restart: float) -> bool:
        world, scene = self.world, self.world.scene
        for i in range(len(self.places.age)):
            self.places.load(i, world)
            if scene.random.random() < restart:
                world.running = False
            for step in range(stride):
                if world.running and not (self.policy.run(scene) and world.advance(scene.action)):
                    return False
                world.finished = 0
                if not (world.running or world.restart()):
                    return False
                visited.save(i * stride + step, world)
        return True

    def branch(self, out: Branches, seeds: Ints, depth: int, discount: float) -> bool:
        world, scene = self.world, self.world.scene
        for k in range(len(out.start)):
            self.places.load(out.start[k], world)
            scene.random.counter, scene.action = seeds[out.start[k]], out.action[k]
            gain, onward = 0.0, 1.0
            for _ in range(depth):
                if not world.advance(scene.action):
                    return False
                gain, onward = gain + onward * world.sign * scene.reward, onward * discount
                if scene.terminated:
                    onward, world.finished, scene.action = 0.0, 0, RESET
                    break
                if not self.policy.run(scene):
                    return False
            out.gain[k], out.onward[k], out.end_action[k] = gain, onward, scene.action
            for j in range(scene.dimension):
                out.end[k, j] = scene.observation[j]
        return True


class Runner:
    """Runs a policy from each of some places. `steps` counts the simulator's."""

    def __init__(self, problem: Problem, policy: Any, places: Places, seed: int) -> None:
        self.problem, self.places, self.seed = problem, places, seed
        self.policy, self.world = Policy(policy, problem.states, problem.actions), problem.world(derive(seed, 0))
        link = self.policy.link(self.world.scene, derive(seed, 1))
        self._runner = _Runner(world=self.world, policy=link, places=PlaceTable(**vars(places)))

    @property
    def steps(self) -> int:
        return self.world.steps

    def walk(self, stride: int, restart: float) -> Places:
        """The next `stride` places after each. A walk starts afresh at an ending, or with probability `restart`."""
        visited = Places.blank(self.problem, len(self.places) * stride)
        self._call("walk", PlaceTable(**vars(visited)), stride, restart)
        return visited

    def branch(self, depth: int, discount: float) -> Branches:
        """Every allowed action from each place, for `depth` steps in all.

        The branches of one place meet the same random numbers, so their differences hold little luck.
        """
        start, action = map(np.ascontiguousarray, np.nonzero(self.places.allowed))
        count, columns = len(start), self.problem.states.dimension
        gain, onward = np.zeros((2, count))
        ends = {"end": np.zeros((count, columns)), "end_action": np.zeros(count, np.int64)}
        out = Branches(start=start, action=action, gain=gain, onward=onward, **ends)
        seeds = np.random.default_rng(derive(self.seed, 2)).integers(2**63, size=len(self.places))
        self.world.horizon = 0  # a time limit is not part of a state's value
        self._call("branch", out, seeds, depth, discount)
        return out

    def _call(self, method: str, *arguments: Any) -> None:
        if not self._runner.call(method, *arguments):
            self.problem.check(self.world)
            self.policy.refuse(self.world.scene)
