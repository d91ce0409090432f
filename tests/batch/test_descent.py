import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit.batch import optimality
from valuefit.batch.objectives import Nonlinear
from valuefit.features import Identity, OneHot, Tiles


def regression(seed, rows=40):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, 3)) * [1, 2, 3], random.normal(size=rows)


@given(seed=st.integers(0, 999), unit=st.sampled_from([1e-8, 1, 1e8]), scale=st.sampled_from([1e-8, 1, 1e8]))
def test_a_line_search_finds_the_least_squares_weights_in_any_units(seed, unit, scale):
    states, targets = regression(seed)
    model = vf.Descent(Identity()).fit(states * unit, targets * scale)
    np.testing.assert_allclose(model.weights_ * unit / scale, np.linalg.lstsq(states, targets)[0], atol=1e-5)
    np.testing.assert_allclose(model.optimality_.curvature, np.linalg.eigvalsh(states.T @ states / 40)[::2] * unit**2)
    assert model.optimality_.verdict == "strict global minimum"


def test_each_kind_of_step_is_the_textbooks():
    states, targets = regression(0)
    hessian, pull = states.T @ states / 40, states.T @ targets / 40
    for settings, factor in (
        ({"step_size": 0.05}, lambda slope: 0.05),
        ({"step_size": 0.05, "direction": "normalized"}, lambda slope: 0.05 / np.linalg.norm(slope)),
        ({}, lambda slope: slope @ slope / (slope @ hessian @ slope)),
    ):
        model, weights = vf.Descent(Identity(), max_iterations=5, initial_weights=1, **settings), np.ones(3)
        for _ in range(5):
            weights = weights - factor(slope := hessian @ weights - pull) * slope
        np.testing.assert_allclose(model.fit(states, targets).weights_, weights)
        assert model.losses_[-1] == pytest.approx(np.mean((states @ weights - targets) ** 2) / 2)
        assert (model.status_, model.iterations_, model.optimality_.verdict) == ("capped", 5, "not stationary")


def test_a_feature_in_tiny_units_is_not_taken_for_fitted():
    states, targets = regression(0)
    assert not vf.Descent(Identity(), max_iterations=300).fit(states * [1, 1, 1e-9], targets).optimality_.stationary


@pytest.mark.parametrize("most", [2000, 2])
def test_redundant_features_give_a_minimum_that_is_not_strict(most, monkeypatch):
    monkeypatch.setattr(optimality, "_MOST_LINEAR", most)
    states, targets = regression(0, 200)
    model, solved = (kind(Tiles(2, 3)).fit(states[:, 0], targets) for kind in (vf.Descent, vf.LSMC))
    np.testing.assert_allclose(model.state_values(states[:, 0]), solved.state_values(states[:, 0]), atol=1e-3)
    assert model.optimality_.verdict == "global minimum"


def test_a_step_past_two_over_the_curvature_diverges_and_says_so():
    assert vf.Descent(Identity(), step_size=0.49).fit([2.0], [1.0]).weights_ == pytest.approx([0.5])
    model = vf.Descent(Identity(), step_size=0.51)
    with pytest.raises(vf.DivergenceError, match=r"Past 0\.5, "):
        model.fit([2.0], [1.0])
    assert np.isfinite(model.weights_).all()


def product(weights, state):
    return weights[0] * weights[1] * state[0] + weights[0] ** 2


def product_gradient(weights, state):
    return np.array([weights[1] * state[0] + 2 * weights[0], weights[0] * state[0]])


def test_a_saddle_is_told_from_a_minimum():
    states = np.linspace(-1, 1, 9)
    uncompiled = map(functools.partial, (product, product_gradient))
    model = vf.Descent(vf.Differentiable(*uncompiled, [0.0, 0.0])).fit(states, 4 + 6 * states)
    assert (model.iterations_, model.optimality_.verdict) == (0, "not a minimum")
    crossed = -6 * np.mean(states**2)
    assert model.optimality_.curvature == pytest.approx(np.linalg.eigvalsh([[-8, crossed], [crossed, 0]]))
    assert model.set_params(initial_weights=1).fit(states, 4 + 6 * states).weights_ == pytest.approx([2, 3], abs=1e-4)
    assert model.optimality_.verdict == "strict local minimum"


def test_a_network_fits_a_curve_and_its_curvature_is_that_of_its_gradient(monkeypatch):
    states, network = np.linspace(-2, 2, 40), vf.Network(6, "tanh", precision="double")
    model = vf.Descent(network, seed=0).fit(states, np.sin(states))
    assert abs(model.state_values(states) - np.sin(states)).max() < 0.1
    assert (np.diff(model.losses_) < 0).all()
    objective = Nonlinear(vf.Transitions(state=states, next_state=states, reward=np.sin(states)), model.features_)
    weights, nudge = model.weights_, 1e-6 * np.random.default_rng(0).normal(size=19)
    difference = objective.at(weights + nudge).gradient - objective.at(weights - nudge).gradient
    np.testing.assert_allclose(objective.curved(objective.at(weights), nudge), difference / 2, atol=1e-13)
    monkeypatch.setattr(optimality, "_MOST_NONLINEAR", 2)
    found = optimality.conditions(objective, objective.at(weights), False)
    assert found.curvature == pytest.approx(model.optimality_.curvature, rel=1e-2)


def test_a_saved_model_goes_on(tmp_path):
    states, targets = regression(0)
    model = vf.Descent(Identity(), step_size=0.01, max_iterations=4).fit(states, targets)
    model.save(tmp_path / "model.vf")
    opened = vf.load(tmp_path / "model.vf")
    assert str(opened.optimality_) == str(model.optimality_)
    expected = model.set_params(max_iterations=8).fit(states, targets).weights_
    np.testing.assert_allclose(opened.partial_fit(states, targets).weights_, expected)


def test_targets_for_the_states_of_a_log_of_costs_keep_their_sign():
    log = vf.Transitions(state=[0, 1, 1], next_state=[1, 1, 0], cost=1.0)
    assert vf.Descent().fit(log, [1, 2, 4]).state_values([0, 1]) == pytest.approx([1, 3], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "states", "targets", "message"),
    [
        ({}, [], [], "no transitions"),
        ({}, [0, 1], None, "one target for each"),
        ({}, [0, 1], [1], "there are 2 states"),
        ({}, [0, 1], [1, np.nan], "NaN in row 1"),
        ({}, [0, 1], [1, 1e200], "overflowed"),
        ({}, [0, 5], [1, 2], "OneHot takes"),
        ({"direction": "newton"}, [0, 1], [1, 2], "Unknown direction"),
        ({"step_size": 0}, [0, 1], [1, 2], "step_size must be"),
        ({"tolerance": -1}, [0, 1], [1, 2], "tolerance must be"),
        ({"initial_weights": [1, 2, 3]}, [0, 1], [1, 2], "initial_weights"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(settings, states, targets, message):
    model = vf.Descent(OneHot(2)).fit([0, 1], [3, 4])
    with pytest.raises(vf.InputError, match=message):
        model.set_params(**settings).fit(states, targets)
    assert model.weights_ == pytest.approx([3, 4])
