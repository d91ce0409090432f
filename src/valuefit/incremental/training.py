"""An actor's place in a simulator, kept from one call of `learn` to the next."""

from collections.abc import Callable

from valuefit.core.jit.parts import Memory
from valuefit.incremental.agent import Actor
from valuefit.incremental.drivers import Trainer
from valuefit.incremental.step import NONE
from valuefit.problems.problem import Problem

_WORTH_SPECIALISING = 50_000
"""From this many steps, the simulator and sparse features are inlined, and sizes become constants."""


class Training:
    def __init__(self, problem: Problem, actor: Actor) -> None:
        self.problem, self.name = problem, repr(problem)
        self.world = problem.world(0)
        self.placed = False
        """Whether the world has been given a place, or a seed."""
        self.trainer = Trainer(actor=actor, world=self.world, action=NONE)
        self.steps_a_slice = 1024 if problem.compiled else 1
        self.loops: dict[bool, Callable[[int], bool]] = {}

    def loop(self, sparse: bool, steps: int) -> Callable[[int], bool]:
        """The compiled loop, in the form that suits so many steps in all."""
        specialise = sparse and self.problem.compiled and steps >= _WORTH_SPECIALISING
        if specialise not in self.loops:
            self.loops[specialise] = self.trainer.bind("train", 0, specialise=specialise, nogil=self.problem.compiled)
        return self.loops[specialise]

    def place(self) -> Memory | None:
        """Only a compiled problem can be put back where it was."""
        if not (self.placed and self.problem.compiled):
            return None
        return self.world.memory() | {"problem": self.name, "action": self.trainer.action}

    def go_to(self, place: Memory | None) -> bool:
        """Go on from a place, if it is in this problem."""
        problem = self.problem
        if not (
            place and problem.compiled and (place["problem"], len(place["state"])) == (self.name, problem.state_size)
        ):
            return False
        self.world.recall(place | {"state": problem.checked_state(place["state"]) if place["running"] else 0.0})
        self.trainer.action = min(place["action"], len(problem.actions) - 1)
        self.placed = True
        return True

    def begin(self, seed: int, episodes: int, capped: bool) -> None:
        """Get ready for a run. `capped` cuts episodes that the problem itself never would."""
        world, problem = self.world, self.problem
        if not self.placed:
            world.running, world.scene.random.counter, self.placed = False, seed, True
        world.horizon = problem.horizon or (problem.longest_episode if capped else 0)
        world.steps, self.trainer.episodes_left = self.trainer.actor.steps, episodes

    def rebind(self, actor: Actor) -> None:
        self.trainer.actor = actor
        self.loops.clear()
