"""Gymnasium's spaces, through environments whose best action is known."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import valuefit as vf


class Bandit(gymnasium.Env):
    """One step an episode. `pay(observation, action)` is the reward."""

    def __init__(self, observations, actions, pay, info=lambda _: {}):
        self.observation_space, self.action_space, self.pay, self.info = observations, actions, pay, info
        observations.seed(0)

    def reset(self, *, seed=None, options=None):
        self.seen = self.observation_space.sample()
        return self.seen, self.info(self.seen)

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, self.pay(self.seen, action), True, False, {}


BOX = spaces.Box(-1, 1, (2,))
OBSERVATIONS = {
    "box": (BOX, lambda seen: seen[1] > 0),
    "matrix": (spaces.Box(-1, 1, (2, 2)), lambda seen: seen[1, 0] > 0),
    "discrete": (spaces.Discrete(5, start=-2), lambda seen: seen % 2),
    "multi-discrete": (spaces.MultiDiscrete([3, 4], start=[1, 0]), lambda seen: seen.sum() % 2),
    "multi-binary": (spaces.MultiBinary(3), lambda seen: seen.sum() % 2),
    "wide-binary": (spaces.MultiBinary(40), lambda seen: seen[7]),
    "wide-box": (spaces.Box(-1, 1, (24,)), lambda seen: seen[7] > 0),
    "tuple": (spaces.Tuple([spaces.Discrete(2), BOX]), lambda seen: seen[0] ^ (seen[1][0] > 0)),
    "dict": (
        spaces.Dict(z=spaces.Discrete(2), a=spaces.Dict(b=BOX, c=spaces.MultiBinary(1))),
        lambda seen: seen["z"] ^ (seen["a"]["b"][1] > 0),
    ),
}


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_observation_spaces(kind, tmp_path):
    space, best = OBSERVATIONS[kind]
    env = Bandit(space, spaces.Discrete(2), lambda seen, action: float(action == best(seen)))
    vf.Sarsa(seed=0).learn(env, 6000).save(tmp_path / "model.vf")
    agent, states = vf.load(tmp_path / "model.vf"), [space.sample() for _ in range(200)]
    chosen = [agent.act(state) for state in states]
    assert np.mean([action == best(state) for action, state in zip(chosen, states, strict=True)]) > 0.85
    assert agent.act(states).tolist() == chosen


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.Discrete(3, start=5), 6),
        (spaces.MultiDiscrete([2, 3]), [1, 2]),
        (spaces.Box(-2, 2, (1,)), [1.0]),
        (spaces.Box(0, 1, (3,)), [0.5, 1.0, 0.0]),
    ],
)
def test_action_spaces(space, best):
    env = Bandit(spaces.Discrete(1), space, lambda _, action: -float(np.abs(np.subtract(action, best)).sum()))
    agent = vf.QLearning(seed=0).learn(env, 1000)
    assert np.array_equal(agent.act(0), best)
    assert vf.evaluate(agent, env, 5).estimate == 0


def test_a_masked_action_is_never_taken():
    def pay(seen, action):
        assert action != seen
        return float(action)

    env = Bandit(
        spaces.Discrete(3), spaces.Discrete(3), pay, lambda seen: {"action_mask": np.int8(np.arange(3) != seen)}
    )
    agent = vf.Sarsa(exploration=0.5, seed=0).learn(env, 2000)
    assert agent.act([0, 1, 2], allowed=~np.eye(3, dtype=bool)).tolist() == [2, 2, 1]
    assert vf.evaluate(agent, env, 300).estimate == pytest.approx(5 / 3, abs=0.1)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Text(5), spaces.Discrete(2), "observation space Text"),
        (BOX, spaces.Box(-1, 1, (4,)), "up to 3 dimensions"),
        (BOX, spaces.Box(-np.inf, np.inf, (1,)), "bounded Box"),
        (BOX, spaces.MultiDiscrete([100] * 4), "100,000,000 actions"),
    ],
)
def test_unsupported_spaces_are_named(observations, actions, message):
    with pytest.raises(vf.InputError, match=message):
        vf.Sarsa().learn(Bandit(observations, actions, None))


def test_a_fault_in_an_environment_leaves_the_model_sound():
    rewards = iter([1.0] * 50 + [np.nan])
    env = Bandit(spaces.Discrete(1), spaces.Discrete(1), lambda *_: next(rewards))
    agent = vf.Sarsa(step_size=0.5)
    with pytest.raises(vf.InputError, match=r"NaN.*reward at step 51"):
        agent.learn(env, 100)
    assert agent.weights_.tolist() == [[1 - 0.5**50]]
    env.pay = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        agent.learn(env, 100)
    assert agent.steps_ == 50


def test_taxi_is_solved_with_its_masks():
    name = next(each for each in gymnasium.registry if each.startswith("Taxi"))
    agent = vf.QLearning(seed=0).learn(name, 150_000)
    assert vf.evaluate(agent, name, 200).estimate > 7  # the optimum is about 7.9
