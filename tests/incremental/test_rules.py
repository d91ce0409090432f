"""The rules against their equations in plain NumPy, against each other, and against exact values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import valuefit as vf
from valuefit.features import Function, Identity, OneHot, Tiles
from valuefit.problems import RandomWalk


def stream(seed, rows=300, end=0.05):
    """Random episodes of points in the unit square."""
    random = np.random.default_rng(seed)
    points, terminated = random.random((rows + 1, 2)), random.random(rows) < end
    terminated[-1] = True
    actions = random.permutation(np.arange(rows) % 3)
    return vf.Transitions(
        state=points[:-1], action=actions, reward=random.normal(size=rows), next_state=points[1:], terminated=terminated
    )


FAMILIES = {"sparse": Tiles(4, 3, 0, 1), "hashed": Tiles(4, 3, 0, 1, size=11), "dense": vf.features.Fourier(2, 0, 1)}


def matrices(family, data):
    both = (FAMILIES[family].transform(states) for states in (data.state, data.next_state))
    return [each.toarray() if sparse.issparse(each) else each for each in both]


def textbook_control(method, x, next_x, data, gamma, lam, alpha, epsilon, replacing):
    w, z = np.zeros((2, 3, x.shape[1]))
    for t, action in enumerate(data.action):
        now, ahead = w @ x[t], w @ next_x[t]
        following = {
            vf.Sarsa: ahead[data.action[(t + 1) % len(data)]],
            vf.QLearning: ahead.max(),
            vf.ExpectedSarsa: (1 - epsilon) * ahead.max() + epsilon * ahead.mean(),
        }[method]
        error = data.reward[t] + gamma * following * (not data.terminated[t]) - now[action]
        z *= gamma * lam * (method is not vf.QLearning or now[action] == now.max())
        z[action] = np.where(x[t] > 0, 1, z[action]) if replacing else z[action] + x[t]
        w += alpha * error * z
        z *= not data.terminated[t]
    return w


@pytest.mark.parametrize("method", [vf.Sarsa, vf.ExpectedSarsa, vf.QLearning])
@pytest.mark.parametrize(
    ("family", "trace"),
    [("sparse", "accumulating"), ("sparse", "replacing"), ("hashed", "accumulating"), ("dense", "accumulating")],
)
@pytest.mark.parametrize("lam", [0, 0.05, 0.9, 1])
def test_control_follows_its_equations(method, family, trace, lam):
    data = stream(1, 600, end=0.01)
    agent = method(FAMILIES[family], discount=0.95, trace_decay=lam, step_size=0.005, exploration=0.2, trace=trace)
    expected = textbook_control(method, *matrices(family, data), data, 0.95, lam, 0.005, 0.2, trace == "replacing")
    assert agent.fit(data).weights_ == pytest.approx(expected, abs=1e-9)


def lambda_returns(reward, next_value, gamma, lam):
    returns = [reward[-1] + gamma * next_value[-1]]
    for r, v in zip(reward[-2::-1], next_value[-2::-1], strict=True):
        returns.append(r + gamma * ((1 - lam) * v + lam * returns[-1]))
    return returns[::-1]


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 1000), lam=st.floats(0, 1))
def test_true_online_equals_the_online_lambda_return_algorithm(family, seed, lam):
    data, gamma, alpha = stream(seed, 25, end=0), 0.9, 0.05
    x, next_x = matrices(family, data)
    w, next_values = np.zeros(x.shape[1]), []
    for horizon in range(1, len(data) + 1):
        next_values.append(w @ next_x[horizon - 1] * (horizon < len(data)))
        w = np.zeros_like(w)
        for t, target in enumerate(lambda_returns(data.reward[:horizon], next_values, gamma, lam)):
            w += alpha * (target - w @ x[t]) * x[t]
    learner = vf.TD(FAMILIES[family], discount=gamma, trace_decay=lam, step_size=alpha, trace="true-online")
    assert learner.fit(data).weights_ == pytest.approx(w, abs=1e-9)


@pytest.mark.parametrize("method", [vf.TD, vf.Sarsa, vf.ExpectedSarsa, vf.QLearning])
@pytest.mark.parametrize("trace", ["forward", "true-online"])
def test_all_views_agree_as_the_step_size_vanishes(method, trace):
    data, alpha = stream(2), 1e-8
    start = np.random.default_rng(0).normal(size=64 * (1 if method is vf.TD else 3))

    def direction(view):
        learner = method(
            FAMILIES["sparse"], discount=0.9, trace_decay=0.8, step_size=alpha, trace=view, initial_weights=start
        )
        return (
            learner.set_params(**{} if method is vf.TD else {"exploration": 0.1}).fit(data).weights_.ravel() - start
        ) / alpha

    assert direction(trace) == pytest.approx(direction("accumulating"), abs=1e-2)


def test_monte_carlo_moves_towards_returns():
    data = stream(3, 40, end=0)
    x, w = matrices("dense", data)[0], np.zeros(9)
    for t in range(40):
        w += 0.1 * (data.reward[t:] @ 0.9 ** np.arange(40 - t) - w @ x[t]) * x[t]
    assert vf.MonteCarlo(FAMILIES["dense"], discount=0.9, step_size=0.1).fit(data).weights_ == pytest.approx(w)


def test_monte_carlo_closes_an_open_stream_with_the_last_value():
    data = vf.Transitions(state=[0, 1], reward=[1, 1], next_state=[1, 2])
    learner = vf.MonteCarlo(OneHot(3), discount=0.5, step_size=1, initial_weights=[0, 0, 8]).fit(data)
    assert learner.weights_.tolist() == [3.5, 5, 8]


def test_joint_features_that_spell_out_the_blocks_equal_the_blocks():
    def blocks(state, action):
        out = np.zeros(6)
        out[2 * action : 2 * action + 2] = state
        return out

    settings = {"discount": 0.9, "trace_decay": 0.5, "step_size": 0.05}
    joint = vf.QLearning(Function(blocks, joint=True), **settings).fit(stream(4))
    assert joint.weights_ == pytest.approx(vf.QLearning(Identity(), **settings).fit(stream(4)).weights_.ravel())


@pytest.mark.parametrize("learner", [vf.TD(seed=0), vf.TD(trace_decay=0.8, seed=0), vf.MonteCarlo(seed=0)], ids=repr)
def test_defaults_find_the_random_walks_values(learner):
    walk = RandomWalk(7)
    assert learner.learn(walk, 500_000).state_values(range(7)) == pytest.approx(walk.true_values(), abs=0.1)
    assert learner.history_.lengths.mean() == pytest.approx(16, rel=0.05)


def test_the_adaptive_step_size_keeps_the_fixed_point_with_unequal_features():
    random = np.random.default_rng(0)
    x = np.where(random.random(200_001) < 0.5, 1.0, 5.0)
    data = vf.Transitions(state=x[:-1], reward=1.0, next_state=x[1:])
    fixed_point = x.mean() / np.mean(x[:-1] * (x[:-1] - 0.9 * x[1:]))
    assert vf.TD(Identity(), discount=0.9).fit(data).weights_[0] == pytest.approx(fixed_point, rel=0.06)


@pytest.mark.parametrize("target", [None, [0.25, 0.75]])
def test_the_q_of_a_given_policy(target):
    """One state; action 1 pays 1. So V = π(1) / (1 − γ), and Q = reward + γ V."""
    action = np.random.default_rng(0).integers(2, size=200_000)
    data = vf.Transitions(state=0 * action, action=action, reward=action, next_state=0 * action)
    learner = vf.TD(OneHot(1), discount=0.5, trace_decay=0.5, of="actions", target_policy=target).fit(data)
    value = (0.5 if target is None else 0.75) / 0.5
    assert learner.action_values(0) == pytest.approx([0.5 * value, 1 + 0.5 * value], abs=0.03)


def test_a_schedule_is_followed_step_by_step():
    data = vf.Transitions(state=range(6), reward=1.0, next_state=range(6), terminated=True)
    learner = vf.TD(OneHot(6), discount=1, step_size=vf.Schedule(1.0, 0.2, steps=4)).fit(data)
    assert learner.weights_ == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0.2])
