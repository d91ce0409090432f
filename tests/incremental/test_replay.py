import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit.features.lookup import Lookup

RANDOM = np.random.default_rng(0)
MDP = vf.FiniteMDP(RANDOM.dirichlet(np.ones(6), (6, 2)), RANDOM.normal(1, 1, (6, 2)), 0.8, terminal=5)
FEATURES = Lookup(np.column_stack([np.ones(6), RANDOM.normal(size=(6, 2))]))
TABLE = Lookup(np.eye(6))
STATES = np.arange(5)


@pytest.fixture(scope="module")
def data():
    return vf.collect(MDP, episodes=40, seed=0)


@pytest.mark.parametrize(
    ("replayed", "solved", "settings"),
    [
        (vf.TD, vf.LSTD, {}),
        (vf.TD, vf.LSTD, {"trace_decay": 0.7}),
        (vf.TD, vf.LSTD, {"target_policy": [0.3, 0.7]}),
        (vf.MonteCarlo, vf.LSMC, {}),
        (vf.QLearning, vf.LSPI, {}),
    ],
)
def test_replay_tends_to_the_least_squares_answer(data, replayed, solved, settings):
    answer = solved(FEATURES, discount=0.8, **settings).fit(data).weights_
    learner = replayed(FEATURES, discount=0.8, seed=0, **settings)
    errors = [abs(vf.Replay(learner, passes=passes).fit(data).weights_ - answer).max() for passes in (20, None)]
    assert errors[1] < min(errors[0] / 10, 0.002)
    assert not hasattr(learner, "states_")


@pytest.mark.parametrize(("flag", "value"), [("truncated", 10), ("terminated", 1)])
def test_only_termination_stops_the_bootstrap(flag, value):
    loop = vf.Transitions(state=[0] * 5, reward=1.0, next_state=[0] * 5, **{flag: True})
    assert vf.Replay(vf.TD(TABLE, discount=0.9)).fit(loop).state_values(0) == pytest.approx(value, abs=1e-3)


def test_no_target_uses_an_action_that_is_closed_or_has_no_data():
    columns = {"state": [0, 1, 1], "action": [0, 0, 1], "cost": [1.0, 5.0, 2.0], "next_state": [1, 2, 2]}
    masks = [[True, False, True]] * 3
    rows = vf.Transitions(**columns, terminated=[False, True, True], next_allowed=masks, actions=3)
    model = vf.Replay(vf.QLearning(TABLE, discount=0.5)).fit(rows)
    assert model.action_values(0)[0] == pytest.approx(1 + 0.5 * 5, abs=1e-3)
    assert model.act(1) == 1


def test_the_buffer_forgets_all_but_its_last_transitions():
    rows = vf.Transitions(state=[0] * 400, reward=[7.0] * 200 + [1.0] * 200, next_state=[0] * 400, terminated=True)
    model = vf.Replay(vf.TD(TABLE, discount=0.9, step_size=0.01), capacity=50, batch_size=32, every=2).partial_fit(rows)
    assert model.state_values(0) == pytest.approx(1, abs=1e-6)
    assert (model.steps_, model.replayed_) == (400, 200 * 32)


@pytest.mark.parametrize("kind", [vf.Sarsa, vf.MonteCarlo])
@given(cut=st.integers(1, 99), capacity=st.sampled_from([1, 2, 7, 1000]), trace_decay=st.sampled_from([0.0, 0.9]))
def test_a_stream_may_be_split_and_saved_anywhere(data, tmp_path, kind, cut, capacity, trace_decay):
    def model():
        traced = {"trace_decay": trace_decay, "actions": 2} if kind is vf.Sarsa else {}
        return vf.Replay(kind(FEATURES, discount=0.8, step_size=0.01, seed=0, **traced), capacity, 5)

    model().partial_fit(data[:cut]).save(tmp_path / "model.vf")
    resumed = vf.load(tmp_path / "model.vf").partial_fit(data[cut:100])
    assert resumed.weights_ == pytest.approx(model().partial_fit(data[:100]).weights_, abs=1e-9)


def test_single_updates_equal_one_call(data):
    single, whole = (vf.Replay(vf.QLearning(FEATURES, discount=0.8, actions=2, seed=0), 30) for _ in range(2))
    for row in zip(data.state, data.action, data.reward, data.next_state, data.terminated, strict=True):
        single.update(*row)
    assert single.weights_ == pytest.approx(whole.partial_fit(data).weights_, abs=1e-9)


def test_replay_while_acting_finds_the_best_values():
    model = vf.Replay(vf.QLearning(TABLE, exploration=0.5, seed=0)).learn(MDP, 50_000)
    assert model.state_values(STATES) == pytest.approx(MDP.optimal_values()[STATES], abs=0.1)
    assert (model.act(STATES) == MDP.optimal_policy()[STATES]).all()
    assert len(model.history_) > 1000


def test_replay_does_not_hide_divergence():
    rows = vf.Transitions(state=[0, 0, 0, 1], reward=0.0, next_state=[1] * 4, truncated=True)
    model = vf.Replay(vf.TD(Lookup([[1.0], [2.0]]), discount=0.99, initial_weights=1.0))
    with pytest.raises(vf.DivergenceError, match="TD"):
        model.fit(rows)
    assert np.isfinite(model.weights_).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": vf.LSTD()}, "incremental learner"),
        ({"capacity": 0}, "capacity"),
        ({"capacity": 10**12}, "too large"),
        ({"batch_size": 10**9}, "batch_size"),
        ({"every": 0}, "every"),
        ({"passes": 1.5}, "passes"),
        ({"target_every": 10}, "needs a Network"),
    ],
)
def test_bad_settings_are_named(data, settings, message):
    with pytest.raises(vf.InputError, match=message):
        vf.Replay(**{"learner": vf.TD(TABLE, discount=0.9)} | settings).fit(data)
