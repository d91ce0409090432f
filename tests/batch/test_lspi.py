import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit import features, problems
from valuefit.batch import lspi_passes
from valuefit.linalg import matrices

plain_lspi = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "baselines" / "lspi.py"))["lspi"]
CYCLING = features.Radial(centers=np.linspace(1, 50, 10), width=4, constant=False)
STATES = np.arange(1, 51)


def random_log(seed, rows=400, states=5, actions=3, **more):
    random = np.random.default_rng(seed)
    columns = {
        "state": random.integers(states, size=rows),
        "action": random.integers(actions, size=rows),
        "next_state": random.integers(states, size=rows),
        "reward": random.normal(-1, 1, size=rows),
        "terminated": random.random(rows) < 0.1,
    }
    return vf.Transitions(**columns | more)


def empirical_optimum(data, discount, states=5, actions=3):
    """Value iteration on the counts. An action never tried in a state is not open there."""
    pair, counts = (data.state, data.action), np.zeros((states, actions))
    np.add.at(counts, pair, 1)
    values = np.where(counts > 0, 0.0, -np.inf)
    for _ in range(2000):
        onward = (
            values[data.next_state]
            if data.next_allowed is None
            else np.where(data.next_allowed, values[data.next_state], -np.inf)
        )
        totals = np.zeros(counts.shape)
        np.add.at(totals, pair, data.reward + discount * np.where(data.terminated, 0, onward.max(axis=1)))
        values = np.where(counts > 0, totals / np.maximum(counts, 1), -np.inf)
    return values


def chain_scores(model):
    """In how many states the policy is optimal, and its share of the optimal value."""
    chances, cost = problems.ChainWalk().tables()
    best = np.zeros(50)
    for _ in range(300):
        best = (cost + 0.9 * chances @ best).min(axis=1)
    pairs = STATES - 1, model.act(STATES)
    values = np.linalg.solve(np.eye(50) - 0.9 * chances[pairs], cost[pairs])
    return ((cost + 0.9 * chances @ best)[pairs] < best + 1e-3).sum(), values.mean() / best.mean()


def short_walks(seed):
    return vf.collect(problems.ChainWalk(horizon=20), steps=10_000, seed=seed)


@given(seed=st.integers(0, 999), discount=st.sampled_from([0.5, 0.95]), masked=st.booleans())
def test_one_hot_lspi_is_policy_iteration_on_the_empirical_model(seed, discount, masked):
    mask = np.random.default_rng(seed).permuted(np.tile([True, True, False], (400, 1)), axis=1) if masked else None
    data = random_log(seed, next_allowed=mask)
    model = vf.LSPI(features.OneHot(5), discount=discount).fit(data)
    np.testing.assert_allclose(model.action_values(np.arange(5)), empirical_optimum(data, discount), atol=1e-8)
    assert (model.status_, model.rank_, model.impossible_share_) == ("converged", 15, 0)


@pytest.mark.parametrize("family", [features.Radial(6), features.Tiles(2, 4)])
@pytest.mark.parametrize("actions", [3, 6])
@pytest.mark.parametrize("kept", [0, 2**28])
def test_iterates_equal_those_of_plain_numpy(family, actions, kept, monkeypatch):
    monkeypatch.setattr(matrices, "chunk_rows", lambda _: 50)
    monkeypatch.setattr(lspi_passes, "_WORTH_THREADS", 0)
    monkeypatch.setattr(lspi_passes, "_KEPT_BYTES", {"dense": kept, "sparse": kept})
    states = np.random.default_rng(0).random((2, 900))
    data = random_log(0, 900, actions=actions, state=states[0], next_state=states[1])
    model = vf.LSPI(family, discount=0.9, ridge=0.01, max_iterations=3).fit(data)
    here, there = (matrices.dense(model.features_.transform(each)) for each in states)
    there[data.terminated] = 0
    for count, weights in enumerate(model.iterates_, 1):
        settings = {"actions": actions, "discount": 0.9, "iterations": count, "ridge": 0.01}
        np.testing.assert_allclose(weights, plain_lspi(here, data.action, data.reward, there, **settings), atol=1e-8)
    assert model.iterations_ == 3


def test_the_chain_walk_is_solved_with_costs():
    logs = [vf.collect(problems.ChainWalk(), steps=10_000, seed=seed) for seed in range(9)]
    models = [vf.LSPI(features.Radial(10), discount=0.9).fit(data) for data in logs]
    assert np.median([chain_scores(model)[0] for model in models]) == 50
    assert (models[0].action_values(STATES) < 0).all()
    np.testing.assert_array_equal(models[0].iterate(-1).weights_, models[0].iterates_[-1])


def test_a_cycle_is_reported_and_recovered_from():
    plain, safe = (
        [vf.LSPI(CYCLING, discount=0.9, recover=flag).fit(short_walks(seed)) for seed in range(16)]
        for flag in (False, True)
    )
    assert any(model.status_ == "cycled" and chain_scores(model)[1] < 0.9 for model in plain)
    assert [model.status_ for model in safe] == [model.status_ for model in plain]
    assert all(model.converged_ != model.recovered_ and chain_scores(model)[1] > 0.9 for model in safe)


def test_a_given_cap_is_kept_and_reported():
    model = vf.LSPI(features.Radial(10), discount=0.9, max_iterations=2).fit(short_walks(0))
    assert (model.status_, model.iterations_, model.converged_) == ("capped", 2, False)
    assert "reached its cap and did not converge" in model.outcome_


@pytest.mark.parametrize("family", [features.Radial(3), features.Tiles(2, 3), features.OneHot(5)])
def test_an_action_with_no_data_is_never_picked(family, tmp_path):
    data = random_log(0, actions=2, reward=-1.0)
    vf.LSPI(family, discount=0.9, actions=3).fit(data).save(tmp_path / "model.vf")
    model, expected = vf.load(tmp_path / "model.vf"), vf.LSPI(family, discount=0.9).fit(data)
    np.testing.assert_allclose(model.state_values(np.arange(5)), expected.state_values(np.arange(5)))
    assert (model.act(np.arange(5)) < 2).all()


def test_a_table_never_picks_an_action_that_was_not_tried_in_that_state():
    data = random_log(0)
    data = data[data.action != data.state % 3]
    model, exact = vf.LSPI(discount=0.9).fit(data), empirical_optimum(data, 0.9)
    np.testing.assert_array_equal(model.act(np.arange(5)), exact.argmax(axis=1))
    np.testing.assert_allclose(model.state_values(np.arange(5)), exact.max(axis=1))


def pair_indicator(state, action):
    vector = np.zeros(15)
    vector[3 * int(state[0]) + action] = 1.0
    return vector


def test_joint_features_and_masks_give_what_blocks_do():
    mask = np.random.default_rng(0).permuted(np.tile([True, True, False], (400, 1)), axis=1)
    data, joint = random_log(0, next_allowed=mask), features.Function(pair_indicator, joint=True)
    model = vf.LSPI(joint, discount=0.9).fit(data)
    np.testing.assert_allclose(model.weights_.reshape(5, 3), empirical_optimum(data, 0.9), atol=1e-8)
    uniform = [vf.LSTDQ(f, discount=0.9, target_policy=np.full(3, 1 / 3)).fit(data) for f in (joint, None)]
    np.testing.assert_allclose(*(each.action_values(np.arange(5)) for each in uniform))


@pytest.mark.parametrize("policy", [[0, 2, 1, 1, 0], [0.2, 0.3, 0.5], lambda state: state % 3])
def test_the_first_iterate_is_lstdq_of_the_starting_policy(policy):
    data = random_log(0)
    model = vf.LSPI(discount=0.9, initial_policy=policy).fit(data)
    np.testing.assert_allclose(model.iterates_[0], vf.LSTDQ(discount=0.9, target_policy=policy).fit(data).weights_)
    np.testing.assert_allclose(model.weights_.T, empirical_optimum(data, 0.9), atol=1e-8)
    assert vf.LSPI(discount=0.9, initial_weights=model.weights_).fit(data).iterations_ == 1


def test_with_no_discount_a_first_action_that_never_ends_does_no_harm():
    data = vf.Transitions(
        state=[0, 0, 1, 1], action=[0, 1, 0, 1], next_state=[0, 1, 1, 1], cost=1.0, terminated=[0, 0, 0, 1]
    )
    np.testing.assert_allclose(vf.LSPI(discount=1).fit(data).action_values([0, 1]), [[3, 2], [2, 1]])


@pytest.mark.parametrize("trace_decay", [0, 0.7])
def test_lstdq_finds_a_policys_exact_action_values(trace_decay):
    chain, policy = problems.ChainWalk(4, goals=[2, 3]), np.array([1, 1, 0, 0])
    chances, cost = chain.tables()
    values = np.linalg.solve(np.eye(4) - 0.9 * chances[range(4), policy], cost[range(4), policy])
    model = vf.LSTDQ(target_policy=policy, trace_decay=trace_decay, seed=0).learn(chain, 200_000)
    np.testing.assert_allclose(model.action_values([1, 2, 3, 4]), cost + 0.9 * chances @ values, atol=0.05)


def test_incremental_q_of_a_fixed_policy_tends_to_lstdq():
    data = vf.collect(problems.ChainWalk(6, goals=[2]), steps=400_000, seed=0)
    settings = {"features": features.Radial(2, constant=False), "discount": 0.6, "target_policy": [0.3, 0.7]}
    models = vf.TD(of="actions", **settings).fit(data), vf.LSTDQ(**settings).fit(data)
    np.testing.assert_allclose(*(model.action_values(np.arange(1, 7)) for model in models), atol=0.04)


def test_lstdq_follows_next_action_when_given_no_policy():
    policy, data = np.array([0, 2, 1, 1, 0]), random_log(0)
    followed = vf.LSTDQ(discount=0.9).fit(random_log(0, next_action=policy[data.next_state]))
    np.testing.assert_allclose(followed.weights_, vf.LSTDQ(discount=0.9, target_policy=policy).fit(data).weights_)


def test_partial_fit_uses_all_the_data_so_far(tmp_path):
    data = random_log(0)
    model = vf.LSPI(discount=0.9).partial_fit(data[:150]).partial_fit(data[150:])
    np.testing.assert_allclose(model.weights_.T, empirical_optimum(data, 0.9), atol=1e-8)
    model.save(tmp_path / "model.vf")
    with pytest.raises(vf.InputError, match="holds its data"):
        vf.load(tmp_path / "model.vf").partial_fit(data)


def test_the_pendulum_balances_and_its_impossible_values_are_counted():
    pendulum = problems.InvertedPendulum()
    data = vf.collect(pendulum, episodes=1000, seed=0)
    for family in (None, pendulum.named_features("paper")):
        model = vf.LSPI(family, discount=0.95).fit(data)
        values = model.action_values(data.state)[np.arange(len(data)), data.action]
        assert model.impossible_share_ == pytest.approx(np.mean((values > 0) | (values < -1)), abs=1e-3)
        assert model.impossible_share_ > 0
        assert vf.evaluate(model, pendulum, episodes=10).estimate == 0


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (vf.LSPI(discount=0.9), random_log(0, action=None), "has no action"),
        (vf.LSPI(discount=0.9), random_log(0)[:0], "no transitions"),
        (vf.LSPI(discount=[0.5, 0.9]), random_log(0), "discount must be"),
        (vf.LSPI(discount=0.9), random_log(0, reward=np.ones((400, 2))), "one reward"),
        (vf.LSPI(discount=0.9, max_iterations=0), random_log(0), "max_iterations"),
        (vf.LSPI(discount=0.9, initial_weights=[1, 2]), random_log(0), "initial_weights"),
        (vf.LSPI(features.Radial(5000), discount=0.9), random_log(0), "too large for memory"),
        (vf.LSPI(features.OneHot(3), discount=0.9), random_log(0), "OneHot takes"),
        (vf.LSTDQ(discount=0.9), random_log(0), "needs a target_policy"),
    ],
)
def test_bad_input_is_named(model, data, message):
    with pytest.raises(vf.InputError, match=message):
        model.fit(data)


def test_train_collects_and_fits(command, tmp_path):
    arguments = "--method", "lspi", "--features", "radial(10)", "--horizon", 20, "--out", tmp_path / "chain.vf"
    assert command("train", "chain-walk", *arguments)[0] == 0
    assert chain_scores(vf.load(tmp_path / "chain.vf"))[0] == 50
