import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import valuefit as vf
from valuefit import features, problems
from valuefit.linalg import matrices, solver

FAMILIES = {"sparse": features.Tiles(3, 3, low=0, high=1), "dense": features.Radial(4, low=0, high=1)}
LEARNERS = {
    "lsmc": lambda family, **more: vf.LSMC(family, **more),
    "lstd": lambda family, **more: vf.LSTD(family, trace_decay=0.7, **more),
    "recursive": lambda family, **more: vf.LSTD(family, trace_decay=0.7, recursive=True, ridge=0.1, **more),
}


def walk(seed, rows=120, signals=(), off_policy=False, **more):
    random = np.random.default_rng(seed)
    states = random.random(rows + 1)
    columns = {
        "reward": random.normal(size=(rows, *signals)),
        "terminated": random.random(rows) < 0.08,
        "truncated": random.random(rows) < 0.04,
        "ratio": random.choice([0.0, 0.8, 1.0, 1.25], size=rows, p=[0.04, 0.32, 0.32, 0.32]) if off_policy else None,
    }
    return vf.Transitions(state=states[:-1], next_state=states[1:], **columns | more)


def loop(**more):
    return vf.Transitions(state=[0] * 10, next_state=[0] * 10, reward=1.0, **more)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_time_limit_is_not_an_end_and_an_end_has_no_value(learner):
    model = LEARNERS[learner](features.OneHot(1), discount=0.9).set_params(ridge=1e-9)
    assert model.fit(loop(truncated=np.arange(10) % 5 == 4)).state_values(0) == pytest.approx(10)
    assert model.fit(loop(terminated=True)).state_values(0) == pytest.approx(1)


@pytest.mark.parametrize(("row", "weights"), [((1.0, 1.0), (0.5, 0.5)), ((1.0, 10.0), (0.5, 0.05))])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_singular_system_gets_the_scaled_minimum_norm_solution(row, weights, form):
    data = vf.Transitions(state=form([row]), next_state=form([row]), reward=[1], terminated=True)
    model = vf.LSTD(features.Identity(), discount=0.9).fit(data)
    np.testing.assert_allclose(model.weights_, weights)
    assert model.rank_ == 1


@given(seed=st.integers(0, 999), powers=st.lists(st.integers(-9, 9), min_size=4, max_size=4))
def test_units_change_no_value(seed, powers):
    random = np.random.default_rng(seed)
    states = random.normal(size=(41, 3)) @ random.normal(size=(3, 4))
    unseen, reward, values = random.normal(size=(5, 4)), random.normal(size=40), []
    for units in (1.0, 10.0 ** np.array(powers)):
        data = vf.Transitions(state=states[:-1] * units, next_state=states[1:] * units, reward=reward)
        model = vf.LSTD(features.Identity(), discount=0.5).fit(data)
        values.append(model.state_values(unseen * units))
        assert model.rank_ == 3
    np.testing.assert_allclose(*values, atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 999))
def test_lstd_1_is_lsmc_on_policy(family, seed):
    data, family = walk(seed), FAMILIES[family]
    expected = vf.LSMC(family, discount=0.9).fit(data).weights_
    np.testing.assert_allclose(vf.LSTD(family, discount=0.9, trace_decay=1).fit(data).weights_, expected, atol=1e-8)


@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.parametrize("faint", [1e-9, 1e-30])
def test_a_feature_that_is_all_but_inactive_spoils_no_other_weight(ridge, faint):
    random = np.random.default_rng(0)
    (here, there), reward = random.random((2, 30, 4)), random.normal(size=30)
    there[:, 0] *= np.arange(30) == 0
    plain = here.T @ (here * [faint, 1, 1, 1] - 0.5 * there) + ridge * np.diag([1 / faint, 1, 1, 1])
    data = vf.Transitions(state=here * [faint, 1, 1, 1], next_state=there, reward=reward)
    model = vf.LSTD(features.Identity(), discount=0.5, ridge=ridge).fit(data)
    np.testing.assert_allclose(model.weights_, np.linalg.solve(plain, here.T @ reward), atol=1e-9)


def test_off_policy_lsmc_is_weighted_regression_on_returns():
    data = walk(1, off_policy=True, truncated=False, terminated=np.arange(120) % 6 == 5)
    returns = [sum(0.9**k * r for k, r in enumerate(data.reward[i : i - i % 6 + 6])) for i in range(120)]
    roots = np.sqrt([data.ratio[i : i - i % 6 + 6].prod() for i in range(120)])
    expected = np.linalg.lstsq(FAMILIES["dense"].transform(data.state) * roots[:, None], returns * roots)[0]
    np.testing.assert_allclose(vf.LSMC(FAMILIES["dense"], discount=0.9).fit(data).weights_, expected, atol=1e-8)


def test_lsmc_on_given_targets_is_least_squares():
    random = np.random.default_rng(0)
    states, targets = random.normal(size=(50, 3)), random.normal(size=(50, 2))
    expected = np.linalg.lstsq(states, targets)[0].T
    np.testing.assert_allclose(vf.LSMC(features.Identity()).fit(states, targets).weights_, expected)
    model = vf.LSMC(features.Identity()).partial_fit(states[:9], targets[:9, 0])
    np.testing.assert_allclose(model.partial_fit(states[9:], targets[9:, 0]).weights_, expected[0])


@pytest.mark.parametrize("family", FAMILIES)
@given(seed=st.integers(0, 999), trace_decay=st.sampled_from([0, 0.5, 1]), off_policy=st.booleans())
def test_recursive_is_batch(family, seed, trace_decay, off_policy):
    data = walk(seed, signals=(2,), off_policy=off_policy)
    settings = {"discount": [0.5, 0.9], "trace_decay": trace_decay, "ridge": 0.01}
    models = (vf.LSTD(FAMILIES[family], recursive=flag, **settings).fit(data) for flag in (False, True))
    np.testing.assert_allclose(*(model.weights_ for model in models), atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("learner", LEARNERS)
@given(seed=st.integers(0, 999), cuts=st.sets(st.integers(1, 119), max_size=25), off_policy=st.booleans())
def test_any_split_of_a_stream_gives_the_same_weights(family, learner, seed, cuts, off_policy):
    data, bounds = walk(seed, off_policy=off_policy), [0, *sorted(cuts), 120]
    model = LEARNERS[learner](FAMILIES[family], discount=0.9)
    expected = copy.copy(model).fit(data).weights_
    for part in map(slice, bounds, bounds[1:]):
        model.partial_fit(data[part])
    np.testing.assert_allclose(model.weights_, expected, rtol=1e-9, atol=1e-9)
    assert model.steps_ == 120


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("learner", LEARNERS)
def test_chunks_updates_and_a_saved_model_all_go_on_alike(family, learner, tmp_path, monkeypatch):
    data, model = walk(3, off_policy=True), LEARNERS[learner](FAMILIES[family], discount=0.9)
    expected = model.fit(data).weights_
    monkeypatch.setattr(matrices, "chunk_rows", lambda _: 7)
    model.fit(data[:60]).save(tmp_path / "model.vf")
    model = vf.load(tmp_path / "model.vf").partial_fit(data[60:100])
    for i in range(100, 120):
        names = ("state", "next_state", "reward", "terminated", "truncated", "ratio")
        model.update(**{name: getattr(data, name)[i] for name in names})
    np.testing.assert_allclose(model.weights_, expected, atol=1e-9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_several_signals_and_discounts_equal_separate_fits(learner):
    costs, discounts, states = np.random.default_rng(0).normal(size=(120, 3)), [0.3, 0.9], [0.2, 0.7]
    model = LEARNERS[learner](FAMILIES["dense"], discount=discounts).fit(walk(0, reward=None, cost=costs))
    assert model.state_values(states).shape == (2, 3, 2)
    for signal, k in np.ndindex(3, 2):
        alone = LEARNERS[learner](FAMILIES["dense"], discount=discounts[k]).fit(walk(0, reward=costs[:, signal]))
        np.testing.assert_allclose(model.weights_[signal, k], alone.weights_, atol=1e-9)
        np.testing.assert_allclose(model.state_values(states)[:, signal, k], alone.state_values(states), atol=1e-9)


def test_lstd_finds_the_exact_weights_of_the_boyan_chain():
    model = vf.LSTD(trace_decay=0.4, seed=0).learn(problems.BoyanChain(), 200_000)
    np.testing.assert_allclose(model.weights_, [-24, -16, -8, 0], atol=0.1)


@pytest.mark.parametrize("trace_decay", [0, 0.6])
def test_off_policy_lstd_finds_the_target_policys_values(trace_decay):
    chain, policy = problems.ChainWalk(5, goals=[2]), np.array([0.3, 0.7])
    chances, cost = chain.tables()
    exact = np.linalg.solve(np.eye(5) - 0.9 * np.einsum("a,sat->st", policy, chances), cost @ policy)
    model = vf.LSTD(trace_decay=trace_decay, target_policy=policy, seed=0).learn(chain, 300_000)
    np.testing.assert_allclose(model.state_values(np.arange(1, 6)), exact, atol=0.03)


@pytest.mark.parametrize(("cheap", "residual"), [(2**24, 0), (0, 1e-9), (0, 1e-30)])
def test_each_sparse_solver_agrees_with_the_dense_one_and_skips_the_rank(cheap, residual, monkeypatch):
    monkeypatch.setattr(solver, "_CHEAP_FILL", cheap)
    monkeypatch.setattr(solver, "_ATTEMPTS", [(residual, 30)])
    data, model = walk(0, rows=3000), vf.LSTD(features.Tiles(4, 10), discount=0.9)
    expected = model.fit(data).state_values(data.state)
    assert model.rank_ == 40
    monkeypatch.setattr(solver, "MOST_RANKED", 10)
    np.testing.assert_allclose(model.fit(data).state_values(data.state), expected, atol=1e-5)
    assert model.rank_ is None


def test_factors_too_large_for_memory_are_refused(monkeypatch):
    for name, value in (("MOST_RANKED", 10), ("_CHEAP_FILL", 0), ("_MOST_FILL", 10), ("_ATTEMPTS", [(1e-30, 1)])):
        monkeypatch.setattr(solver, name, value)
    with pytest.raises(vf.InputError, match="too large for memory to factor"):
        vf.LSTD(features.Tiles(4, 10), discount=0.9).fit(walk(0))


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (vf.LSTD(), walk(0), "needs discount"),
        (vf.LSTD(discount=[0.5, 2]), walk(0), "discount must be"),
        (vf.LSTD(discount=1, trace_decay=-1), walk(0), "trace_decay must be"),
        (vf.LSTD(discount=1, ridge=-1), walk(0), "ridge must be"),
        (vf.LSTD(discount=1, ridge=0, recursive=True), walk(0), "ridge must be above 0"),
        (vf.LSTD(discount=1), walk(0)[:0], "no transitions"),
        (vf.LSTD(discount=1), [1, 2], "Expected vf.Transitions"),
        (vf.LSTD(features.Radial(50_000), discount=1), walk(0), "too large for memory"),
        (vf.LSTD(features.Tiles(8, 5000), discount=1, recursive=True), walk(0), "too large for memory"),
        (vf.LSTD(discount=1, target_policy=[0.5, 0.5]), walk(0), "needs the action"),
        (vf.LSMC(discount=1), walk(0, terminated=False, truncated=False, ratio=1e9), "overflowed"),
    ],
)
def test_bad_input_is_named(model, data, message):
    with pytest.raises(vf.InputError, match=message):
        model.fit(data)
    assert not hasattr(model, "weights_")


@pytest.mark.parametrize("wrong", [walk(1, signals=(2,)), walk(1, reward=None, cost=1.0)])
def test_a_failed_call_leaves_the_model_unharmed(wrong):
    model = vf.LSTD(FAMILIES["dense"], discount=0.9).fit(walk(0))
    before = model.weights_
    with pytest.raises(vf.InputError):
        model.partial_fit(wrong)
    assert (model.weights_ == before).all() and model.steps_ == 120
