"""Control your own Gymnasium environment: keep a draughty room at 21 °C with a heater that is on or off."""

import gymnasium
import numpy as np

import valuefit as vf


class Room(gymnasium.Env):
    """The state is the temperature of the air and of the radiator, which lags behind the switch."""

    observation_space = gymnasium.spaces.Box(np.float32([0, 0]), np.float32([40, 80]))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.air = self.radiator = self.np_random.uniform(12, 22)
        return np.float32([self.air, self.radiator]), {}

    def step(self, action):
        self.radiator += 0.2 * ((75 if action else self.air) - self.radiator)
        self.air += 0.02 * (self.radiator - self.air) + 0.04 * (8 - self.air) + self.np_random.normal(0, 0.05)
        return np.float32([self.air, self.radiator]), -abs(self.air - 21), False, False, {}


def thermostat(state):
    return int(state[0] < 21)


if __name__ == "__main__":
    env = gymnasium.wrappers.TimeLimit(Room(), 100)
    agent = vf.Sarsa(seed=0).learn(env, steps=100_000)
    print("Learned:   ", vf.evaluate(agent, env))
    print("Thermostat:", vf.evaluate(thermostat, env))
    agent.save("room.vf")
