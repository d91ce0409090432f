"""What a target policy makes of recorded transitions: importance ratios, and its chances in each next state."""

from typing import Any

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import Policy


def _policy(source: Any, data: Transitions) -> Policy:
    if data.actions is None or data.coded.action is None:
        raise InputError("A target_policy needs the action in the data.")
    return Policy(source, data.states, data.actions)


def ratios(target_policy: Any, data: Transitions, of_states: bool) -> Floats | None:
    """ρ for each row, or None on-policy. The data's own `ratio` comes first."""
    if data.ratio is not None or target_policy is None:
        return data.ratio
    policy = _policy(target_policy, data)
    if data.behavior_probability is None and of_states:
        raise InputError("To learn a target_policy's V, the data needs behavior_probability or ratio.")
    # For Q with unknown behaviour, π alone decays the trace: Tree Backup, which is right for any.
    chance = policy.probabilities(data.coded.state, data.allowed)[np.arange(len(data)), data.coded.action]
    return chance if data.behavior_probability is None else chance / data.behavior_probability


def next_chances(target_policy: Any, data: Transitions) -> Floats:
    """π(a|S') for each row and action, and zero after a terminal state. None stands for uniform actions."""
    policy = _policy(target_policy, data)
    chances, going = np.zeros((len(data), len(policy.actions))), ~data.terminated
    if going.any():
        allowed = None if data.next_allowed is None else data.next_allowed[going]
        chances[going] = policy.probabilities(data.coded.next_state[going], allowed)
    return chances
