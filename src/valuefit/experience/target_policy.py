"""What a target policy makes of recorded transitions: importance ratios, and its probabilities in each next state."""

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import Policy, PolicyLike


def _policy(source: PolicyLike, data: Transitions) -> Policy:
    if data.actions is None or data.coded.action is None:
        raise InputError("A target_policy needs the action in the data.")
    return Policy(source, data.states, data.actions)


def ratios(target_policy: PolicyLike, data: Transitions, required: bool) -> Floats | None:
    """ρ for each row, or None on-policy. The data's own `ratio` comes first. `required` refuses to do without b."""
    if data.ratio is not None or target_policy is None:
        return data.ratio
    policy = _policy(target_policy, data)
    if data.behavior_probability is None and required:
        raise InputError(
            "With a target_policy, this needs behavior_probability or ratio in the data. "
            "TD, GradientTD and LSTDQ can learn its Q with neither."
        )
    # For Q with unknown behaviour, π alone decays the trace: Tree Backup, which is right for any.
    wanted = policy.probabilities(data.coded.state, data.allowed)[np.arange(len(data)), data.coded.action]
    return wanted if data.behavior_probability is None else wanted / data.behavior_probability


def next_probabilities(target_policy: PolicyLike, data: Transitions) -> Floats:
    """π(a|S') for each row and action, and zero after a terminal state. None stands for uniform actions."""
    policy = _policy(target_policy, data)
    probabilities, going = np.zeros((len(data), len(policy.actions))), ~data.terminated
    if going.any():
        allowed = None if data.next_allowed is None else data.next_allowed[going]
        probabilities[going] = policy.probabilities(data.coded.next_state[going], allowed)
    return probabilities
