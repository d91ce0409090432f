"""Running a fixed policy in a simulator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from valuefit.core import checks
from valuefit.core.arrays import Flags, Floats, Ints
from valuefit.core.errors import InputError
from valuefit.core.jit.links import Link
from valuefit.core.jit.parts import Part
from valuefit.core.pacing import paced
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.history import History
from valuefit.experience.policies import Policy, PolicyLike
from valuefit.problems.lookup import ProblemLike, as_problem
from valuefit.problems.problem import Problem
from valuefit.problems.world import World

_MOST_BYTES = 2**34
UNLIMITED = 2**62


class _Tape(Part):
    """Room for transitions. With no rows, nothing is recorded."""

    state: Floats
    next_state: Floats
    allowed: Flags
    next_allowed: Flags
    action: Ints
    probability: Floats
    reward: Floats
    terminated: Flags
    truncated: Flags
    filled: int

    @classmethod
    def sized(cls, rows: int, problem: Problem, before: int = 0) -> "_Tape":
        """`before` counts the rows that earlier tapes of the same recording hold."""
        columns, flags = problem.states.dimension, len(problem.actions) * problem.masked
        if (total := before + rows) * (16 * columns + 2 * flags + 26) > _MOST_BYTES:
            raise InputError(f"{total:,} transitions would take over {_MOST_BYTES >> 30} GiB. Collect fewer at a time.")
        return cls(
            **{name: np.empty((rows, columns)) for name in ("state", "next_state")},
            **{name: np.empty((rows, flags), dtype=bool) for name in ("allowed", "next_allowed")},
            **{name: np.empty(rows) for name in ("probability", "reward")},
            **{name: np.empty(rows, dtype=bool) for name in ("terminated", "truncated")},
            action=np.empty(rows, dtype=np.int64),
        )

    def note(self, world: World, states: Floats, masks: Flags) -> None:
        for j in range(states.shape[1]):
            states[self.filled, j] = world.scene.observation[j]
        for action in range(masks.shape[1]):
            masks[self.filled, action] = world.scene.allowed[action]


class _Player(Part):
    world: World
    policy: Link
    tape: _Tape
    episodes_left: int

    def play(self, steps: int) -> bool:
        """False if the policy or the simulator failed."""
        world, scene, tape = self.world, self.world.scene, self.tape
        recording = len(tape.action) > 0
        for _ in range(steps):
            if self.episodes_left == 0 or not world.has_room():
                break
            if not (world.running or world.restart()) or not self.policy.run(scene):
                return False
            if recording:
                tape.note(world, tape.state, tape.allowed)
            if not world.advance(scene.action):
                return False
            if recording:
                tape.note(world, tape.next_state, tape.next_allowed)
                i = tape.filled
                tape.action[i], tape.probability[i], tape.reward[i] = (
                    scene.action,
                    scene.probability,
                    scene.reward,
                )
                tape.terminated[i], tape.truncated[i] = scene.terminated, scene.truncated
                tape.filled += 1
            self.episodes_left -= not world.running
        return True


class Rollout:
    """One run of a policy, which can be taken a piece at a time. Finished episodes go to `history`."""

    def __init__(self, problem: Problem, policy: PolicyLike, seed: int | None, cap: int | None = None) -> None:
        self.problem, self.history = problem, History()
        self.policy = Policy(policy, problem.states, problem.actions)
        self.world = problem.world(derive(seed, 0))
        if cap is not None:
            self.world.horizon = min(cap, self.world.horizon or cap)
        link = self.policy.link(self.world.scene, derive(seed, 1))
        self._player = _Player(world=self.world, policy=link, tape=_Tape.sized(0, problem))
        self._play = self._player.bind("play", 0, nogil=problem.compiled)

    def play(
        self, steps: int = UNLIMITED, episodes: int = UNLIMITED, each_slice: Callable[[], Any] | None = None
    ) -> None:
        """Go on until either count is reached, or `each_slice` returns true."""
        player, world, end = self._player, self.world, self.world.steps + steps
        player.episodes_left = episodes

        def advance(count: int) -> bool:
            succeeded = self._play(min(count, end - world.steps))
            self.history.take(world)
            if not succeeded:
                self.problem.check(world)
                self.policy.refuse(world.scene)
            stopped = each_slice is not None and each_slice()
            return world.steps < end and player.episodes_left > 0 and not stopped

        paced(advance, first=256 if self.problem.compiled else 1)

    def record(self, steps: int = UNLIMITED, episodes: int = UNLIMITED, cut: bool = True) -> Transitions:
        """Play, and give what happened. With `cut`, the last row is truncated unless it terminated."""
        tapes: list[_Tape] = []
        first_episode, end = len(self.history), self.world.steps + steps
        while self.world.steps < end and (left := episodes - (len(self.history) - first_episode)):
            rows = min(end - self.world.steps, UNLIMITED if episodes == UNLIMITED else 4096 << min(len(tapes), 10))
            tapes.append(_Tape.sized(rows, self.problem, sum(tape.filled for tape in tapes)))
            self._player.tape = tapes[-1]
            try:
                self.play(rows, left)
            finally:
                self._player.tape = _Tape.sized(0, self.problem)
        return self._transitions(tapes, first_episode, cut)

    def _transitions(self, tapes: list[_Tape], first_episode: int, cut: bool) -> Transitions:
        def column(name: str) -> Any:
            pieces = [getattr(tape, name)[: tape.filled] for tape in tapes]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

        problem, terminated, truncated = self.problem, column("terminated"), column("truncated")
        truncated[-1] |= cut and not terminated[-1]
        ends = terminated | truncated
        masks = {name: column(name) for name in ("allowed", "next_allowed")}
        labelled = problem.states.decode if problem.states.labels else np.asarray
        return Transitions(
            state=labelled(column("state")),
            next_state=labelled(column("next_state")),
            action=problem.actions.values[column("action")],
            terminated=terminated,
            truncated=truncated,
            episode=first_episode + np.cumsum(ends) - ends,
            behavior_probability=column("probability"),
            states=problem.states,
            actions=problem.actions,
            **{"cost" if problem.costs else "reward": column("reward")},
            **({} if all(mask.all() for mask in masks.values()) else masks),
        )


def counts(steps: float | None, episodes: float | None) -> tuple[int, int]:
    """The two limits on a run, checked. One that is left out is `UNLIMITED`."""
    return (
        UNLIMITED if steps is None else checks.whole("steps", steps),
        UNLIMITED if episodes is None else checks.whole("episodes", episodes),
    )


def collect(
    problem: ProblemLike,
    steps: float | None = None,
    *,
    episodes: int | None = None,
    policy: PolicyLike = None,
    seed: int | None = None,
) -> Transitions:
    """Record a policy, or uniform actions, for so many steps or episodes, with its probabilities.

    Counted in episodes alone, a problem with no horizon has each cut at its `longest_episode`: usually 100,000 steps.
    """
    if steps is None and episodes is None:
        raise InputError("collect needs steps= or episodes=.")
    limits, problem = counts(steps, episodes), as_problem(problem)
    cap = problem.longest_episode if steps is None and problem.horizon is None else None
    return Rollout(problem, policy, seed, cap).record(*limits)
