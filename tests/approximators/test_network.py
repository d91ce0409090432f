import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit.core.states import StateSpace


def network(hidden=(4, 3), activation="tanh", optimizer="sgd"):
    return vf.Network(hidden, activation, optimizer, low=[-1, 0], high=[3, 50], precision="double")


def outputs(fitted, weights, state):
    """The network in plain NumPy."""
    for layer in fitted.layers(weights):
        state = state @ layer.weights + layer.biases
        state = {"relu": np.maximum(state, 0), "tanh": np.tanh(state), "identity": state}[layer.activation]
    return state


def slope(function, weights, direction, nudge=1e-5):
    return (function(weights + nudge * direction) - function(weights - nudge * direction)) / (2 * nudge)


def gradient(fitted, weights, state, action=0):
    return np.array([slope(lambda w: outputs(fitted, w, state)[action], weights, one) for one in np.eye(len(weights))])


def episode(rows=6, **more):
    random = np.random.default_rng(0)
    points = random.random((rows + 1, 2)) * [4, 50] - [1, 0]
    columns = {"action": np.arange(rows) % 2, "terminated": np.arange(rows) == rows - 1}
    return vf.Transitions(state=points[:-1], next_state=points[1:], reward=random.normal(size=rows), **columns | more)


def start(actions, **settings):
    fitted = network(**settings).fitted(StateSpace.unbounded((2,)), actions=actions)
    return fitted, np.random.default_rng(1).normal(0, 0.7, len(fitted.store().weights))


@given(
    hidden=st.lists(st.integers(1, 5), max_size=3),
    activation=st.sampled_from(["relu", "tanh"]),
    actions=st.integers(1, 3),
)
def test_value_gradient_and_curvature_agree_with_finite_differences(hidden, activation, actions):
    fitted, weights = start(actions, hidden=hidden, activation=activation)
    store, row, state, action = fitted.store(), fitted.row(), np.array([0.3, 40.0]), actions - 1
    row.state[:] = state
    assert fitted.link().call("run", row)

    def compiled_gradient(at):
        store.write(at)
        assert store.call("value", row, action) == pytest.approx(outputs(fitted, at, state)[action])
        store.call("differentiate", row, action)
        return store.gradient.copy()

    direction = np.random.default_rng(2).normal(size=len(weights))
    product = slope(compiled_gradient, weights, direction, 1e-6)
    assert compiled_gradient(weights) == pytest.approx(gradient(fitted, weights, state, action), abs=1e-7)
    store.call("curve", row, action, direction)
    assert store.gradient == pytest.approx(product, abs=1e-6)


@pytest.mark.parametrize("kind", [vf.TD, vf.Sarsa, vf.QLearning])
def test_a_pass_is_the_textbook_rule_with_gradients_for_features(kind):
    data, (fitted, weights) = episode(), start(1 if kind is vf.TD else 2)
    model = kind(network(), discount=0.9, trace_decay=0.8, step_size=0.1, initial_weights=weights).fit(data)
    actions, trace = np.append(data.action, 0) * (kind is not vf.TD), 0.0
    for t in range(len(data)):
        here, there = (outputs(fitted, weights, each[t]) for each in (data.state, data.next_state))
        following = there.max() if kind is vf.QLearning else there[actions[t + 1]]
        kept = kind is not vf.QLearning or actions[t] == here.argmax()
        trace = 0.9 * 0.8 * kept * trace + gradient(fitted, weights, data.state[t], actions[t])
        weights = weights + 0.1 * (data.reward[t] + 0.9 * following * ~data.terminated[t] - here[actions[t]]) * trace
    assert model.weights_ == pytest.approx(weights, abs=1e-7)


def test_gradient_td_is_maeis_non_linear_rule():
    data, (fitted, weights) = episode(ratio=[1.0, 0.5, 2.0, 1.5, 0.7, 1.0]), start(1)
    model = vf.GradientTD(network(), discount=0.9, step_size=0.05, helper_step_size=0.1, initial_weights=weights)
    helper = 0 * weights
    for t in range(len(data)):
        ends, ratio, discount = (data.state[t], data.next_state[t]), data.ratio[t], 0.9 * ~data.terminated[t]
        (value, following), (x, next_x) = ([each(fitted, weights, end) for end in ends] for each in (outputs, gradient))
        error = ratio * (data.reward[t] + discount * following - value)
        curved = slope(lambda w, state=ends[0]: gradient(fitted, w, state), weights, helper, 1e-3)
        weights = weights + 0.05 * (
            error * x - ratio * discount * (x @ helper) * next_x - (error - x @ helper) * curved
        )
        helper = helper + 0.1 * (error - x @ helper) * x
    assert model.fit(data).weights_ == pytest.approx(weights, abs=1e-6)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_replay_with_a_target_network_is_dqn(optimizer):
    """Each batch is the whole set, so the order of draws does not matter. Rewards of size 1 leave Adam unscaled."""
    allowed = np.array([[True, True], [True, False], [False, True]] * 2)
    data, (fitted, weights) = episode(next_allowed=allowed), start(2, activation="relu")
    data.reward = np.sign(data.reward)
    learner = vf.QLearning(network((4, 3), "relu", optimizer), discount=0.9, step_size=0.01, initial_weights=weights)
    model = vf.Replay(learner, batch_size=6, target_every=3, passes=7).fit(data)
    mean = square = 0.0
    for update in range(7):
        if update % 3 == 0:
            following = np.where(allowed, outputs(fitted, weights, data.next_state), -np.inf).max(axis=1)
        errors = data.reward + 0.9 * following * ~data.terminated
        errors = errors - outputs(fitted, weights, data.state)[np.arange(6), data.action]
        change = errors @ [gradient(fitted, weights, *pair) for pair in zip(data.state, data.action, strict=True)] / 6
        if optimizer == "adam":
            mean, square = 0.9 * mean + 0.1 * change, 0.999 * square + 0.001 * change**2
            change = np.sqrt(1 - 0.999 ** (update + 1)) / (1 - 0.9 ** (update + 1)) * mean / (np.sqrt(square) + 1e-8)
        weights = weights + 0.01 * change
    assert model.weights_ == pytest.approx(weights, abs=1e-5)


@pytest.mark.parametrize("replayed", [False, True])
def test_units_and_costs_change_nothing_but_the_scale_of_values(replayed):
    def values(stretch, **paid):
        data = episode(200)
        ends = {"state": stretch * data.state, "next_state": stretch * data.next_state}
        model = vf.QLearning(vf.Network(8, precision="double"), discount=0.9, seed=0)
        model = vf.Replay(model, passes=2) if replayed else model
        return model.fit(vf.Transitions(**ends, action=data.action, **paid)).action_values(ends["state"])

    reward = episode(200).reward
    plain = values(1.0, reward=reward)
    assert np.ptp(plain) > 0
    assert values(1e4, reward=1e6 * reward) == pytest.approx(1e6 * plain, rel=1e-5, abs=1e-2)
    assert values(1.0, cost=-reward) == pytest.approx(-plain)


def test_defaults_find_the_values_of_a_walk_whose_states_are_numbers():
    walk = vf.FiniteMDP(np.random.default_rng(0).dirichlet(np.ones(5), 5), [0.0, 3.0, -2.0, 1.0, 0.0], 0.5)
    model = vf.TD(vf.Network(16, precision="double"), seed=0).learn(walk, 200_000)
    assert model.state_values(np.arange(5)) == pytest.approx(walk.state_values(), abs=0.2)


@pytest.mark.parametrize("replayed", [False, True])
def test_a_saved_network_goes_on_as_if_it_had_not_stopped(replayed, tmp_path):
    def learner():
        model = vf.QLearning(network(optimizer="adam"), discount=0.9, seed=0)
        return vf.Replay(model, 50, 4, warmup=10, target_every=4) if replayed else model

    data = episode(200)
    learner().partial_fit(data[:77]).save(tmp_path / "model.vf")
    model = vf.load(tmp_path / "model.vf").partial_fit(data[77:])
    assert np.array_equal(model.weights_, learner().partial_fit(data).weights_)


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("step_size", [1e3, 1e300])
def test_a_network_that_blows_up_says_so_and_stays_finite(replayed, optimizer, step_size):
    model = vf.QLearning(network((4, 3), "relu", optimizer), discount=0.99, step_size=step_size, seed=0)
    model, data = vf.Replay(model, passes=20) if replayed else model, episode(200)
    with pytest.raises(vf.DivergenceError):
        model.fit(data)
    assert np.isfinite(model.action_values(data.state)).all()


@pytest.mark.parametrize("scale", [0, 1e-200, 1e-20, 1e20, 1e100])
def test_single_precision_never_overflows_into_the_weights(scale):
    model = vf.Replay(vf.QLearning(vf.Network(8), seed=0), warmup=0)
    with contextlib.suppress(vf.DivergenceError):
        model.learn(vf.FiniteMDP(np.full((2, 2, 2), 0.5), scale * np.eye(2), 0.9), 500)
    assert np.isfinite(model.weights_).all()


def test_inputs_are_scaled_by_the_spread_of_the_states_and_not_by_loose_bounds():
    data = episode(1000, states=StateSpace.of([[0.0, 0.0]]))
    data.states.low[:], data.states.high[:] = [-20, -200], [20, 200]
    fitted = vf.TD(vf.Network(8, precision="double"), discount=0.9).fit(data).features_
    assert (fitted.low_ + fitted.high_) / 2 == pytest.approx(data.state.mean(axis=0))
    assert fitted.high_ - fitted.low_ == pytest.approx(3 * data.state.std(axis=0))


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ({"hidden": (8, 0)}, {}, "hidden"),
        ({"hidden": (10**6, 10**6)}, {}, "too large"),
        ({"activation": "sigmoid"}, {}, "tanh"),
        ({"optimizer": "lbfgs"}, {}, "adam"),
        ({}, {"trace": "true-online"}, "linear features only"),
        ({}, {"initial_weights": [1.0, 2.0]}, "initial_weights"),
    ],
)
def test_bad_settings_are_named(shape, settings, message):
    with pytest.raises(vf.InputError, match=message):
        vf.TD(vf.Network(**shape), discount=0.9, **settings).fit(episode())
