"""Is `diagnose` right, is `GradientTD` stable, and does each learner reach its own fixed point? Nothing is timed."""

import functools
from collections import Counter

import numpy as np
from timing import QUICK

import valuefit as vf
from valuefit.analysis.counterexamples import random_chain, random_task
from valuefit.features import Lookup

LEARNERS = {
    "TD": (vf.TD, "td", 0.0),
    "TD, λ = 0.8": (vf.TD, "td", 0.8),
    "GradientTD": (vf.GradientTD, "td", 0.0),
    "GradientTD, λ = 0.8": (vf.GradientTD, "td", 0.8),
    "GradientTD, TDC": (functools.partial(vf.GradientTD, variant="tdc"), "td", 0.0),
    "GradientTD, TDRC": (functools.partial(vf.GradientTD, variant="tdrc"), "td", 0.0),
    "EmphaticTD": (vf.EmphaticTD, "emphatic", 0.0),
    "ResidualGradient": (vf.ResidualGradient, "residual", 0.0),
    **{
        f"MonteCarlo, {each}": (functools.partial(vf.MonteCarlo, importance=each), "monte-carlo", 1.0)
        for each in ("per-decision", "weighted", "ordinary")
    },
}


def iteration_converges(example, mix):
    """Whether 2⁶⁰ small expected updates, built from the definition and taken by squaring, shrink every error.

    The features are the example's times `mix`. Their weights w act only through `mix` w, so that is followed.
    """
    phi, moves = example.features, example.mdp.chain()[0].toarray()
    a = mix @ mix.T @ phi.T @ np.diag(example.distribution) @ (phi - example.mdp.discount * moves @ phi)
    update = np.eye(len(a)) - 1e-5 * a / np.linalg.norm(a, 2)
    for _ in range(60):
        update = update @ update
        if abs(update).max() > 1e50:
            return False
    return abs(update).max() < 1e-6


def diverges(learner, data):
    try:
        learner.fit(data)
    except vf.DivergenceError:
        return True
    return False


def stability(count, steps):
    tally, left = Counter(), []
    for seed in range(count):
        mdp, phi, start, _, _, distribution = example = random_chain(seed)
        plain, exact = np.eye(len(start)), mdp.analyze(phi, distribution=distribution)
        mix = np.column_stack([plain, 10 * plain[0], plain.sum(axis=1), 0 * start])
        stable, redundant = iteration_converges(example, plain), iteration_converges(example, mix)
        data = mdp.sample(steps, distribution, seed=seed)
        sampled = vf.diagnose(data[:2000], phi, discount=mdp.discount)
        tally["expected TD converges"] += stable
        tally["diagnose agrees"] += vf.diagnose(mdp, phi, distribution=distribution).stable == stable
        tally["with redundant features"] += vf.diagnose(mdp, phi @ mix, distribution=distribution).stable == redundant
        tally["and on-policy finds them stable"] += vf.diagnose(mdp, phi @ mix).stable
        tally["from 2,000 rows, it gives a verdict"] += sampled.conclusive
        tally["and that is wrong"] += sampled.conclusive and sampled.stable != stable
        for kind in (vf.TD, vf.GradientTD):
            learner = kind(Lookup(phi), discount=mdp.discount, initial_weights=start)
            name = f"{kind.__name__} is stopped where expected TD {'converges' if stable else 'diverges'}"
            tally[name] += diverges(learner, data)
        left.append(np.sqrt(exact.projected_bellman_error(learner.weights_) / exact.projected_bellman_error(start)))
    print(f"Of {count:,} random chains, with {steps:,} sampled rows each:")
    for name, number in tally.items():
        print(f"{number:6,}  {name}")
    print(f"GradientTD lowers √PBE on {np.less(left, 1).sum():,}, to a median {np.median(left):.3f} of its start.\n")


def fixed_points(seeds, lengths):
    """Uniform actions make the data. The distance is in root-mean-square value, over that of the fixed point."""
    distances = {name: [] for name in LEARNERS}
    for seed in seeds:
        mdp, phi, _, policy, behavior, _ = random_task(seed)
        data = vf.collect(mdp, lengths[-1], seed=seed)
        for name, (kind, method, decay) in LEARNERS.items():
            exact = mdp.analyze(phi, policy, behavior=behavior, trace_decay=decay)
            learner, goal = (
                kind(Lookup(phi), discount=0.9, trace_decay=decay, target_policy=policy),
                exact.fixed_point(method),
            )
            parts = map(slice, [0, *lengths], lengths)
            gaps = np.array([learner.partial_fit(data[part]).weights_ - goal for part in parts])
            distances[name].append(np.sqrt((gaps @ exact.c * gaps).sum(axis=1) / (goal @ exact.c @ goal)))
    print(
        f"Median (and worst) distance over {len(seeds)} tasks, after",
        ", ".join(f"{each:,}" for each in lengths),
        "steps",
    )
    for name, rows in distances.items():
        print(f"{name:26}", *(f"{np.median(each):7.3f} ({each.max():.3f})" for each in np.transpose(rows)))


if __name__ == "__main__":
    stability(30 if QUICK else 1000, 100_000)
    fixed_points(range(2 if QUICK else 20), [10**4, 10**5, 10**6])
