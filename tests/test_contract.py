"""What every learner promises, checked once over all of them."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import valuefit as vf
from valuefit.experiments.contract import stream
from valuefit.features import Fourier, Tiles

TILES, DENSE = Tiles(3, 2, 0, 1), Fourier(1, 0, 1)
PREDICT = {"discount": 0.9, "seed": 1}
CONTROL = PREDICT | {"actions": 3}
RATES = {"step_size": vf.Adaptive(vf.Schedule(0.2, steps=100, power=0.6)), "trace_decay": 0.7}

INCREMENTAL = [
    vf.TD(TILES, **PREDICT, **RATES),
    vf.TD(TILES, of="actions", **CONTROL, **RATES),
    vf.MonteCarlo(DENSE, **PREDICT),
    vf.GradientTD(TILES, **PREDICT, **RATES),
    vf.EmphaticTD(TILES, **PREDICT, **RATES),
    vf.ResidualGradient(TILES, **PREDICT),
    vf.Sarsa(TILES, **CONTROL, **RATES),
    vf.ExpectedSarsa(TILES, **CONTROL, **RATES),
    vf.QLearning(DENSE, trace="accumulating", **CONTROL, **RATES),
    vf.MonteCarloControl(TILES, **CONTROL),
    vf.GradientQ(TILES, **CONTROL, **RATES),
]
STREAMING = [*INCREMENTAL, vf.LSTD(DENSE, discount=0.9, trace_decay=0.7), vf.LSMC(DENSE, discount=0.9)]
LEARNERS = [
    *STREAMING,
    vf.LSTDQ(DENSE, discount=0.9, target_policy=[0.2, 0.3, 0.5]),
    vf.LSPI(DENSE, discount=0.9),
    vf.Replay(vf.QLearning(TILES, **CONTROL), passes=2, seed=1),
    vf.FittedQ(DENSE, discount=0.5),
    vf.FittedValue(DENSE, discount=0.5),
]


def named(learner):
    return type(learner).__name__


DATA = stream(0)


def values(model):
    return model.state_values(DATA.state[:20])


@pytest.mark.parametrize("learner", LEARNERS, ids=named)
def test_a_learner_keeps_the_contract(learner):
    vf.check_learner(learner)


@pytest.mark.parametrize("name", [name for name in vf.__all__ if hasattr(getattr(vf, name), "_attempt")])
def test_each_class_keeps_it_with_its_defaults(name):
    vf.check_learner(getattr(vf, name))


def test_nested_parameters_are_scikit_learns_and_leave_shared_objects_alone():
    learner = vf.Replay(vf.QLearning(TILES, **CONTROL, **RATES))
    assert learner.get_params(deep=True)["learner__step_size__rate__start"] == 0.2
    twin = clone(learner.set_params(learner__features__tilings=5, learner__step_size__rate__start=0.1, every=2))
    assert (twin.learner.features.tilings, twin.learner.step_size.rate.start, twin.every) == (5, 0.1, 2)
    assert (TILES.tilings, RATES["step_size"].rate.start) == (3, 0.2)
    with pytest.raises(vf.InputError, match="Did you mean 'tilings'"):
        learner.set_params(learner__features__tiling=5)


@pytest.mark.parametrize("learner", LEARNERS, ids=named)
def test_bad_input_is_named_and_harms_nothing(learner):
    with pytest.raises(vf.InputError, match="learned nothing"):
        values(clone(learner))
    model = clone(learner).fit(DATA)
    before = values(model)
    with pytest.raises(vf.InputError, match="NaN in row 1"):
        model.state_values([[0.5, 0.5], [0.5, np.nan]])
    with pytest.raises(vf.InputError, match="shape"):
        model.state_values([[0.5, 0.5, 0.5]])
    with pytest.raises(vf.InputError, match="Transitions"):
        model.fit(None)
    with pytest.raises(vf.InputError, match="discount"):
        getattr(model, "learner", model).set_params(discount=1.5)
        model.fit(DATA)
    assert np.array_equal(values(model), before)


@pytest.mark.parametrize("learner", STREAMING, ids=named)
@settings(max_examples=10)
@given(seed=st.integers(0, 1000), cuts=st.sets(st.integers(1, 119), max_size=6))
def test_any_split_with_saves_between_gives_the_same_weights(learner, tmp_path, seed, cuts):
    data, model, ends = stream(seed), clone(learner), [0, *sorted(cuts), 120]
    for start, stop in itertools.pairwise(ends):
        values(model.partial_fit(data[start:stop]))
        model.save(tmp_path / "model.vf")
        model = vf.load(tmp_path / "model.vf")
    assert model.weights_ == pytest.approx(clone(learner).fit(data).weights_, abs=1e-9)


@pytest.mark.parametrize("learner", [each for each in INCREMENTAL if "MonteCarlo" in named(each)], ids=named)
def test_single_updates_make_room_for_a_long_episode(learner):
    points, model = np.random.default_rng(0).random((5001, 2)), clone(learner)
    data = vf.Transitions(state=points[:-1], action=np.arange(5000) % 3, reward=points[1:, 0], next_state=points[1:])
    for row in zip(data.state, data.action, data.reward, data.next_state, strict=True):
        model.update(*row)
    assert model.weights_ == pytest.approx(clone(learner).fit(data).weights_, abs=1e-9)


@pytest.mark.parametrize("learner", LEARNERS, ids=named)
@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([3, 4, 50, 400]),
    scale=st.sampled_from([0, 1e-200, 1, 1e100]),
    discount=st.sampled_from([0, 0.5, 0.999, 1]),
    step_size=st.sampled_from([None, 0, 0.1, 3, 1e6, 1e300]),
)
def test_valid_input_gives_finite_values_or_says_that_it_diverged(learner, seed, rows, scale, discount, step_size):
    model = clone(learner)
    inner = getattr(model, "learner", model).set_params(discount=discount)
    if "step_size" in inner.get_params():
        inner.set_params(step_size=step_size)
    try:
        assert np.isfinite(values(model.fit(stream(seed, rows, scale)))).all()
    except vf.DivergenceError as error:
        assert type(inner).__name__ in str(error)
