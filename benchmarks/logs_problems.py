"""Problems whose answers are known, for judging `recommend` and `estimate`.

Each has a `discount`, gives a fresh `log(seed)`, and knows a policy's true `value` and that of `current` practice.
"""

import functools
import importlib.util
from pathlib import Path

import numpy as np
from scipy.special import expit

import valuefit as vf


def drawn(chances, random):
    """One column number for each row of probabilities."""
    return np.minimum((chances.cumsum(axis=1) < random.random((len(chances), 1))).sum(axis=1), chances.shape[1] - 1)


def played(problem, choose, episodes, steps, random):
    """The columns of a log. `choose(states)` gives each action's probability."""
    state, episode, rows = problem.start(episodes, random), np.arange(episodes), []
    for step in range(steps):
        chances = choose(state)
        action = drawn(chances, random)
        following, reward, ended = problem.step(state, action, random)
        chance = chances[np.arange(len(action)), action]
        rows.append((episode, np.full(len(action), step), state, action, chance, reward, following, ended))
        state, episode = following[~ended], episode[~ended]
        if not len(state):
            break
    names = "episode", "step", "state", "action", "behavior_probability", "reward", "next_state", "terminated"
    return dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


class Simulated:
    episodes, steps, actions = 1000, 1000, 2

    def log(self, seed, episodes=None):
        columns = played(self, self.practice, episodes or self.episodes, self.steps, np.random.default_rng(seed))
        del columns["step"]
        return vf.Transitions(**columns, actions=self.actions)[np.argsort(columns["episode"], kind="stable")]

    def value(self, policy):
        act = getattr(policy, "act", policy)
        return self.worth(lambda states: np.eye(self.actions)[act(states)])

    @functools.cached_property
    def current(self):
        return self.worth(self.practice)

    def worth(self, choose):
        """From 40,000 episodes, always with the same random numbers."""
        steps = 1000 if self.discount == 1 else int(7 / (1 - self.discount))
        rows = played(self, choose, 40_000, steps, np.random.default_rng(2**31))
        return float(rows["reward"] @ self.discount ** rows["step"]) / 40_000


class Finite(Simulated):
    """`moves[s, a]` are chances of the next states, `rewards[s']` is paid on entering, and `ends` are terminal."""

    noise = 0.0

    def start(self, count, random):
        return random.choice(len(self.first), count, p=self.first)

    def practice(self, states):
        return self.habits[states]

    def step(self, state, action, random):
        following = drawn(self.moves[state, action], random)
        return following, self.rewards[following] + self.noise * random.normal(size=len(state)), self.ends[following]

    def worth(self, choose):
        going = np.flatnonzero(~self.ends)
        moves = np.einsum("sa,sat->st", choose(going), self.moves[going])
        values = np.linalg.solve(np.eye(len(going)) - self.discount * moves[:, going], moves @ self.rewards)
        return float(self.first[going] @ values)


class Maze(Finite):
    """A random problem of labelled states. With no `signal` all actions are the same, so no policy is better."""

    discount, episodes, actions, noise = 0.95, 600, 3, 0.5

    def __init__(self, states=20, signal=1.0):
        random = np.random.default_rng(1)
        moves = random.dirichlet(np.full(states, 0.2), (states, self.actions))
        moves = signal * moves + (1 - signal) * moves[:, :1]
        self.moves = np.concatenate([0.9 * moves, np.full((states, self.actions, 1), 0.1)], axis=2)
        self.rewards, self.ends = np.append(random.normal(size=states), 0), np.arange(states + 1) == states
        self.first = np.append(np.full(states, 1 / states), 0)
        self.habits = random.dirichlet(np.full(self.actions, 2.0), states)


class Sepsis(Finite):
    """ICU-Sepsis (Choudhary, Gupta & Thomas 2024), from the package `icu-sepsis`, logged from its clinicians."""

    discount, episodes, actions = 1.0, 20_000, 25

    def __init__(self):
        folder = Path(importlib.util.find_spec("icu_sepsis").origin).parent
        arrays = np.load(folder / "envs" / "assets" / "dynamics.npz")
        self.moves, self.first, self.habits = arrays["tx_mat"], arrays["d_0"], arrays["expert_policy"]
        self.rewards, self.ends = 1.0 * (np.arange(716) == 714), np.arange(716) >= 713


class Dosing(Simulated):
    """Keep a level near 0 by pushing it down, leaving it, or pushing it up, against a drift that persists.

    The third column is irrelevant. Practice reacts to the level, which confounds actions with states. With no
    `signal`, pushes do nothing and cost nothing.
    """

    discount, episodes, actions = 0.9, 1000, 3

    def __init__(self, signal=1.0):
        self.signal = signal

    def start(self, count, random):
        return random.normal(size=(count, 3))

    def practice(self, states):
        down, up = 0.05 + 0.6 * expit(2 * states[:, 0] - 2), 0.05 + 0.6 * expit(-2 * states[:, 0] - 2)
        return np.column_stack([down, 1 - down - up, up])

    def step(self, state, action, random):
        noise, push = random.normal(size=state.shape), self.signal * (action - 1)
        level = 0.8 * state[:, 0] + 0.4 * state[:, 1] + 0.6 * push + 0.3 * noise[:, 0]
        following = np.column_stack([level, 0.7 * state[:, 1] + 0.5 * noise[:, 1], noise[:, 2]])
        return following, -np.sqrt(0.1 + level**2) - 0.2 * np.abs(push), random.random(len(state)) < 0.1


class Balancing:
    """The inverted pendulum, pushed at random. A good policy stays for ever where the log passes through briefly."""

    discount, episodes, problem = 0.95, 1000, vf.problems.InvertedPendulum(horizon=120)

    def log(self, seed, episodes=None):
        return vf.collect(self.problem, episodes=episodes or self.episodes, seed=seed)

    def value(self, policy):
        rows = vf.collect(self.problem, episodes=20_000 if policy is None else 300, policy=policy, seed=2**31)
        steps = np.arange(len(rows)) - np.searchsorted(rows.episode, rows.episode)
        return float(rows.reward @ self.discount**steps) / (rows.episode[-1] + 1)

    @functools.cached_property
    def current(self):
        return self.value(None)


class Engines:
    """`EngineReplacement`, whose episodes are all cut off. The best mileage to replace at lies well inside its logs."""

    episodes = 200

    def __init__(self, discount=0.99):
        self.discount, self.problem = discount, vf.problems.EngineReplacement()
        self.miles = self.problem.mileages()
        self.current = self.problem.true_cost([self.problem.practice(each)[1] for each in self.miles], discount)

    def log(self, seed, episodes=None):
        return vf.collect(self.problem, episodes=episodes or self.episodes, policy=self.problem.practice, seed=seed)

    def value(self, policy):
        act = getattr(policy, "act", policy)
        return self.problem.true_cost(1.0 * (act(self.miles) == "replace"), self.discount)

    @functools.cached_property
    def best(self):
        return min(self.problem.true_cost(1.0 * (self.miles >= each), self.discount) for each in self.miles[100:600:8])


class Buses:
    """The buses of Rust (1987), resampled, and his model of them: 90 bins of 5,000 miles."""

    discount, miles = 0.999, 5000 * np.arange(90) + 2500

    def __init__(self, path):
        self.path = path
        self.best = min(self.cost(np.arange(90) >= each) for each in range(90))

    def log(self, seed=None):
        import polars as pl

        frame = pl.read_csv(self.path)
        if seed is not None:
            buses = frame.partition_by("bus")
            picked = np.random.default_rng(seed).integers(len(buses), size=len(buses))
            frame = pl.concat(buses[each].with_columns(bus=number) for number, each in enumerate(picked))
        return vf.read_log(frame, state="mileage", action="replace", cost="cost", episode="bus", ends="cut")

    def value(self, policy):
        return self.cost(policy.act(self.miles) == 1)

    def cost(self, replacing):
        bins, moves = np.arange(90), np.zeros((90, 90))
        for added, chance in enumerate((0.3919, 0.5953, 0.0128)):
            moves[bins, np.minimum(np.where(replacing, 0, bins) + added, 89)] += chance
        costs = np.where(replacing, 10.075, 0.002293 * bins)
        return float(np.linalg.solve(np.eye(90) - self.discount * moves, costs)[0])
