"""A user's own compiled simulator."""

import numpy as np
import pytest

import valuefit as vf


def reset(state, random):
    state[0] = random.integers(4)


def step(state, action, random):
    """A corridor of five cells, at a cost of 1 a step. Action 2 jumps to the end."""
    state[-1] = 4 if action == 2 else max(state[0] + 2 * action - 1, 0)
    return 1, state[0] == 4


def allowed(state, mask):
    mask[2] = state[0] == 1


def corridor(**changes):
    settings = {"actions": ["left", "right", "jump"], "low": 0, "high": 4, "discrete": True, "costs": True}
    return vf.Simulator(**{"reset": reset, "step": step, "allowed": allowed} | settings | changes)


CORRIDOR = corridor()


def test_costs_labels_and_masks():
    agent = vf.QLearning(discount=1, seed=0).learn(CORRIDOR, 20_000)
    masks = [[True, True, state == 1] for state in range(4)]
    assert agent.state_values(range(4), allowed=masks) == pytest.approx([2, 1, 2, 1], abs=1e-3)
    assert agent.act([0, 1, 3], allowed=np.array(masks)[[0, 1, 3]]).tolist() == ["right", "jump", "right"]
    score = vf.evaluate(agent, CORRIDOR, 2000)
    assert score.low < 1.5 < score.high


def test_collected_data_keeps_masks_and_probabilities():
    data = vf.collect(CORRIDOR, 2000, seed=0)
    assert set(data.state[data.action == "jump"]) == {1}
    assert data.behavior_probability == pytest.approx(np.where(data.state == 1, 1 / 3, 1 / 2))
    assert set(data.cost) == {1}
    assert data.episode[-1] == data.terminated[:-1].sum()


@pytest.mark.parametrize(
    "policy",
    [
        ["right"] * 5,
        dict.fromkeys(range(5), "right"),
        lambda state: "right",
        lambda _: [0, 1, 0],
        [0.0, 1.0, 0.0],
    ],
)
def test_a_policy_is_a_table_a_dict_or_a_function(policy):
    score = vf.evaluate(policy, CORRIDOR, 1000)
    assert score.estimate == pytest.approx(2.5, abs=0.12)


def test_a_policy_that_never_ends_is_stopped_and_says_so():
    score = vf.evaluate(["left"] * 5, CORRIDOR, 3)
    assert score.estimate == 100_000
    assert "3 of 3 episodes were stopped at the cap of 100,000 steps" in score.note


def test_a_policy_that_breaks_the_mask_is_refused():
    with pytest.raises(vf.InputError, match="only forbidden actions"):
        vf.evaluate(lambda _: "jump", CORRIDOR)


def gives_nan(state, action, random):
    state[0] = np.nan
    return 0.0, False


def reads_too_far(state, action, random):
    return state[5], False


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (gives_nan, "NaN or infinity in the state"),
        (reads_too_far, "raised an exception at step 1"),
        (lambda state, action, random: 1.0, r"returns \(reward, terminated\)"),
    ],
)
def test_a_broken_simulator_is_told_what_is_wrong(broken, message):
    with pytest.raises(vf.InputError, match=message):
        vf.collect(corridor(step=broken), 10)
