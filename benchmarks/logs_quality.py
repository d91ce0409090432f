"""How good `recommend`'s policies are, and how often its intervals and verdicts are right, on fresh logs.

    python benchmarks/logs_quality.py [NAME ...] [--logs N] [--first SEED] [--buses buses.csv] [--quick]

`sepsis` needs the package icu-sepsis. With `--rules`, fixed rules are valued by `estimate` instead.
"""

import argparse
import warnings

import numpy as np
from logs_problems import Balancing, Buses, Dosing, Engines, Maze, Sepsis

import valuefit as vf

PROBLEMS = {
    "discrete": (Maze, None),
    "discrete-null": (lambda: Maze(signal=0.0), None),
    "continuous": (Dosing, None),
    "continuous-null": (lambda: Dosing(signal=0.0), None),
    "pendulum": (Balancing, None),
    "cut-off": (Engines, None),
    "cut-off-0.999": (lambda: Engines(0.999), None),
    "sepsis": (Sepsis, None),
    "sepsis-2000": (Sepsis, 2000),
}
RULES = {
    Maze: lambda state: state % 3,
    Dosing: lambda state: 1 * (state[..., 0] + state[..., 1] < 0.5) + (state[..., 0] + state[..., 1] < -0.5),
    Balancing: lambda state: np.digitize(state[..., 0] + 0.3 * state[..., 1], [-0.45, 0.45]),
    Engines: lambda miles: np.where(miles > 200_000, "replace", "keep")[()],
}


def covered(estimates, truths):
    """How many of the intervals that were given hold the truth, and their median width."""
    given = [(each, truth) for each, truth in zip(estimates, truths, strict=True) if each.low is not None]
    hits = sum(each.low <= truth <= each.high for each, truth in given)
    return f"{hits}/{len(given)}" + (
        f" ({np.median([each.high - each.low for each, _ in given]):.3g})" if given else ""
    )


def judge(name, problem, seeds, episodes, rule):
    found, truths, sign = [], [], -1 if isinstance(problem, Engines) else 1
    for seed in seeds:
        log = problem.log(seed, episodes)
        if rule is None:
            found.append(vf.recommend(log, discount=problem.discount))
            truths.append(problem.value(found[-1].policy))
        else:
            found.append(vf.estimate(rule, log, discount=problem.discount))
            truths.append(truths[0] if truths else problem.value(rule))
    gains = sign * (np.array(truths) - problem.current)
    better = np.array([each.verdict == "better" for each in found])
    best = f", best {problem.best:.4g}" if hasattr(problem, "best") else ""
    cells = [
        name,
        f"{problem.current:.4g}{best}",
        f"{np.mean(truths):.4g} ({np.min(truths):.4g} to {np.max(truths):.4g})",
        covered([each.value for each in found], truths),
        covered([each.current for each in found], [problem.current] * len(found)),
        covered([each.gain for each in found], gains),
        f"{better.sum()}/{len(found)}",
        f"{(better & (gains <= 1e-9)).sum()}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def buses(path, seeds):
    problem = Buses(path)
    policies = (vf.recommend(problem.log(seed), discount=problem.discount).policy for seed in [None, *seeds])
    first, *others = (problem.value(policy) / problem.best - 1 for policy in policies)
    print(f"Buses: regret {first:.2%}; under 2% on {sum(each < 0.02 for each in others)} of {len(others)} resamples:")
    print(*(f"{each:.1%}" for each in others))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=None)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--buses")
    parser.add_argument("--rules", action="store_true")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    seeds = range(given.first, given.first + (1 if given.quick else given.logs))
    warnings.filterwarnings("ignore", "A state is not in the log")
    if given.buses:
        return buses(given.buses, seeds)
    print(
        "| Problem | Practice | Policy | Value covered (width) | Practice covered | Gain covered | Better | Falsely |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in given.names or ["discrete", "continuous", "cut-off"]:
        problem = PROBLEMS[name][0]()
        judge(name, problem, seeds, PROBLEMS[name][1], RULES[type(problem)] if given.rules else None)


if __name__ == "__main__":
    main()
