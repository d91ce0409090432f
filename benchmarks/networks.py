"""DQN against Stable-Baselines3's, and what fitted iteration adds to its regressor's own time."""

import subprocess

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from timing import PEERS, QUICK, Row, fastest, one_core, report

import valuefit as vf
from valuefit import problems
from valuefit.approximators.regression.regressors import NAMES, regressor_named

SCHEDULE = {"batch_size": 32, "every": 4, "warmup": 1000, "target_every": 200}
PEER = """
import sys, time, torch
from stable_baselines3 import DQN

width, steps, batch_size, every, warmup, target_every = map(int, sys.argv[1:])
torch.set_num_threads(1)
model = DQN(
    "MlpPolicy", "CartPole-v1", learning_rate=1e-3, buffer_size=100_000, learning_starts=warmup, batch_size=batch_size,
    train_freq=every, target_update_interval=every * target_every, exploration_initial_eps=0.1,
    exploration_final_eps=0.1, policy_kwargs={"net_arch": [width, width]}, seed=0, device="cpu",
)
model.learn(warmup + 100)
seconds = []
for _ in range(3):
    start = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds.append(time.perf_counter() - start)
print(min(seconds) / steps)
"""


def dqn(width: int, target: float) -> Row:
    """Both are timed once warmed up, with Adam, the same ε and the same schedule of updates."""
    steps, peer_steps = (2000, 40) if QUICK else (50_000, 5000)
    learner = vf.QLearning(vf.Network((width, width)), step_size=1e-3, exploration=0.1, seed=0)
    model = vf.Replay(learner, **SCHEDULE)
    (ours,) = fastest(lambda: model.learn("CartPole-v1", steps))
    command = [PEERS, "-c", PEER, *map(str, (width, peer_steps, *SCHEDULE.values()))]
    theirs = float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    return Row(f"A step of DQN on CartPole, two layers of {width}", ours / steps, "Stable-Baselines3", theirs, target)


def fitted(name: str, data: vf.Transitions) -> Row:
    """The baseline makes the same fits and predictions, on targets that were worked out beforehand."""
    rounds, following = 3 if QUICK else 20, data.next_state[~data.terminated]
    inputs = [data.state[data.action == action] for action in range(3)]
    regressors = [clone(regressor_named(name)) for _ in inputs]

    def refit(targets: np.ndarray) -> list[np.ndarray]:
        return [
            regressor.fit(states, targets[data.action == action]).predict(following)
            for action, (regressor, states) in enumerate(zip(regressors, inputs, strict=True))
        ]

    recorded = [data.reward]
    while len(recorded) < rounds:
        targets = data.reward.copy()
        targets[~data.terminated] += 0.95 * np.max(refit(recorded[-1]), axis=0)
        recorded.append(targets)
    model = vf.FittedQ(name, discount=0.95, iterations=rounds, tolerance=0, seed=0)
    ours, theirs = fastest(lambda: model.fit(data), lambda: list(map(refit, recorded)))
    return Row(f"{rounds} rounds of fitted Q, {name}, {len(data):,} rows", ours, "The regressor alone", theirs, 1 / 1.1)


def rows():
    yield dqn(64, 20)
    yield dqn(256, 2)
    data = vf.collect(problems.InvertedPendulum(), 1000 if QUICK else 10_000, seed=0)
    yield from (fitted(name, data) for name in NAMES)


if __name__ == "__main__":
    one_core()
    with threadpool_limits(1):
        report(rows())
