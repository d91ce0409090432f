"""Learning to act in simulators."""

import os
import signal

import gymnasium
import numpy as np
import pytest

import valuefit as vf
from valuefit.features import Fourier, Tiles
from valuefit.problems import CartPole, MountainCar


@pytest.mark.parametrize(("name", "solved"), [("MountainCar-v0", -110), ("CartPole-v1", 475), ("Acrobot-v1", -100)])
def test_defaults_pass_gymnasiums_threshold_in_100_000_steps(name, solved):
    agents = [vf.Sarsa(seed=seed).learn(name, 100_000) for seed in range(3)]
    assert np.mean([vf.evaluate(agent, name, 20).estimate for agent in agents]) > solved
    assert agents[0].steps_ == 100_000


@pytest.mark.parametrize(
    "agent",
    [vf.ExpectedSarsa(), vf.QLearning(), vf.MonteCarloControl(), vf.Sarsa(trace="forward"), vf.Sarsa(Fourier(3))],
    ids=repr,
)
def test_each_method_balances_the_pole(agent):
    assert vf.evaluate(agent.set_params(seed=0).learn(CartPole(), 400_000), CartPole()).estimate > 300


def test_defaults_do_not_depend_on_units():
    def lengths(scale, shift, pay):
        env = gymnasium.make("CartPole-v1")
        box = env.observation_space
        space = gymnasium.spaces.Box(
            np.float64(box.low) * scale + shift, np.float64(box.high) * scale + shift, dtype=float
        )
        env = gymnasium.wrappers.TransformObservation(env, lambda seen: np.float64(seen) * scale + shift, space)
        env = gymnasium.wrappers.TransformReward(env, lambda reward: reward * pay)
        return vf.Sarsa(seed=0).learn(env, 4000).history_.lengths.tolist()

    assert lengths(np.array([1e3, 1e-3, 7, 1]), np.array([50, -3, 0, 1e3]), 1024) == lengths(1, 0, 1)


def settled(method=vf.Sarsa, **changes):
    settings = {"step_size": 0.05, "trace_decay": 0.9, "exploration": vf.Schedule(0.2, steps=50_000), "seed": 3}
    return method(Tiles(), **settings | changes)


@pytest.mark.parametrize("trace", ["replacing", "forward"])
def test_a_run_split_saved_and_loaded_equals_one_long_run(trace, tmp_path):
    whole = settled(trace=trace).learn(MountainCar(), 60_000)
    settled(trace=trace).learn(MountainCar(), 20_123).save(tmp_path / "half.vf")
    resumed = vf.load(tmp_path / "half.vf")
    resumed.action_values([0.0, 0.0])
    resumed.learn(MountainCar(), 60_000 - 20_123)
    assert np.array_equal(resumed.weights_, whole.weights_)
    assert np.array_equal(resumed.history_.ended_at, whole.history_.ended_at)


@pytest.mark.parametrize("method", [vf.Sarsa, vf.ExpectedSarsa, vf.QLearning])
def test_the_users_own_loop_equals_learn(method):
    class Seeded(gymnasium.Wrapper):
        episodes = 0

        def reset(self, **_):
            self.episodes += 1
            return self.env.reset(seed=self.episodes)

    def make():
        return settled(method, discount=0.99, actions=3).set_params(features=Tiles(8, 8, [-1.2, -0.07], [0.6, 0.07]))

    agent, env = make().set_params(exploration=0), Seeded(gymnasium.make("MountainCar-v0"))
    driven = make().set_params(exploration=0).learn(Seeded(gymnasium.make("MountainCar-v0")), episodes=5)
    for _ in range(5):
        (state, _), over = env.reset(), False
        while not over:
            action = agent.act(state, explore=True)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.update(state, action, reward, next_state, terminated, truncated)
            state, over = next_state, terminated or truncated
    assert agent.weights_ == pytest.approx(driven.weights_, abs=1e-9)


def test_ctrl_c_keeps_what_was_learned_and_the_run_can_be_finished():
    def interrupt(agent):
        os.kill(os.getpid(), signal.SIGINT)

    agent = vf.Sarsa(seed=0)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(MountainCar(), 100_000, callback=interrupt)
    assert 0 < agent.steps_ < 100_000
    assert np.array_equal(agent.learn(MountainCar()).weights_, vf.Sarsa(seed=0).learn(MountainCar(), 100_000).weights_)


def test_a_model_is_not_trained_on_a_problem_that_does_not_fit_it():
    agent = settled().learn(MountainCar(), 1000)
    before = agent.weights_
    with pytest.raises(vf.InputError, match="columns in a state: 2 and 4"):
        agent.learn(CartPole(), 1000)
    assert np.array_equal(agent.weights_, before)


def test_one_state_and_a_batch_get_the_same_actions():
    agent, states = settled().learn(MountainCar(), 20_000), vf.collect(MountainCar(), 100, seed=0).state
    expected = agent.action_values(states).argmax(axis=1).tolist()
    assert agent.act(states).tolist() == expected
    for form in (np.asarray, list, tuple, lambda state: np.asfortranarray([state, state])[0]):
        assert [agent.act(form(state)) for state in states] == expected
    with pytest.raises(vf.InputError, match="NaN"):
        agent.act(np.array([np.nan, 0.0]))


@pytest.mark.parametrize("seed", range(3))
def test_expected_sarsas_default_step_allows_for_traces_that_ratios_make_grow(seed):
    """Rewards of 1 at γ = 0.9 are worth from 1 to 10."""
    data, tiles = vf.collect(CartPole(), 200_000, seed=seed), Tiles(5, 6, [-2.4, -3, -0.3, -3], [2.4, 3, 0.3, 3])
    assert 5 < np.median(vf.ExpectedSarsa(tiles, discount=0.9).fit(data).state_values(data.state[:1000])) < 11
