"""Saying why an agent diverged."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from valuefit.approximators.model import Model
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.incremental.agent import Agent
from valuefit.incremental.targets import Greedy, Sampled, Target

if TYPE_CHECKING:
    from valuefit.analysis.findings import Diagnosis

MOST_ROWS = 300_000
_MOST_ACTIVE = 2000
REHEARSED_STEPS = 10_000
"""These three keep an explanation to a few seconds."""


def diagnosed(model: Model, target: Target, data: Transitions) -> Diagnosis | None:
    """TD with the model's features and policy. None where there is too little data, or too many features."""
    from valuefit.analysis import diagnosis

    settings = diagnosis.settings_of(model)
    if isinstance(target, Sampled):
        settings["policy"] = None
    # Rows spread over all the data would break its traces, so take whole stretches.
    kept = np.arange(len(data)) % max(len(data) // 30, 1) < MOST_ROWS // 30
    try:
        evidence = diagnosis.evidence_in(data if kept.all() else data[kept], **settings)
        if isinstance(target, Greedy) and evidence.ratio is not None:
            evidence = dataclasses.replace(evidence, ratio=np.sign(evidence.ratio))
        return diagnosis.of_data(evidence, _MOST_ACTIVE)
    except InputError:
        return None


def cause(agent: Agent, found: Diagnosis | None, likely: str) -> str:
    """`found` is a diagnosis that applies to the agent's method. `likely` is said if nothing better is known."""
    share = agent.step.step_size * max(agent.even.norm, agent.odd.norm) if agent.guard.linear else 0.0
    if found is not None and not found.stable and (found.conclusive or share <= 2):
        return f"{found.summary()}\n{found.advice()}"
    remedy = "Lower step_size" + ("." if agent.step_size.adaptive else ", or leave it out so that it adapts.")
    if found is not None and found.stable:
        remedy += f" TD is stable on this data at a step size of {found.safe_step_size:.3g}."
    if share > 2:
        overshoot = f"an update corrects {share:.3g} times its error, and past 2 that overshoots"
        return f"The step size is too large: {overshoot}. {remedy}"
    if found is None:
        return f"{likely} {remedy}"
    if found.sensitive:
        return f"{found.warnings[0]}\n{found.advice()}"
    return f"The expected update is stable, so the step size is too large for the traces or the ratios. {remedy}"
