import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import valuefit as vf
from valuefit.analysis.counterexamples import baird, kolter, random_chain, two_states

SEEDS = st.integers(0, 9999)


def tables(seed, states=5, actions=3):
    random = np.random.default_rng(seed)
    moves = random.dirichlet(np.full(states, 0.5), (states, actions))
    return moves, random.normal(size=(states, actions)), random.dirichlet(np.ones(actions), states)


@given(seed=SEEDS, costs=st.booleans())
def test_exact_values_are_the_limits_of_iteration(seed, costs):
    moves, rewards, policy = tables(seed)
    followed = best = np.zeros((5, 3))
    for _ in range(150):
        followed = rewards + 0.8 * moves @ (policy * followed).sum(axis=1)
        best = rewards + 0.8 * moves @ (best.min(axis=1) if costs else best.max(axis=1))
    mdp = vf.FiniteMDP(moves, rewards, 0.8, costs=costs)
    np.testing.assert_allclose(mdp.action_values(policy), followed, atol=1e-10)
    np.testing.assert_allclose(mdp.state_values(policy), (policy * followed).sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(mdp.action_values(mdp.optimal_policy()), best, atol=1e-10)
    chain = np.einsum("sa,sat->st", policy, moves)
    np.testing.assert_allclose(mdp.stationary_distribution(policy), np.linalg.matrix_power(chain, 4096)[0], atol=1e-9)


def test_every_form_of_a_model_gives_the_same_values():
    moves, rewards, policy = tables(0)
    expected = vf.FiniteMDP(moves, rewards, 0.9).state_values(policy)
    for form in (sparse.csr_array(moves.reshape(15, 5)), [sparse.csr_matrix(moves[:, a]) for a in range(3)]):
        for paid in (rewards, rewards[:, :, None].repeat(5, axis=2)):
            np.testing.assert_allclose(vf.FiniteMDP(form, paid, 0.9).state_values(policy), expected)


def test_a_large_sparse_walk_has_the_gamblers_ruin_durations():
    size = 20_001
    walk = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size))
    values = vf.FiniteMDP(walk, 1.0, 1.0, terminal=[0, size - 1]).state_values()
    np.testing.assert_allclose(values, np.arange(size) * np.arange(size)[::-1], rtol=1e-6)


def test_the_long_run_of_periodic_reducible_and_episodic_chains():
    assert vf.FiniteMDP([[0, 1], [1, 0]], start=0).stationary_distribution() == pytest.approx([0.5, 0.5])
    forked = vf.FiniteMDP([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]], start=0)
    assert forked.stationary_distribution() == pytest.approx([0, 0.25, 0.75])
    ending = vf.FiniteMDP([[0, 1, 0], [0, 0.5, 0.5], [0, 0, 1]], start=0, terminal=[2])
    assert ending.stationary_distribution() == pytest.approx([1 / 3, 2 / 3, 0])


def test_a_forbidden_action_is_never_the_best():
    mdp = vf.FiniteMDP(np.ones((1, 2, 1)), [[1, 5]], 0.5, allowed=[True, False])
    assert (mdp.optimal_policy().tolist(), mdp.optimal_values().tolist()) == ([0], [2])


def test_the_cliff_is_thirteen_steps_long():
    name = next(each for each in gymnasium.registry if each.startswith("CliffWalking-"))
    assert vf.FiniteMDP.from_gymnasium(name, 1.0).optimal_values()[36] == pytest.approx(-13)


def test_frozen_lake_pays_the_same_in_the_model_in_its_simulator_and_in_gymnasium():
    mdp = vf.FiniteMDP.from_gymnasium("FrozenLake-v1", 0.99)
    policy = mdp.optimal_policy()
    (moves, rewards, _), within = mdp.chain(policy), np.zeros(16)
    for _ in range(mdp.horizon):
        within = rewards + moves @ within
    assert mdp.optimal_values()[0] == pytest.approx(0.542, abs=5e-4)
    assert vf.evaluate(policy, mdp, 20_000).estimate == pytest.approx(within[0], abs=0.012)
    assert vf.evaluate(policy, "FrozenLake-v1", 500).estimate == pytest.approx(within[0], abs=0.07)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vf.FiniteMDP([[1, 0], [0.5, 0.4]]), r"state 1 \(row 1\) sum to 0.9"),
        (lambda: vf.FiniteMDP(np.ones((1, 2, 1)) * [[[1], [2]]]), "state 0, action 1 sum to 2"),
        (lambda: vf.FiniteMDP([[1.5, -0.5], [0, 1]]), "state 0.* probability -0.5"),
        (lambda: vf.FiniteMDP(np.eye(2), [0, np.nan]), "reward in state 1"),
        (lambda: vf.FiniteMDP(np.ones((2, 3))), "has shape"),
        (lambda: vf.FiniteMDP(np.eye(2), terminal=[2]), "terminal must name"),
        (lambda: vf.FiniteMDP(np.eye(2)).state_values(), "need a discount"),
        (lambda: vf.FiniteMDP(np.eye(3)[[2, 1, 2]], 1, 1, terminal=[2]).state_values(), "never ends from state 1:"),
        (lambda: vf.FiniteMDP(np.eye(2), 1, 1).optimal_policy(), "never ends from states 0, 1"),
        (lambda: vf.FiniteMDP.from_gymnasium("CartPole-v1"), "table P"),
        (lambda: baird().mdp.analyze(None, [0.0, 1.0], behavior=[1.0, 0.0]), "0 for action 1 in state 0"),
        (lambda: baird().mdp.analyze(np.ones((6, 2))), "each of 7 states"),
        (lambda: two_states().mdp.analyze(distribution=[1, -1]), "negative for state 1"),
    ],
)
def test_bad_input_is_refused_with_its_place(make, message):
    with pytest.raises(vf.InputError, match=message):
        make()


@given(seed=SEEDS, trace_decay=st.sampled_from([0, 0.6, 1]))
def test_the_fixed_point_is_the_projection_of_its_own_lambda_return(seed, trace_decay):
    mdp, phi, weights, _, _, distribution = random_chain(seed)
    exact, (moves, rewards, _) = mdp.analyze(phi, None, distribution, trace_decay=trace_decay), mdp.chain()
    roots, moves = np.sqrt(distribution), mdp.discount * moves.toarray()
    projection = phi @ np.linalg.pinv(roots[:, None] * phi) * roots

    def errors(values):
        return np.linalg.solve(np.eye(len(phi)) - trace_decay * moves, rewards + moves @ values - values)

    np.testing.assert_allclose(exact.projection(), projection, atol=1e-6)
    np.testing.assert_allclose(projection @ errors(phi @ exact.fixed_point()), 0, atol=1e-6)
    np.testing.assert_allclose(phi @ exact.best_fit(), projection @ mdp.state_values(), atol=1e-6)
    values = phi @ weights
    assert exact.projected_bellman_error(weights) == pytest.approx(distribution @ (projection @ errors(values)) ** 2)
    assert exact.bellman_error(weights) == pytest.approx(distribution @ (rewards + moves @ values - values) ** 2)
    assert exact.value_error(weights) == pytest.approx(distribution @ (values - mdp.state_values()) ** 2)


@given(seed=SEEDS)
def test_on_policy_the_fixed_point_obeys_the_bound_of_tsitsiklis_and_van_roy(seed):
    mdp, phi, *_ = random_chain(seed)
    exact = mdp.analyze(phi)
    assert exact.value_error(exact.fixed_point()) * (1 - mdp.discount**2) <= exact.value_error(exact.best_fit()) + 1e-9


def test_with_a_table_q_is_exact():
    moves, rewards, policy = tables(0)
    mdp = vf.FiniteMDP(moves, rewards, 0.9)
    exact = mdp.analyze(None, policy, behavior=np.full(3, 1 / 3), of="actions", trace_decay=0.5)
    np.testing.assert_allclose(exact.values(exact.fixed_point()), mdp.action_values(policy).ravel())


def test_the_figures_of_the_counterexamples():
    mdp, phi, *_ = two_states()
    assert [-mdp.analyze(phi, None, each).a.item() for each in (None, [2, 1])] == pytest.approx([-4 / 9, 2 / 9])

    mdp, phi, start, policy, behavior, _ = baird()
    exact = mdp.analyze(phi, policy, behavior=behavior)
    assert exact.path(start, 0.01, 1000)[-1, 7] == pytest.approx(335.0, abs=0.05)
    ends = exact.path(start, 0.005, 1000, "tdc", 0.05)[[0, -1]]
    assert np.sqrt(exact.value_error(ends)) == pytest.approx([5.318, 1.935], abs=5e-4)
    assert np.sqrt(exact.projected_bellman_error(ends)) == pytest.approx([8.221, 0.0074], rel=0.005)

    mdp, phi, *_ = kolter()
    points = [mdp.analyze(phi, None, [p, 1 - p]).fixed_point().item() for p in (0.5, 0.7, 0.71)]
    assert points == pytest.approx([0.9984, 1.311, 3.676], abs=5e-4)
