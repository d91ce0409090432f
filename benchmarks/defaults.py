"""What `vf.Sarsa()` scores with no tuning, in the real Gymnasium environments.

    python benchmarks/defaults.py [--quick] [ID[@STEPS] ...]

The defaults were chosen on seeds from 100 up. These are seeds 0 to 9, with 100 episodes each.
"""

import sys

import numpy as np
from timing import QUICK

import valuefit as vf

RUNS = [
    *(f"{name}{steps}" for name in ("MountainCar-v0", "CartPole-v1", "Acrobot-v1") for steps in ("@100000", "")),
    "LunarLander-v3",
    "Taxi-v4@300000",
    "FrozenLake-v1@300000",
    "Pendulum-v1@200000",
    "MountainCarContinuous-v0@200000",
]


def main() -> None:
    print("| Environment | Steps | Mean return | Worst seed | Best seed |\n|---|---|---|---|---|")
    for run in [each for each in sys.argv[1:] if each != "--quick"] or RUNS:
        name, _, given = run.partition("@")
        steps, scores = 2000 if QUICK else int(given) if given else None, []
        for seed in range(1 if QUICK else 10):
            agent = vf.Sarsa(seed=seed).learn(name, steps)
            scores.append(vf.evaluate(agent, name, episodes=2 if QUICK else 100, seed=seed).estimate)
        figures = " | ".join(f"{each(scores):.4g}" for each in (np.mean, min, max))
        print(f"| {name} | {agent.steps_:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
