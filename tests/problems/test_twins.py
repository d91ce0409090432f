"""The compiled problems against Gymnasium's own, step by step."""

import gymnasium
import numpy as np
import pytest

import valuefit as vf
from valuefit.problems.lookup import as_problem

IDS = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"]


def pumping(state, random):
    """Actions that add energy, so that the walls, the speed limits and the goal are all reached."""
    return 2 * int(state[-1] > 0) if random.random() < 0.9 else int(random.integers(3))


@pytest.mark.parametrize("name", IDS)
def test_each_step_matches(name):
    twin, env, random = as_problem(name), gymnasium.make(name), np.random.default_rng(0)
    assert twin.compiled
    assert twin.horizon == env.spec.max_episode_steps
    observation, _ = env.reset(seed=0)
    endings = 0
    for _ in range(1200):
        action = int(random.integers(2)) if name == "CartPole-v1" else pumping(observation, random)
        ours = twin.step(np.array(env.unwrapped.state, dtype=float), action, seed=0)
        observation, reward, terminated, truncated, _ = env.step(action)
        assert ours.observation == pytest.approx(observation, abs=1e-5)
        assert (ours.reward, ours.terminated) == (reward, terminated)
        if terminated or truncated:
            observation, _ = env.reset()
            endings += terminated
    assert endings >= 3


@pytest.mark.parametrize("name", IDS)
def test_starts_and_bounds_match(name):
    twin, env = as_problem(name), gymnasium.make(name)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    ours = np.array([twin.reset(seed).observation for seed in range(300)])
    assert ours.min(axis=0) == pytest.approx(theirs.min(axis=0), abs=0.01)
    assert ours.max(axis=0) == pytest.approx(theirs.max(axis=0), abs=0.01)
    assert twin.states.high == pytest.approx(vf.problems.Environment(env).states.high)


def test_only_a_bare_id_gets_the_twin():
    assert not as_problem(gymnasium.make("MountainCar-v0")).compiled
    assert not as_problem("MountainCar-v0", {"goal_velocity": 0.01}).compiled
    assert not as_problem("MountainCar-v0", twin=False).compiled


def test_a_wrapped_environment_is_stepped_itself():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("MountainCar-v0"), lambda reward: 7 * reward)
    assert set(vf.Sarsa(seed=0).learn(env, 1000).history_.returns) == {-1400}


@pytest.mark.parametrize(("name", "hint"), [("MountainCarr-v0", "MountainCar"), ("mountaincar", "mountain-car")])
def test_an_unknown_environment_is_named_with_the_nearest(name, hint):
    with pytest.raises(vf.InputError, match=f"Unknown environment.*{hint}"):
        vf.Sarsa().learn(name)


def test_the_hill_is_a_cosine_to_rounding_on_and_off_the_track():
    car = vf.problems.MountainCar()
    for position in np.linspace(-1.19, 1.5, 200):
        assert car.step([position, 0.02], 1).state[1] == pytest.approx(0.02 - 0.0025 * np.cos(3 * position), abs=1e-16)
