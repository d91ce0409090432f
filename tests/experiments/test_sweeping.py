"""A sweep's runs against the same runs made by hand, its ranking, and what it refuses."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import valuefit as vf
from valuefit import features, problems
from valuefit.core.jit import compiling
from valuefit.experiments import sweeping
from valuefit.experiments.methods import make_learner
from valuefit.experiments.sweeps import probes, running, scores
from valuefit.experiments.sweeps.study import Study

CAR = {"problem": "MountainCar-v0", "method": "sarsa", "steps": 1000, "seeds": 4, "features": "tiles(8, 8)"}
RATES = {"step_size": [0.02, 0.1], "trace_decay": [0, 0.9]}


def fingerprint(model):
    return model.weights_.ravel() @ np.cos(np.arange(model.weights_.size)) + model.history_.returns.sum()


def by_hand(results, fixed):
    """A new learner for each row of the results."""
    for row in results.runs.iter_rows(named=True):
        given = {name: row[name] for name in results.parameters[1:] if row[name] is not None}
        yield row, make_learner(row["method"], fixed | given | {"seed": row["seed"]})


@pytest.mark.parametrize(
    ("problem", "methods", "length", "fixed"),
    [
        ("MountainCar-v0", ["sarsa", "q-learning", "gradient-q"], {"steps": 1500}, {"features": "tiles(8, 8)"}),
        ("MountainCar-v0", "sarsa", {"steps": 1500}, {"features": "tiles(8, 8)", "trace": "forward"}),
        ("MountainCar-v0", "sarsa", {"steps": 1500}, {}),
        ("MountainCar-v0", "sarsa", {"steps": 600}, {"features": "network(8)"}),
        ("CartPole-v1", "sarsa", {"episodes": 12}, {"features": "tiles(8, 4)"}),
        ("FrozenLake-v1", "sarsa", {"steps": 300}, {"initial_weights": 1.0}),
        ("random-walk", "td", {"episodes": 7}, {}),
        ("random-walk", "td", {"steps": 900}, {"trace": "forward"}),
        ("CartPole-v1", "td", {"steps": 300}, {"features": "tiles(8, 4)", "discount": 0.9}),
    ],
)
def test_each_run_is_the_one_that_learn_makes(problem, methods, length, fixed, monkeypatch):
    monkeypatch.setattr(running.Bench, "_effort", lambda _, rig: running.Effort(0.01, rig.surveyed))
    monkeypatch.setattr(sweeping, "_BATCHES_A_WORKER", 2)
    grid = RATES | {"step_size": [0.001, 0.003]}
    results = vf.sweep(problem, methods, grid, seeds=3, score=fingerprint, workers=1, **length, **fixed)
    assert results.runs["score"].n_unique() > 6
    for row, learner in by_hand(results, fixed):
        assert row["score"] == fingerprint(learner.learn(problem, **length))
        assert row["steps"] == learner.steps_


def test_defaults_and_schedules_in_a_grid_are_built_as_they_would_be_alone():
    rates = [None, 0.05, vf.Schedule(0.1), vf.Adaptive(0.3), {"start": 0.2, "steps": 100}]
    results = vf.sweep(CAR, grid={"step_size": rates}, seeds=2, score=fingerprint, workers=1)
    for rate, score in zip([*rates[:4], vf.Schedule(0.2, steps=100)], results["score"][1::2], strict=True):
        assert score == fingerprint(vf.Sarsa(features.Tiles(), step_size=rate, seed=1).learn("MountainCar-v0", 1000))


def test_a_learner_that_draws_on_its_seed_is_built_for_each_run():
    class Scattered(vf.Sarsa):
        def _new_store(self):
            store = super()._new_store()
            store.write(np.random.default_rng(self.seed).normal(size=store.read().shape))
            return store

    results = vf.sweep(CAR, Scattered, seeds=40, steps=200, score=fingerprint, workers=1)
    alone = [fingerprint(Scattered(features.Tiles(), seed=seed).learn("MountainCar-v0", 200)) for seed in range(40)]
    assert results["score"].to_list() == alone


def test_a_learner_with_its_own_learn_gives_the_same_tables():
    class Own(vf.Sarsa):
        def learn(self, problem, steps=None, *, callback=None):
            return super().learn(problem, steps, callback=callback)

    ours, theirs = (vf.sweep(CAR, {"one": kind}, RATES) for kind in (vf.Sarsa, Own))
    assert ours.runs.equals(theirs.runs) and ours.curves.equals(theirs.curves)


def test_returns_and_curves_are_those_of_the_history():
    fixed = {"features": "tiles(8, 8)", "step_size": 0.1, "exploration": 0}
    car = problems.MountainCar(horizon=None)
    whole, late = (vf.sweep(car, episodes=20, seeds=2, score=each, **fixed) for each in (None, "final-return"))
    for (row, learner), last in zip(by_hand(whole, fixed), late["score"], strict=True):
        returns = learner.learn(car, episodes=20).history_.returns
        assert (row["score"], last) == pytest.approx((returns.mean(), returns[-2:].mean()))
        assert whole.curves.filter(seed=row["seed"])["value"].to_list() == returns.tolist()


def test_errors_are_against_the_true_values():
    walk = problems.RandomWalk()
    results = vf.sweep(walk, "td", episodes=5, seeds=2, step_size=0.2, score="mean-error")
    errors = [
        np.sqrt(np.mean((vf.TD(step_size=0.2, seed=1).learn(walk, episodes=count).weights_ - walk.true_values()) ** 2))
        for count in range(1, 6)
    ]
    assert results.curves.filter(seed=1)["value"].to_list() == pytest.approx(errors)
    assert results["score"][1] == pytest.approx(np.mean(errors))
    assert not results.study.higher_is_better


def test_errors_in_a_finite_mdp_with_costs_vanish():
    moves = np.full((2, 2, 2), 0.5)
    mdp = vf.FiniteMDP(moves, np.array([[1.0, 2.0], [3.0, 5.0]]), 0.5, costs=True)
    results = vf.sweep(mdp, "td", {"of": ["states", "actions"]}, steps=20_000, seeds=2)
    assert results["score"].max() < 0.2  # the values are from 4 to 8


def test_a_run_that_ends_no_episode_is_scored_on_the_one_that_it_is_in():
    results = vf.sweep(CAR, steps=50)
    assert results["score"].to_list() == [-50] * 4 and not len(results.curves)


@given(st.lists(st.lists(st.tuples(st.integers(1, 12), st.integers(-9, 9)), max_size=6), min_size=1, max_size=4))
def test_a_curve_averages_between_marks_and_carries_on_over_gaps(runs):
    columns = [np.array(each, dtype=int).reshape(-1, 2).T for each in runs]
    drawn = scores.curves(np.array([4, 8, 12]), [each[0] for each in columns], [each[1] * 1.0 for each in columns])
    for run, curve in zip(runs, drawn, strict=True):
        expected = np.nan
        for mark, point in zip((4, 8, 12), curve, strict=True):
            inside = [value for place, value in run if mark - 4 < place <= mark]
            expected = np.mean(inside) if inside else expected
            assert point == pytest.approx(expected, nan_ok=True)


def test_returns_close_a_cut_episode_with_its_last_value():
    data = vf.Transitions(
        state=[0, 1, 2, 3, 4], next_state=[1, 2, 3, 4, 0], reward=[1, 2, 4, 8, 16], terminated=[0, 1, 0, 0, 0]
    )
    probe, values = probes.probe_of_returns(data, 0.5), np.array([2.0, 2.0, 4 + 4 + 25, 8 + 50, 100])
    assert probe.call("error", values[probe.states.astype(int)]) == pytest.approx(0, abs=1e-12)
    values[1] += 2
    assert probe.call("error", values[probe.states.astype(int)]) == pytest.approx(1)


def test_results_depend_on_neither_workers_nor_the_rest_of_the_grid():
    whole = vf.sweep(CAR, grid=RATES, workers=1)
    with ThreadPoolExecutor(3) as pool:
        assert vf.sweep(CAR, grid=RATES, executor=pool).runs.equals(whole.runs)
    part = vf.sweep(CAR, grid={"step_size": [0.1], "trace_decay": [0.9]}, seeds=2, score=fingerprint)
    more = vf.sweep(CAR, grid=RATES, score=fingerprint).runs.filter(step_size=0.1, trace_decay=0.9)
    assert part.runs.equals(more.head(2))
    assert not set(vf.sweep(CAR, seed=1)["seed"]) & set(whole["seed"])


def test_short_runs_share_one_learner_and_compile_once(monkeypatch):
    vf.sweep(CAR, grid=RATES, steps=100)
    compiled, built, build = compiling._build.cache_info().misses, [], vf.Sarsa._build
    monkeypatch.setattr(vf.Sarsa, "_build", lambda self: built.append(build(self)))
    vf.sweep(CAR, grid={"step_size": [0.03, 0.04, 0.05], "trace_decay": [0.1, 0.2]}, steps=100, seeds=50, workers=1)
    assert compiling._build.cache_info().misses == compiled and len(built) <= 3


def test_features_that_a_seed_chooses_are_shared_by_its_runs(monkeypatch):
    built, build = [], vf.Sarsa._build
    monkeypatch.setattr(vf.Sarsa, "_build", lambda self: built.append(build(self)))
    vf.sweep(
        "CartPole-v1",
        "sarsa",
        {"step_size": np.arange(1, 11) / 1e4},
        features="tiles(8, 4)",
        steps=500,
        seeds=24,
        workers=1,
    )
    assert len(built) == 1 + 24


def test_a_grid_reaches_the_learner_inside_a_replay():
    replay = vf.Replay(vf.QLearning(features.Tiles()), warmup=50)
    results = vf.sweep(
        "MountainCar-v0", replay, {"step_size": [0.01, 0.02], "batch_size": [2]}, episodes=2, seeds=2, score=fingerprint
    )
    alone = vf.Replay(vf.QLearning(features.Tiles(), step_size=0.02, seed=1), None, 2, warmup=50, seed=1)
    assert results["score"][3] == fingerprint(alone.learn("MountainCar-v0", episodes=2))
    assert len(results.curves) == 8 and replay.learner.step_size is None
    keys = {"replay": True, "warmup": 50, "batch_size": 2, "step_size": 0.02, "episodes": 2, "score": fingerprint}
    assert vf.sweep(CAR | {"steps": None}, "q-learning", seeds=2, **keys)["score"].equals(results["score"][2:])


def test_an_environment_object_is_copied_and_stepped_itself():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda reward: -1.0)
    one, two = (vf.sweep(env, steps=300, seeds=4, workers=workers) for workers in (1, 2))
    assert one.runs.equals(two.runs) and one["score"].max() < -2


def test_divergence_is_an_outcome_and_ranks_last():
    results = vf.sweep(CAR, grid={"step_size": [5.0, 0.05]}, seeds=20)
    assert results["diverged"].to_list() == [True] * 20 + [False] * 20
    assert results["score"].null_count() == 20 and results.best["step_size"] == 0.05
    with pytest.raises(vf.DivergenceError) as raised:
        vf.Sarsa(features.Tiles(), step_size=5.0, seed=3).learn("MountainCar-v0", 1000)
    assert results["steps"][3] == raised.value.step
    assert vf.sweep(CAR, step_size=5.0).best is None


def test_growth_too_slow_for_the_guard_is_divergence_as_it_is_in_learn():
    """Two states take turns. Only one of the second's nine actions has a feature, which is twice the first's."""
    mdp = vf.FiniteMDP(np.array([[[0.0, 1.0]] * 9, [[1.0, 0.0]] * 9]), np.zeros((2, 9)), 0.99)
    table = np.array([[1.0] * 9, [2.0] + [0.0] * 8])[:, :, None]
    fixed = {"features": features.Lookup(table), "exploration": 1.0, "initial_weights": 1.0}
    with pytest.raises(vf.DivergenceError, match="eigenvalue"):
        vf.QLearning(step_size=0.01, seed=0, **fixed).learn(mdp, 1200)
    results = vf.sweep(mdp, "q-learning", {"step_size": [0.0001, 0.01]}, steps=1200, seeds=2, **fixed)
    assert results["diverged"].to_list() == [False, False, True, True] and results["steps"].min() == 1200


def test_the_best_setting_is_chosen_on_some_seeds_and_scored_on_others():
    def noise(model):
        return np.random.default_rng([model.seed, round(model.step_size * 1000)]).normal()

    results = vf.sweep(CAR, grid={"step_size": np.arange(1, 41) / 1000}, steps=10, seeds=10, score=noise)
    table = results["score"].to_numpy().reshape(40, 10)
    chosen = table[:, :5].mean(axis=1).argmax()
    assert results.best == {"method": "sarsa", "step_size": (chosen + 1) / 1000}
    score, interval = results.best_score, stats.ttest_1samp(table[chosen, 5:], 0).confidence_interval()
    assert (score.estimate, score.low, score.high) == pytest.approx((table[chosen, 5:].mean(), *interval))
    lowest = vf.sweep(CAR, grid={"step_size": np.arange(1, 41) / 1000}, steps=10, seeds=10, score=noise, minimize=True)
    assert lowest.best["step_size"] == (table[:, :5].mean(axis=1).argmin() + 1) / 1000


def test_a_parameter_of_one_method_does_not_repeat_the_others():
    results = vf.sweep(CAR, ["sarsa", "gradient-q"], {"variant": ["tdc", "gtd2"]}, seeds=1)
    expected = [("sarsa", None), ("gradient-q", "tdc"), ("gradient-q", "gtd2")]
    assert results.runs.select("method", "variant").rows() == expected
    assert results.best_score is None and results.plot_curves() and results.plot_sensitivity()


def test_a_log_is_scored_on_rows_that_the_learner_did_not_see(tmp_path):
    data = vf.collect(problems.RandomWalk(5), episodes=300, seed=0)
    columns = {"x": data.state, "next": data.next_state, "r": data.reward, "end": data.terminated, "id": data.episode}
    pl.DataFrame(columns).write_csv(tmp_path / "walk.csv")
    (tmp_path / "study.toml").write_text(
        'log = "walk.csv"\nmethod = "td"\ndiscount = 1\nseeds = 4\n[grid]\nstep_size = [0.0, 0.05]\n'
        '[columns]\nstate = "x"\nnext_state = "next"\nreward = "r"\nterminated = "end"\nepisode = "id"\n'
    )
    results = vf.sweep(tmp_path / "study.toml")
    assert results.runs.filter(step_size=0)["score"].to_list() == pytest.approx([1] * 4)  # every return is ±1
    assert results.best["step_size"] == 0.05 and (results["steps"] < 0.9 * len(data)).all()
    assert results.runs.equals(vf.sweep(data, "td", {"step_size": [0.0, 0.05]}, discount=1, seeds=4).runs)


def test_batch_learners_are_scored_on_their_greedy_policy():
    problem, basis = problems.CartPole(50), features.Polynomial(1)
    results = vf.sweep(problem, vf.LSPI(basis), {"discount": [0.5, 0.95]}, steps=2000, seeds=2)
    learner = vf.LSPI(basis, discount=0.95)
    learner.set_params(**{name: 1 for name in learner.get_params() if name == "seed"}).learn(problem, 2000)
    assert results["score"][3] == vf.evaluate(learner, problem, running.GREEDY_EPISODES, seed=1).estimate


def test_batch_predictors_are_scored_on_their_error():
    results = vf.sweep(problems.RandomWalk(5), ["lstd", "fitted-value"], features="one-hot", steps=3000, seeds=1)
    assert results["score"].max() < 0.15 and not results.study.higher_is_better


def test_a_problems_own_features_can_be_named():
    study = Study({"problem": problems.InvertedPendulum(), "method": "lspi", "features": "paper", "steps": 10})
    assert len(study.settings[0].parameters["features"].centers) == 9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stpes": 5}, "Did you mean 'steps'"),
        ({"grid": {"stepsize": [0.1]}}, "Did you mean 'step_size'"),
        ({"grid": {"trace_decay": [0.5, 1.5]}}, "trace_decay=1.5"),
        ({"grid": {"step_size": [0.1, -1]}}, "step_size must be"),
        ({"grid": {"step_size": [0.1, "big"]}}, "'big'"),
        ({"grid": {"step_size": [0.1, float("nan")]}}, "nan"),
        ({"grid": {"discount": [0.9, 2]}}, "discount must be"),
        ({"grid": {"trace": ["replacing", "dutch"]}}, "dutch"),
        ({"grid": {"features": ["tiles", "fourier"]}, "features": None, "trace": "replacing"}, "features=fourier"),
        ({"grid": {"step_size": 0.1}}, "must be a list"),
        ({"grid": {"step_size": []}}, "one or more"),
        ({"grid": {"step_size": [1, 1.0]}}, "must differ"),
        ({"grid": {"seed": [1, 2]}}, "cannot vary"),
        ({"grid": {"features": ["tiles"]}}, "both in the grid"),
        ({"grid": {"step_size": range(1000), "trace_decay": range(1000)}}, "past the limit"),
        ({"grid": {"step_size": range(1000)}, "seeds": 10**6}, "past the limit"),
        ({"method": "sarza"}, "Did you mean 'sarsa'"),
        ({"method": ["sarsa", "td"]}, "no score in common"),
        ({"method": "lspi", "features": "radial(3)", "grid": {"discount": [0.9, 7]}}, "discount=7"),
        ({"problem": "MountainKar-v0"}, "Unknown environment"),
        ({"problem": "log.csv", "steps": None}, "needs a table, columns"),
        ({"problem": None, "log": ".", "steps": None}, "not a folder of shards"),
        ({"replay": "yes"}, "true or false"),
        ({"seeds": 0}, "seeds must be"),
        ({"steps": None}, "steps or episodes"),
        ({"score": "error"}, "does not suit"),
        ({"score": "gredy"}, "Did you mean 'greedy'"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_is_run_or_written(change, message, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "run_batch", None)
    with pytest.raises(vf.InputError, match=message):
        vf.sweep(CAR | change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_names_are_drawn_as_text(tmp_path):
    results = vf.sweep(CAR, {r"$\broken{$": vf.Sarsa, "_hidden": vf.QLearning}, {"step_size": [0.1, 0.2]})
    for figure in (results.plot_curves(), results.plot_sensitivity(), results.plot_sensitivity("method")):
        figure.savefig(tmp_path / "plot.png")
    shown = [text.get_text() for text in results.plot_sensitivity().legends[0].get_texts()]
    assert shown == [r"$\broken{$", "_hidden"]


def test_the_example_rule_stays_stable_where_td_diverges(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["new_rule.py", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "new_rule.py"), run_name="__main__")
    runs = pl.read_parquet(tmp_path / "runs.parquet")
    assert runs.filter(method="TD", step_size=6.4)["diverged"].all()
    assert not runs.filter(method="ImplicitTD")["diverged"].any()
    # On a table, the implicit rule at α is TD at α / (1 + α).
    plain = vf.sweep("random-walk", "td", episodes=20, seeds=40, score="mean-error", step_size=0.8 / 1.8)
    assert runs.filter(method="ImplicitTD", step_size=0.8)["score"].to_list() == pytest.approx(plain["score"].to_list())
