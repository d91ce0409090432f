"""Saying why a learner diverged."""

from typing import Any

from valuefit.core.errors import DivergenceError
from valuefit.core.transitions import Transitions
from valuefit.incremental.guard import GROWTH


def divergence(learner: Any, data: Transitions | None) -> DivergenceError:
    """The error for a learner whose guard has tripped, on `data` if that is at hand."""
    agent = learner._agent
    share = agent.step.step_size * max(agent.even.norm, agent.odd.norm)
    cause = (
        f"The step size is too large: each update corrects {share:.3g} times its error, and past 2 that overshoots. "
        "Lower step_size, or leave it out so that it adapts."
        if share > 2
        else "Bootstrapping with these features is unstable on this data, or the step size is too large for the traces."
    )
    return DivergenceError(
        f"{type(learner).__name__} diverged at step {agent.steps + 1:,}: its values grew to {GROWTH:,.0f} times "
        f"what the rewards and the initial weights can explain.\n{cause}\nThe last sound weights are kept.",
        step=agent.steps + 1,
    )
