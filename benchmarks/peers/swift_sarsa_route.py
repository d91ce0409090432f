"""SARSA(λ) by the fastest route that pip offers: swiftsarsa, PyFixedReps and Gymnasium.

Prints the seconds a step, and those of the bare environment. Usage: swift_sarsa_route.py STEPS
"""

import random
import sys
import time

import gymnasium
from PyFixedReps import TileCoder, TileCoderConfig
from swiftsarsa import SwiftSarsaBinaryFeatures


def learn(steps: int) -> None:
    env = gymnasium.make("MountainCar-v0")
    coder = TileCoder(TileCoderConfig(tiles=8, tilings=8, dims=2, input_ranges=[(-1.2, 0.6), (-0.07, 0.07)]))
    learner = SwiftSarsaBinaryFeatures(coder.features(), 3, 0.9, 0.1 / 8, 1e-3, 1.0, 0.999, 1e-3, 1e-10)
    state, reward, discount = env.reset(seed=0)[0], 0.0, 0.0
    for _ in range(steps):
        active = coder.get_indices(state).tolist()
        values = learner.get_action_values(active)
        action = random.randrange(3) if random.random() < 0.05 else values.index(max(values))
        learner.learn(active, reward, discount, action)
        state, reward, terminated, truncated, _ = env.step(action)
        discount = 0.0 if terminated or truncated else 1.0
        if terminated or truncated:
            state = env.reset()[0]


def bare(steps: int) -> None:
    env = gymnasium.make("MountainCar-v0")
    env.reset(seed=0)
    for _ in range(steps):
        if env.step(1)[3]:
            env.reset()


def seconds_a_step(run, steps: int) -> float:
    start = time.perf_counter()
    run(steps)
    return (time.perf_counter() - start) / steps


if __name__ == "__main__":
    learn(1000)
    print(*(min(seconds_a_step(run, int(sys.argv[1])) for _ in range(3)) for run in (learn, bare)))
