"""Scores with default settings on seeds 0 to 9: networks in the real Gymnasium, and regressors on the pendulum.

Name parts to run only those: dqn, online, tree, extra-trees, boosting, neighbors.
"""

import functools
import sys

import gymnasium
import numpy as np
from timing import QUICK

import valuefit as vf
from valuefit import problems
from valuefit.approximators.regression.regressors import NAMES

SEEDS = range(1 if QUICK else 10)
EPISODES = 2 if QUICK else 100


def show(learner: str, problem: str, scores: list[float], threshold: float) -> None:
    passed = f"{sum(score >= threshold for score in scores)} of {len(scores)}"
    print(
        f"| {learner} | {problem} | {threshold:g} | {passed} | {np.median(scores):.1f} | {min(scores):.1f} |",
        flush=True,
    )


def networks(replayed: bool) -> None:
    for problem in ("CartPole-v1", "Acrobot-v1", "MountainCar-v0"):
        scores = []
        for seed in SEEDS:
            model = vf.QLearning(vf.Network(), seed=seed)
            model = (vf.Replay(model) if replayed else model).learn(problem, 5000 if QUICK else None)
            scores.append(vf.evaluate(model, problem, EPISODES, seed=seed).estimate)
        show("DQN" if replayed else "Q(λ), no replay", problem, scores, gymnasium.spec(problem).reward_threshold)


def fitted(name: str) -> None:
    """From 1,000 random episodes. A balanced pendulum lasts 3,000 steps; the threshold is LSPI's published mean."""
    pendulum, episodes, scores = problems.InvertedPendulum(), 1 if QUICK else 5, []
    for seed in SEEDS:
        model = vf.FittedQ(name, iterations=3 if QUICK else None, seed=seed).learn(pendulum, episodes=1000)
        scores.append(len(vf.collect(pendulum, episodes=episodes, policy=model, seed=1000 + seed)) / episodes)
    show(f"Fitted Q, {name}", "Pendulum, steps", scores, 2850)


if __name__ == "__main__":
    parts = {"dqn": lambda: networks(True), "online": lambda: networks(False)}
    parts |= {name: functools.partial(fitted, name) for name in NAMES}
    print("| Learner | Problem | Threshold | Seeds that pass | Median | Worst |\n|---|---|---|---|---|---|")
    for name in [each for each in sys.argv[1:] if each in parts] or parts:
        parts[name]()
