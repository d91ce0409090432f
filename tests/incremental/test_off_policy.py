import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import valuefit as vf
from valuefit.analysis.counterexamples import baird, random_chain, random_task, two_states
from valuefit.features import Identity, Lookup

ALPHA, BETA, DISCOUNT = 0.02, 0.05, 0.9
TWO, PHI, *_ = two_states()


def stream(seed, form=np.asarray, rows=150):
    """Episodes that all terminate, with ratios."""
    random = np.random.default_rng(seed)
    states = random.normal(size=(rows + 1, 5)) * (random.random((rows + 1, 5)) < 0.6)
    return vf.Transitions(
        state=form(states[:-1]),
        next_state=form(states[1:]),
        reward=random.normal(size=rows),
        terminated=np.append(random.random(rows - 1) < 0.05, True),
        ratio=random.choice([0, 0.7, 1.4], rows, p=[0.04, 0.48, 0.48]),
    )


def by_the_equations(method, data, decay):
    (w, h, z), follow_on, carry, last_ratio = np.zeros((3, 5)), 0.0, 0.0, 0.0
    for x, x2, r, end, rho in zip(data.state, data.next_state, data.reward, data.terminated, data.ratio, strict=True):
        gamma = DISCOUNT * (not end)
        delta, follow_on = r + gamma * w @ x2 - w @ x, last_ratio * carry * follow_on + 1
        z = rho * (carry * decay * z + (decay + (1 - decay) * follow_on if method == "emphatic" else 1) * x)
        correction = gamma * (1 - decay) * (z @ h) * x2
        changes = {"emphatic": delta * z, "residual": rho * delta * (x - gamma * x2), "gtd2": (h @ x) * x - correction}
        w = w + ALPHA * changes.get(method, delta * z - correction)
        h = h + BETA * (delta * z - (h @ x) * x - (method == "tdrc") * h)
        carry, last_ratio = gamma, rho
    return w


def fixed_rate(method, decay):
    settings = {"features": Identity(), "discount": DISCOUNT, "step_size": ALPHA, "trace_decay": decay}
    if method in ("emphatic", "residual"):
        return (vf.EmphaticTD if method == "emphatic" else vf.ResidualGradient)(**settings)
    return vf.GradientTD(variant=method, helper_step_size=BETA, **settings)


@pytest.mark.parametrize(
    ("method", "form"),
    [(each, np.asarray) for each in ("tdc", "gtd2", "tdrc", "emphatic", "residual")]
    + [(each, sparse.csr_array) for each in ("tdc", "gtd2", "tdrc")],
)
@given(seed=st.integers(0, 999), decay=st.sampled_from([0, 0.3, 0.9, 1]))
def test_each_rule_is_its_equations(method, form, seed, decay):
    decay *= method != "residual"
    expected = by_the_equations(method, stream(seed), decay)
    np.testing.assert_allclose(fixed_rate(method, decay).fit(stream(seed, form)).weights_, expected, atol=1e-9)


@pytest.mark.parametrize(("kind", "decay"), [(vf.GradientTD, 0.5), (vf.EmphaticTD, 0.5), (vf.ResidualGradient, 0)])
def test_a_simulator_arrays_and_single_updates_agree(kind, decay):
    mdp, phi, _, policy, *_ = random_task(0)
    settings = {"features": Lookup(phi), "target_policy": policy, "discount": 0.9, "actions": 2, "seed": 0}
    simulated, whole, stepped = (kind(trace_decay=decay, **settings) for _ in "abc")
    seen, go_on = [], simulated.partial_fit
    simulated.partial_fit = lambda data: seen.append(data) or go_on(data)
    simulated.learn(mdp, 200)
    names = "state", "action", "reward", "next_state", "terminated", "truncated", "behavior_probability"
    for row in zip(*(getattr(seen[0], name) for name in names), strict=True):
        stepped.update(**dict(zip(names, row, strict=True)))
    np.testing.assert_allclose([whole.fit(seen[0]).weights_, stepped.weights_], [simulated.weights_] * 2, atol=1e-9)


@pytest.mark.parametrize(
    ("importance", "expected"), [("ordinary", [1.8, 1.5]), ("weighted", [1.75, 1.3]), ("per-decision", [1.35, 1.3])]
)
def test_the_three_forms_of_importance_sampling(importance, expected):
    """The returns are (6, 2), the products of the ratios (1.5, 3), and the TD errors (4, 1)."""
    data = vf.Transitions(state=[0, 1], next_state=[1, 1], reward=[4, 2], terminated=[False, True], ratio=[0.5, 3])
    learner = vf.MonteCarlo(np.eye(2), discount=1, step_size=0.1, importance=importance, initial_weights=1)
    assert learner.fit(data).weights_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("learner", "method"),
    [
        (vf.TD(trace_decay=0.8), "td"),
        (vf.GradientTD(), "td"),
        (vf.GradientTD(variant="tdc", trace_decay=0.5), "td"),
        (vf.GradientTD(variant="tdrc"), "td"),
        (vf.EmphaticTD(), "emphatic"),
        (vf.ResidualGradient(), "residual"),
        *((vf.MonteCarlo(importance=each), "monte-carlo") for each in ("ordinary", "weighted", "per-decision")),
    ],
    ids=repr,
)
def test_with_its_default_step_size_each_learner_nears_its_own_fixed_point(learner, method):
    distances = []
    for seed in range(3):
        mdp, phi, _, policy, behavior, _ = random_task(seed)
        learner.set_params(features=phi, discount=mdp.discount, target_policy=policy)
        learner.fit(vf.collect(mdp, 300_000, seed=seed))
        exact = mdp.analyze(phi, policy, behavior=behavior, trace_decay=learner.trace_decay_)
        gap, goal = learner.weights_ - exact.fixed_point(method), exact.fixed_point(method)
        distances.append(np.sqrt(gap @ exact.c @ gap / (goal @ exact.c @ goal)))
    assert np.median(distances) < 0.08


def test_default_steps_are_stable_for_gradient_td_always_and_for_td_where_its_expected_update_is():
    for seed in range(120):
        mdp, phi, start, *_, distribution = random_chain(seed)
        data, exact = mdp.sample(10_000, distribution, seed=seed), mdp.analyze(phi, None, distribution)
        for kind in (vf.GradientTD, vf.TD)[: 1 + (np.linalg.eigvals(exact.a).real.min() > 0)]:
            weights = kind(phi, discount=mdp.discount, initial_weights=10 * start).fit(data).weights_
            assert exact.projected_bellman_error(weights) < 10 * exact.projected_bellman_error(10 * start)


def test_one_huge_feature_vector_does_not_stall_learning():
    states = np.append(100.0, np.ones(100_000))
    data = vf.Transitions(state=states, next_state=states, reward=states == 1, terminated=True)
    assert vf.TD(Identity(), discount=0.9).fit(data).weights_ == pytest.approx([1], abs=0.01)


@pytest.mark.parametrize("step_size", [None, 0.01])
def test_two_states(step_size):
    settings = {"features": PHI, "discount": TWO.discount, "initial_weights": 1, "step_size": step_size}
    on_policy, lopsided = (TWO.sample(100_000, each, seed=0) for each in (None, [2, 1]))
    for kind, data in ((vf.TD, on_policy), (vf.GradientTD, on_policy), (vf.GradientTD, lopsided)):
        assert kind(**settings).fit(data).weights_ == pytest.approx([0], abs=0.01)
    learner = vf.TD(**settings)
    with pytest.raises(vf.DivergenceError, match=r"(?s)eigenvalue \+0\.2.*GradientTD") as caught:
        learner.fit(lopsided)
    assert caught.value.diagnosis.eigenvalue == pytest.approx(2 / 9, abs=0.01)
    assert np.isfinite(learner.weights_).all()


def test_slow_growth_counts_as_divergence():
    learner = vf.TD(PHI, discount=TWO.discount, initial_weights=1, step_size=2e-4)
    with pytest.raises(vf.DivergenceError, match="unstable"):
        learner.fit(TWO.sample(70_000, [2, 1], seed=0))
    assert learner.weights_ < 30


def test_large_but_correct_values_do_not():
    data = vf.Transitions(state=[0] * 200_000, next_state=[0] * 200_000, reward=1e12)
    assert vf.TD(np.eye(1), discount=0.9999, step_size=1).fit(data).weights_ == pytest.approx([1e16], rel=1e-6)


@pytest.mark.parametrize("trace_decay", [0, 0.5])
def test_on_baird_q_learning_diverges_and_its_gradient_forms_do_not(trace_decay):
    mdp, phi, start, _, behavior, _ = baird("actions")
    data = vf.collect(mdp, 50_000, policy=behavior, seed=0)
    settings = {"features": phi, "discount": 0.99, "initial_weights": start, "trace_decay": trace_decay}
    with pytest.raises(vf.DivergenceError, match="GradientQ"):
        vf.QLearning(trace="accumulating", **settings).fit(data)
    for learner in (vf.GradientQ(**settings), vf.QLearning(gradient="full", **settings | {"trace_decay": 0})):
        assert abs(learner.fit(data).action_values(np.arange(7))).max() < (phi @ start).max()


def test_gradient_q_finds_the_optimal_values_by_acting():
    random = np.random.default_rng(0)
    mdp = vf.FiniteMDP(random.dirichlet(np.ones(4), (4, 2)), random.normal(size=(4, 2)), 0.8)
    learner = vf.GradientQ(np.eye(4), exploration=0.5, seed=0).learn(mdp, 200_000)
    np.testing.assert_allclose(learner.action_values(np.arange(4)), mdp.action_values(mdp.optimal_policy()), atol=0.1)


@pytest.mark.parametrize(
    ("learner", "columns", "message"),
    [
        (vf.GradientTD(variant="gtd3"), {}, "Unknown variant"),
        (vf.GradientTD(helper_step_size=-1), {}, "helper_step_size"),
        (vf.GradientTD(trace="true-online"), {}, "cannot use"),
        (vf.ResidualGradient(trace_decay=0.5), {}, "use GradientTD"),
        (vf.MonteCarlo(importance="heavy"), {}, "Unknown importance"),
        (vf.EmphaticTD(target_policy=[1, 0]), {}, "needs behavior_probability"),
        (vf.TD(target_policy=[1, 0]), {"behavior_probability": [0.5, 0]}, "is 0 in row 1"),
    ],
)
def test_bad_input_is_named(learner, columns, message):
    with pytest.raises(vf.InputError, match=message):
        data = vf.Transitions(state=[0, 1], action=[0, 1], reward=1, next_state=[1, 0], **columns)
        learner.set_params(features=np.eye(2), discount=0.9).fit(data)
