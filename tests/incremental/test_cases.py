"""Small inputs that other libraries got wrong, through arrays and through single updates."""

import numpy as np
import pytest
from scipy import sparse

import valuefit as vf
from valuefit.features import Identity, OneHot, Tiles

TRACES = ["accumulating", "replacing", "true-online", "forward"]
CONTROL = [vf.Sarsa, vf.ExpectedSarsa, vf.QLearning, vf.MonteCarloControl]


def by_arrays(learner, **columns):
    return learner.fit(vf.Transitions(**columns))


def by_updates(learner, **columns):
    for row in zip(*columns.values(), strict=True):
        learner.update(**dict(zip(columns, row, strict=True)))
    return learner


@pytest.fixture(params=[by_arrays, by_updates])
def teach(request):
    return request.param


@pytest.mark.parametrize("method", [vf.TD, vf.MonteCarlo, *CONTROL])
def test_a_time_limit_is_not_the_end(method, teach):
    rows = 1500
    learner = method(OneHot(1), discount=0.9, step_size=0.2, actions=1)
    stay = {"state": [0] * rows, "action": [0] * rows, "reward": [1.0] * rows, "next_state": [0] * rows}
    assert teach(learner, **stay, truncated=np.arange(rows) % 5 == 4).state_values(0) == pytest.approx(10)


@pytest.mark.parametrize("method", [vf.TD, vf.MonteCarlo, *CONTROL])
def test_no_bootstrap_from_a_terminal_state(method, teach):
    learner = method(OneHot(1), discount=0.99, step_size=0.5, actions=1)
    stay = {"state": [0] * 60, "action": [0] * 60, "reward": [1.0] * 60, "next_state": [0] * 60}
    assert teach(learner, **stay, terminated=[True] * 60).state_values(0) == pytest.approx(1)


@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"state": [0, 1, 2], "next_state": [1, 2, 2], "reward": [0, 0, 1], "terminated": [0, 0, 1]}, [0.1] * 3),
        ({"state": [0, 2], "next_state": [1, 2], "truncated": [True, False]}, [0, 0, 0.1]),
        ({"state": [0, 1], "next_state": [1, 1], "truncated": [True, False]}, [0, 0.1, 0]),
        ({"state": [0, 2], "next_state": [1, 2]}, [0, 0, 0.1]),
        ({"state": [0, 1], "next_state": [1, 1], "episode": ["a", "b"]}, [0, 0.1, 0]),
    ],
)  # fmt: skip
def test_the_trace_is_cut_where_it_should_be_and_nowhere_else(trace, columns, expected, teach):
    learner = vf.TD(OneHot(3), discount=1, trace_decay=1, step_size=0.1, trace=trace)
    ending = {"reward": [0, 1], "terminated": [False, True]}
    assert teach(learner, **ending | columns).weights_ == pytest.approx(expected)


def test_the_trace_is_on_the_action_taken(teach):
    learner = vf.Sarsa(OneHot(2), discount=0.9, trace_decay=0.8, step_size=0.1, actions=2)
    teach(learner, state=[0, 1], action=[0, 1], reward=[0, 1], next_state=[1, 1], terminated=[False, True])
    assert learner.action_values([0, 1]) == pytest.approx(np.array([[0.072, 0], [0, 0.1]]))


def test_a_ratio_is_applied_once(teach):
    learner = vf.TD(OneHot(2), discount=1, trace_decay=1, step_size=1)
    teach(learner, state=[0, 1], reward=[0, 1], next_state=[1, 1], terminated=[False, True], ratio=[2, 0.5])
    assert learner.weights_ == pytest.approx([1, 0.5])


def test_an_episode_shorter_than_the_look_ahead(teach):
    learner = vf.TD(OneHot(2), discount=0.9, trace_decay=1, step_size=1, trace="forward")
    teach(learner, state=[0, 1], reward=[0, 1], next_state=[1, 1], terminated=[False, True])
    assert learner.weights_ == pytest.approx([0.9, 1])


def test_ties_are_random_while_learning_and_fixed_afterwards():
    agent = vf.QLearning(OneHot(1), actions=3, exploration=0, seed=0)
    taken = [agent.act(0, explore=True) for _ in range(3000)]
    assert np.bincount(taken) / 3000 == pytest.approx([1 / 3] * 3, abs=0.03)
    assert {agent.act(0) for _ in range(20)} == {0}


@pytest.mark.parametrize("method", [vf.Sarsa, vf.ExpectedSarsa, vf.QLearning])
def test_a_forbidden_action_is_never_chosen_nor_in_a_target(method, teach):
    weights, mask = [[0, 1], [0, 100]], np.array([True, False])
    agent = method(OneHot(2), discount=1, step_size=1, exploration=0.5, actions=2, initial_weights=weights, seed=0)
    rows = {"state": [0, 0], "action": [0, 0], "reward": [0, 0], "next_state": [1, 1], "truncated": [True, True]}
    assert teach(agent, **rows, next_allowed=[mask, mask]).action_values(0)[0] == 1
    assert {agent.act(1, explore=True, allowed=mask) for _ in range(50)} == {0}
    assert 1 in {agent.act(1, explore=True) for _ in range(50)}
    assert (agent.act(1, allowed=mask), agent.act(1)) == (0, 1)


@pytest.mark.parametrize("trace", TRACES)
def test_the_users_own_features_dense_or_sparse(trace):
    random = np.random.default_rng(0)
    rows, reward = (random.random((401, 300)) < np.linspace(0.01, 0.1, 401)[:, None]) * 1.0, random.normal(size=400)

    def data(form, part=slice(None)):
        return vf.Transitions(state=form(rows[:-1][part]), next_state=form(rows[1:][part]), reward=reward[part])

    def make():
        return vf.TD(discount=0.9, trace_decay=0.7, step_size=0.01, trace=trace)

    expected = make().fit(data(np.asarray))
    in_pieces = make().fit(data(sparse.csr_matrix, slice(100))).partial_fit(data(sparse.csr_array, slice(100, 300)))
    for i in range(300, 400):
        in_pieces.update(
            state=sparse.csr_array(rows[[i]]), reward=reward[i], next_state=sparse.csr_array(rows[[i + 1]])
        )
    assert expected.weights_.shape == (300,)
    assert in_pieces.weights_ == pytest.approx(expected.weights_, abs=1e-9)
    assert in_pieces.state_values(sparse.csr_array(rows)) == pytest.approx(rows @ expected.weights_)


@pytest.mark.parametrize("trace", ["accumulating", "true-online", "forward"])
def test_divergence_is_an_error_and_the_weights_stay_finite(trace, teach):
    learner = vf.TD(Identity(), discount=0.5, trace_decay=0.5, step_size=5, trace=trace)
    with pytest.raises(vf.DivergenceError, match=r"(?s)step \d+.*step.size"):
        teach(learner, state=[2.0] * 999, reward=[1.0] * 999, next_state=[2.0] * 999, terminated=[True] * 999)
    assert np.isfinite(learner.weights_).all()


def test_costs_turn_every_sign(teach):
    agent = vf.QLearning(OneHot(1), discount=0.9, step_size=0.5, actions=["cheap", "dear"], initial_weights=1)
    teach(
        agent,
        state=[0] * 3,
        action=["cheap", "dear", "dear"],
        cost=[3, 5, 5],
        next_state=[0] * 3,
        terminated=[True] * 3,
    )
    assert agent.weights_.tolist() == [[2], [4]]
    assert (agent.act(0), agent.state_values(0)) == ("cheap", 2)
    with pytest.raises(vf.InputError, match="do not mix"):
        agent.update(state=0, action="cheap", reward=1, next_state=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": np.array([np.nan, 0.0])}, "state is NaN"),
        ({"next_state": np.array([0.0, np.inf])}, "next_state is inf"),
        ({"reward": np.nan}, "reward is NaN"),
        ({"reward": None}, "reward= or cost="),
        ({"state": np.zeros(3)}, r"shape \(3,\)"),
        ({"state": 0.5}, "shape"),
        ({"state": np.zeros((2, 2))}, "one transition"),
        ({"action": 7}, "action is 7"),
        ({"terminated": 0.5}, "true or false"),
        ({"next_allowed": np.array([False, False])}, "permits no action"),
        ({"rewards": 1}, "Did you mean 'reward'"),
    ],
)
def test_a_bad_update_is_named_and_changes_nothing(change, message):
    good = {"state": np.zeros(2), "action": 1, "reward": 1.0, "next_state": np.zeros(2)}
    harmed, spared = (vf.Sarsa(Tiles(low=0, high=1), actions=2, seed=0).update(**good).update(**good) for _ in "ab")
    with pytest.raises(vf.InputError, match=message):
        harmed.update(**good | change)
    assert np.array_equal(harmed.update(**good).weights_, spared.update(**good).weights_)


def test_a_failed_fit_keeps_what_was_learned():
    learner = by_arrays(vf.TD(OneHot(2), discount=0, step_size=1), state=[0], reward=[3], next_state=[1])
    for method in (learner.fit, learner.partial_fit):
        with pytest.raises(vf.InputError, match="row 1"):
            method(vf.Transitions(state=[0, 9], reward=[1, 1], next_state=[1, 1]))
    assert learner.weights_.tolist() == [3, 0]


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (vf.TD(OneHot(2)), "needs discount"),
        (vf.TD(OneHot(2), discount=1.5), "discount must be"),
        (vf.TD(OneHot(2), discount=1, step_size=-1), "step_size must be"),
        (vf.TD(OneHot(2), discount=1, trace="dutch"), "Unknown trace"),
        (vf.TD(vf.features.Fourier(2, 0, 1), discount=1, trace="replacing"), "all 0 or 1"),
        (vf.MonteCarlo(OneHot(2), discount=1, trace="replacing"), "cannot use replacing"),
        (vf.TD(Tiles(), discount=1), "low= and high="),
        (vf.TD(OneHot(2), discount=1, initial_weights=[1, 2, 3]), "initial_weights"),
        (vf.Sarsa(OneHot(2)), "actions="),
    ],
)
def test_bad_settings_are_named(learner, message):
    with pytest.raises(vf.InputError, match=message):
        learner.update(state=0, action=0, reward=1, next_state=1)
