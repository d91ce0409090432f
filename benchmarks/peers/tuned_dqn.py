"""Stable-Baselines3's DQN on Mountain Car, with the settings of rl-baselines3-zoo.

Prints the seconds that training takes, and the mean return of 100 episodes. Usage: tuned_dqn.py STEPS
"""

import sys
import time

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy

if __name__ == "__main__":
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        "MountainCar-v0",
        learning_rate=4e-3,
        batch_size=128,
        buffer_size=10_000,
        learning_starts=1000,
        gamma=0.98,
        target_update_interval=600,
        train_freq=16,
        gradient_steps=8,
        exploration_fraction=0.2,
        exploration_final_eps=0.07,
        policy_kwargs={"net_arch": [256, 256]},
        seed=0,
    )
    start = time.perf_counter()
    model.learn(int(sys.argv[1]))
    print(time.perf_counter() - start, evaluate_policy(model, model.get_env(), 100)[0])
