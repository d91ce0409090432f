"""What a target policy makes of recorded rows: their ratios, and its choices in the next states."""

import numpy as np

from valuefit.core.arrays import Floats
from valuefit.core.errors import InputError
from valuefit.core.transitions import Transitions
from valuefit.experience.policies import Policy


def bound_policy(source: object, data: Transitions) -> Policy:
    if data.actions is None or data.coded.action is None:
        raise InputError("A target_policy needs the action in the data.")
    return Policy(source, data.states, data.actions)


def ratios(policy: Policy, data: Transitions, required: bool) -> Floats:
    """ρ = π / b. For Q with unknown behaviour, π alone can decay the trace: Tree Backup, which is right for any."""
    if data.ratio is not None:
        return data.ratio
    if data.behavior_probability is None and required:
        raise InputError(
            "With a target_policy, this needs behavior_probability or ratio in the data. "
            "TD and GradientTD with of='actions' need neither."
        )
    wanted = policy.probabilities(data.coded.state, data.allowed)[np.arange(len(data)), data.coded.action]
    return wanted if data.behavior_probability is None else wanted / data.behavior_probability


def next_chances(policy: Policy, data: Transitions) -> Floats:
    """π(· | S'), and zeros where the episode has terminated."""
    chances, going = np.zeros((len(data), len(policy.actions))), ~data.terminated
    if going.any():
        allowed = None if data.next_allowed is None else data.next_allowed[going]
        chances[going] = policy.probabilities(data.coded.next_state[going], allowed)
    return chances
