import json
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import valuefit as vf
from valuefit.analysis import spectrum
from valuefit.analysis.counterexamples import baird, kolter, random_chain, two_states
from valuefit.features import Identity, OneHot, Tiles

TWO, PHI, *_ = two_states()


def iteration_converges(a, step_size):
    """2⁶⁰ expected updates, by squaring."""
    with np.errstate(all="ignore"):
        return bool(abs(np.linalg.matrix_power(np.eye(len(a)) - step_size * a, 2**60)).max() < 1e-6)


def test_the_verdict_and_the_step_size_limit_agree_with_iterating():
    verdicts = []
    for seed in range(150):
        mdp, phi, *_, distribution = random_chain(seed)
        a = phi.T * distribution @ (phi - mdp.discount * (mdp.chain()[0] @ phi))
        found = vf.diagnose(mdp, phi, distribution=distribution)
        verdicts.append(found.stable)
        assert found.stable == iteration_converges(a, 1e-6 / abs(a).max())
        assert found.eigenvalue == pytest.approx(np.linalg.eigvals(-a).real.max())
        if found.stable:
            assert iteration_converges(a, 0.99 * found.step_size_limit) and iteration_converges(a, found.safe_step_size)
            assert not iteration_converges(a, 1.01 * found.step_size_limit)
    assert 0.25 < np.mean(verdicts) < 0.75


@pytest.mark.parametrize("small", [300, 0])
def test_redundant_features_and_odd_units_raise_no_false_alarm(small, monkeypatch):
    monkeypatch.setattr(spectrum, "_SMALL", small)
    for seed in range(40):
        mdp, phi, *_ = random_chain(seed)
        if small or phi.shape[1] > 2:
            padded = np.column_stack([phi, 1e4 * phi[:, 0], 1e-4 * phi.sum(axis=1), np.zeros(len(phi))])
            found = vf.diagnose(mdp, padded)
            assert (found.verdict, found.sensitive, found.rank) == ("stable", False, phi.shape[1])
            assert found.never_active.tolist() == [phi.shape[1] + 2]


@pytest.mark.parametrize(("distribution", "eigenvalue"), [(None, -4 / 9), ([2, 1], 2 / 9)])
def test_transitions_alone_give_the_models_eigenvalue(distribution, eigenvalue):
    found = vf.diagnose(TWO.sample(20_000, distribution, seed=0), PHI, discount=TWO.discount)
    assert abs(found.eigenvalue - eigenvalue) < 3 * found.standard_error < 0.03
    assert (found.stable, found.conclusive) == (eigenvalue < 0, True)
    assert ("GradientTD" in str(found)) == (eigenvalue > 0)


def test_at_the_threshold_a_sample_cannot_tell_and_its_standard_error_is_honest():
    found = [vf.diagnose(TWO.sample(400, [1, 1], seed=seed), PHI, discount=TWO.discount) for seed in range(100)]
    assert sum(each.conclusive for each in found) <= 3
    errors, spread = [each.standard_error for each in found], np.std([each.eigenvalue for each in found])
    assert np.mean(errors) == pytest.approx(spread, rel=0.2)
    assert "too small to tell" in str(vf.diagnose(TWO.sample(10, seed=0), PHI, discount=0.5))


def test_baird_is_unstable_as_a_model_and_as_a_log():
    mdp, phi, _, policy, behavior, _ = baird()
    exact = vf.diagnose(mdp, phi, target_policy=policy, behavior=behavior)
    data = vf.collect(mdp, 50_000, policy=behavior, seed=0)
    sampled = vf.diagnose(data, phi, discount=0.99, target_policy=policy)
    assert (exact.verdict, sampled.verdict, exact.rank, sampled.rank) == ("unstable", "unstable", 7, 7)
    assert sampled.eigenvalue == pytest.approx(exact.eigenvalue, abs=4 * sampled.standard_error)
    assert vf.diagnose(data, phi, discount=0.99).verdict == "stable"


@pytest.mark.parametrize(("share", "warns"), [(0.5, False), (0.7, True), (0.71, True)])
def test_kolters_pole_is_warned_of_though_lstd_answers(share, warns):
    mdp, phi, *_ = kolter()
    data = mdp.sample(100_000, [share, 1 - share], seed=0)
    assert np.isfinite(vf.LSTD(phi, discount=0.99).fit(data).weights_).all()
    for found in (vf.diagnose(mdp, phi, distribution=[share, 1 - share]), vf.diagnose(data, phi, discount=0.99)):
        assert found.sensitive == ("near a pole" in str(found)) == warns


def test_idle_and_rare_features_and_extreme_ratios_are_named():
    columns = {"state": [0] * 98 + [1, 1], "next_state": [0] * 99 + [2], "ratio": [500] + [1] * 99}
    found = vf.diagnose(vf.Transitions(**columns, reward=1.0), OneHot(4), discount=0.9)
    assert [each.tolist() for each in (found.never_active, found.rarely_active)] == [[2, 3], [1]]
    assert found.bootstrapped_only.tolist() == [2]
    assert "ratios are extreme: the largest is 500" in str(found)


def test_with_no_discount_and_no_end_nothing_converges():
    found = vf.diagnose(vf.Transitions(state=[0, 1] * 30, next_state=[1, 0] * 30, reward=1.0), discount=1)
    assert (found.verdict, found.eigenvalue) == ("unstable", 0)


def test_sparse_features_stay_sparse():
    rows, size, random = 200_000, 400, np.random.default_rng(0)
    entries = np.ones(2 * rows + 2), random.integers(size, size=2 * rows + 2), np.arange(0, 2 * rows + 3, 2)
    states = sparse.csr_array(entries)
    data = vf.Transitions(state=states[:-1], next_state=states[1:], reward=1.0)
    vf.diagnose(data[:100], Identity(), discount=0.9)
    tracemalloc.start()
    found = vf.diagnose(data, Identity(), discount=0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.verdict, found.rank) == ("stable", size)
    assert peak < rows * size * 8 / 10


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("MountainCar-v0", {}, "vf.collect"),
        (TWO.sample(9, seed=0), {}, "needs discount"),
        (TWO.sample(9, seed=0), {"discount": 1, "distribution": [1, 1]}, "for a FiniteMDP"),
        (TWO.sample(9, seed=0), {"discount": 1, "features": vf.Network()}, "Only linear"),
        (TWO, {"features": np.zeros((2, 1))}, "Every feature is 0"),
        (TWO.sample(9, seed=0), {"discount": 1, "features": Tiles(7000, 9)}, "past the limit"),
    ],
)
def test_bad_input_is_named(source, settings, message):
    with pytest.raises(vf.InputError, match=message):
        vf.diagnose(source, **settings)


def test_the_command_reads_a_log_a_problem_and_a_model(command, tmp_path):
    rows = "".join(f"{x},0,{y}\n" for x in (1, 1, 2) for y in (1, 2, 2, 2, 2, 2)) * 100
    (log := tmp_path / "log.csv").write_text("x,r,y\n" + rows)
    columns = "--state", "x", "--reward", "r", "--next-state", "y"
    found = json.loads(command("diagnose", log, *columns, "--features", "identity", "--discount", 10 / 11, "--json")[1])
    assert (found["verdict"], found["eigenvalue"]) == ("unstable", pytest.approx(2 / 9))
    assert "TD is stable" in command("diagnose", "chain-walk", "--features", "radial(5)", "--steps", 2000)[1]
    vf.LSPI(seed=0).learn("chain-walk", 5000).save(tmp_path / "model.vf")
    assert "rank 100 of 100" in command("diagnose", "chain-walk", "--model", tmp_path / "model.vf")[1]
    status, _, errors = command("diagnose", log)
    assert status and "--state" in errors
