"""The mean return of episodes that seldom end, by RESTART splitting (Villén-Altamirano & Villén-Altamirano 1991).

A problem's `danger` rates each state, and the ratings are cut into levels, each about half as common as the last.
When play rises a level it is copied, and the copy is followed until it falls back. So level k is played 2ᵏ times as
much as is fair, and what happens there counts 2⁻ᵏ. A poor rating adds noise, but no bias.
"""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from valuefit.core.arrays import Floats, Ints
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.pacing import paced
from valuefit.core.random import derive
from valuefit.experience.policies import Policy
from valuefit.planning.rollouts import Places, PlaceTable
from valuefit.problems.danger import RATINGS, Danger
from valuefit.problems.problem import Problem
from valuefit.problems.world import World

_MOST_LEVELS, _PILOTS, _NEW_LEVELS = 60, 10, 8
_STEPS_A_LEVEL = 5
"""Measured: (this × the levels)² steps tell as much as one episode of plain play."""
_FIRST_SHARE, _LAST_SHARE = 0.5, 30.0
"""Levels begin where a rating is this rare, and stop where it is this many times as common as an ending."""


class _Splitter(Part):
    """`waiting` has the plays that were copied and wait their turn. The one being followed ends below its `floor`."""

    world: World
    policy: Link
    danger: Danger
    levels: Ints
    waiting: PlaceTable
    floors: Ints
    depth: int
    floor: int
    level: int
    weight: float
    reward: float
    endings: float
    time: Floats

    def run(self, steps: int) -> bool:
        world, scene = self.world, self.world.scene
        for _ in range(steps):
            if not (world.running or world.restart()):
                return False
            rating = self._split()
            if not (self.policy.run(scene) and world.advance(scene.action)):
                return False
            self.time[rating] += self.weight
            self.reward += self.weight * scene.reward
            if not world.running:
                self.endings += self.weight
                world.finished = 0
                if self.depth:
                    self._resume()
        return True

    def _split(self) -> int:
        """Copy or drop plays until there is one whose weight suits its level. Gives its rating."""
        while True:
            rating = min(max(self.danger.rating(self.world.scene.observation), 0), RATINGS - 1)
            level = self.levels[rating]
            if level >= self.floor:
                break
            self._resume()
        while self.level < level:
            self.waiting.save(self.depth, self.world)
            self.floors[self.depth] = self.floor
            self.depth += 1
            self.floor = self.level = self.level + 1
        self.level, self.weight = level, 1.0 / (1 << level)
        return rating

    def _resume(self) -> None:
        self.depth -= 1
        self.waiting.load(self.depth, self.world)
        self.level, self.floor = self.floor, self.floors[self.depth]


@dataclasses.dataclass(frozen=True)
class Tally:
    """What fair play would have seen: its reward or cost, the episodes that it ended, and its time at each rating."""

    reward: float
    endings: float
    time: Floats

    @classmethod
    def of(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*(vars(each).values() for each in tallies), strict=True)))  # type: ignore[arg-type]


class Splitting:
    """Levels that suit a policy and those near it, found in a few pilot runs. With no `danger`, play is plain."""

    def __init__(self, problem: Problem, policy: Any, steps: int, seed: int) -> None:
        self.problem, self.levels = problem, np.zeros(RATINGS, dtype=np.int64)
        pilots, each = [], max(steps // _PILOTS, 1)
        for pilot in range(_PILOTS):
            pilots.append(self.play(policy, each, derive(seed, pilot)))
            seen = Tally.of(pilots[pilot // 2 :])
            share = np.cumsum(seen.time[::-1])[::-1]
            share = np.maximum(share, max(share[share > 0].min(), _LAST_SHARE * seen.endings)) / share[0]
            most = min(self.levels[-1] + _NEW_LEVELS, _MOST_LEVELS)
            rarity = np.log2(_FIRST_SHARE / share).clip(0, most)
            self.levels = (rarity * hasattr(problem, "danger")).astype(np.int64)
        self.steps = _PILOTS * each
        self.length = seen.time.sum() / seen.endings if seen.endings else math.inf
        """The mean steps in an episode."""

    @property
    def cost(self) -> float:
        """About how many steps are worth one whole episode."""
        top = int(self.levels[-1]) if math.isfinite(self.length) else 0
        return min(self.length, (_STEPS_A_LEVEL * max(top, 2)) ** 2) if top else self.length

    def mean(self, tally: Tally) -> float:
        """The return, or the cost, for each episode. A run with no ending counts half of the lightest."""
        return tally.reward / max(tally.endings, 0.5 ** (self.levels[-1] + 1))

    def play(self, policy: Any, steps: int, seed: int) -> Tally:
        problem, actor = self.problem, Policy(policy, self.problem.states, self.problem.actions)
        world, room = problem.world(derive(seed, 0)), int(self.levels[-1]) + 1
        splitter = _Splitter(
            world=world,
            policy=actor.link(world.scene, derive(seed, 1)),
            danger=getattr(problem, "danger", Danger)(),
            levels=self.levels,
            waiting=PlaceTable(**vars(Places.blank(problem, room))),
            floors=np.zeros(room, dtype=np.int64),
            time=np.zeros(RATINGS),
        )
        run = splitter.bind("run", 0, nogil=True)

        def advance(count: int) -> bool:
            if not run(min(count, steps - world.steps)):
                problem.check(world)
                actor.refuse(world.scene)
            return world.steps < steps

        paced(advance, first=4096)
        return Tally(splitter.reward, splitter.endings, splitter.time)
