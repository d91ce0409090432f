import numpy as np
import pytest

import valuefit as vf
from valuefit.experiments.reproductions._trials import spiral

STATES = np.arange(3)
SPIRAL = spiral()


def size(model):
    return np.sqrt(np.mean(model.state_values(STATES) ** 2))


@pytest.fixture(scope="module")
def on_policy():
    return vf.collect(SPIRAL.mdp, 1_000_000, seed=0)


def test_td_winds_out_along_the_spiral_at_the_computed_rate(on_policy):
    """Expected TD moves θ by 0.09958 ‖V‖² α, where ‖V‖² is 15,800 e^(0.1 θ)."""
    model = vf.TD(SPIRAL.features, discount=0.9, step_size=1e-7).fit(on_policy[:50_000])
    assert model.weights_[0] == pytest.approx(-10 * np.log(1 - 0.1 * 0.09958 * 15_800 * 1e-7 * 50_000), rel=0.1)
    with pytest.raises(vf.DivergenceError):
        model.partial_fit(on_policy[50_000:200_000])


@pytest.mark.parametrize(
    ("kind", "settings", "computed"), [(vf.MonteCarlo, {}, 4.5), (vf.GradientTD, {"helper_step_size": 1e-4}, 8.6)]
)
def test_monte_carlo_and_gradient_td_wind_in(on_policy, kind, settings, computed):
    model = kind(SPIRAL.features, discount=0.9, step_size=1e-5, **settings).fit(on_policy)
    assert size(model) == pytest.approx(computed, rel=0.1)


def linear_value(weights, state):
    return weights.reshape(2, 2) @ state


def linear_gradient(weights, state):
    return np.einsum("ab,k->abk", np.eye(2), state).reshape(2, 4)


def rows():
    random = np.random.default_rng(0)
    points = random.random((41, 2))
    return vf.Transitions(state=points[:-1], next_state=points[1:], action=np.arange(40) % 2, cost=random.random(40))


def test_functions_that_numba_cannot_compile_learn_as_the_same_linear_features_do(tmp_path):
    own = vf.Differentiable(linear_value, linear_gradient, np.zeros(4))
    settings = {"discount": 0.9, "step_size": 0.1, "trace_decay": 0.5}
    model = vf.Sarsa(own, **settings).fit(rows())
    assert not model.features_.compiled
    assert model.weights_ == pytest.approx(vf.Sarsa(vf.features.Identity(), **settings).fit(rows()).weights_.ravel())

    model.save(path := tmp_path / "model.vf")
    assert (vf.load(path, features=own).action_values(rows().state) == model.action_values(rows().state)).all()
    with pytest.raises(vf.InputError, match="linear_value"):
        vf.load(path)
    with pytest.raises(vf.InputError, match="do not produce"):
        vf.load(path, features=vf.Differentiable(linear_value, lambda w, s: 2 * linear_gradient(w, s), np.zeros(4)))


@pytest.mark.parametrize(
    ("value", "gradient", "message"),
    [
        (linear_value, lambda w, s: s, r"must have shape \(2, 4\)"),
        (linear_value, lambda w, s: linear_gradient(w, s).T, r"must have shape \(2, 4\)"),
        (lambda w, s: w[0], linear_gradient, r"must have shape \(2,\)"),
        (linear_value, lambda w, s: linear_gradient(w, s) * [1, 1, -1, 1], "along weight 2"),
        (lambda w, s: linear_value(w + w**2, s), linear_gradient, "finite differences"),
        (lambda w, s: np.full(2, np.nan), linear_gradient, "NaN"),
        (linear_value, lambda w, s: s[7], "IndexError"),
        (linear_value, None, "two functions"),
    ],
)
def test_wrong_functions_are_refused_before_learning(value, gradient, message):
    own = vf.Differentiable(value, gradient, np.zeros(4))
    with pytest.raises(vf.InputError, match=message):
        own.verify(rows().state, actions=2)
    model = vf.QLearning(own, discount=0.9)
    with pytest.raises(vf.InputError, match=message):
        model.fit(rows())
    assert not hasattr(model, "states_")
