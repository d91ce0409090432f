import json

import pytest

import valuefit as vf
from valuefit.experiments.default_method import learner_for
from valuefit.problems.lookup import as_problem


@pytest.mark.parametrize(
    ("problem", "method", "approximator", "features", "parameters", "chosen"),
    [
        ("CartPole-v1", None, None, None, {}, vf.Sarsa(seed=3)),
        ("chain-walk", None, None, None, {}, vf.QLearning(seed=3)),
        ("CartPole-v1", None, "network", None, {}, vf.Replay(vf.QLearning(vf.Network(), seed=3))),
        ("CartPole-v1", "sarsa", "network", None, {"hidden": 8}, vf.Sarsa(vf.Network(8), seed=3)),
        ("CartPole-v1", None, None, "network(8)", {"replay": False}, vf.QLearning(vf.Network(8), seed=3)),
        ("CartPole-v1", "q-learning", None, None, {"capacity": 9}, vf.Replay(vf.QLearning(seed=3), 9)),
        ("CartPole-v1", None, "Neighbours", None, {}, vf.FittedQ("neighbors", seed=3)),
        ("CartPole-v1", "fitted-q", "linear", "radial(3)", {}, vf.FittedQ(features=vf.features.Radial(3), seed=3)),
    ],
)
def test_flags_choose_the_learner(problem, method, approximator, features, parameters, chosen):
    assert repr(learner_for(as_problem(problem), method, approximator, features, parameters, 3)) == repr(chosen)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--approximator forest", "extra-trees"),
        ("--approximator network --method lspi", "incremental method"),
        ("--approximator tree --method sarsa", "fitted-q"),
        ("--approximator network --features tiles", "reads the state itself"),
        ("--approximator linear --features network", "not linear"),
        ("--approximator linear --method fitted-q", "--features"),
        ("--approximator network --set replay=false --set capacity=5", "capacity"),
        ("--approximator network --set replay=no", "true or false"),
    ],
)
def test_flags_that_clash_are_named(command, flags, message):
    status, _, errors = command("train", "CartPole-v1", *flags.split())
    assert status
    assert message in errors


def test_a_network_is_trained_and_resumed_until_it_balances_the_pole_for_long(command, tmp_path):
    path = tmp_path / "pole.vf"
    command("train", "CartPole-v1", "--approximator", "network", "--steps", 60_000, "--out", path, "--episodes", 0)
    result = json.loads(command("train", "--resume", path, "--steps", 20_000, "--episodes", 5, "--json")[1])
    assert result["steps"] == 80_000
    assert result["score"]["estimate"] > 100  # random actions last 22 steps


@pytest.mark.parametrize("approximator", ["tree", "extra-trees", "boosting", "neighbors"])
def test_each_regressor_is_trained_and_saved(command, tmp_path, approximator):
    flags = "--approximator", approximator, "--discount", 0.5, "--set", "iterations=4", "--steps", 3000
    assert not command("train", "chain-walk", *flags, "--episodes", 0, "--out", tmp_path / "walk.vf")[0]
    assert vf.load(tmp_path / "walk.vf").act([9, 11, 40, 42]).tolist() == [1, 0, 1, 0]
