"""Is `diagnose` right, is `GradientTD` stable, and does each learner reach its own fixed point? Nothing is timed."""

import functools
from collections import Counter

import numpy as np
from timing import QUICK

import valuefit as vf
from valuefit.analysis.counterexamples import random_chain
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
    "MonteCarlo": (vf.MonteCarlo, "monte-carlo", 1.0),
}


def iteration_converges(example):
    """Whether 2⁶⁰ small expected updates, built from the definition and taken by squaring, shrink every error."""
    phi, moves = example.features, example.mdp.chain()[0].toarray()
    a = phi.T @ np.diag(example.distribution) @ (phi - example.mdp.discount * moves @ phi)
    update = np.eye(len(a)) - 1e-6 * a / np.linalg.norm(a, 2)
    for _ in range(60):
        update = update @ update
        if abs(update).max() > 1e50:
            return False
    return abs(update).max() < 1e-6


def stability(count, steps):
    tally, left = Counter(), []
    for seed in range(count):
        mdp, phi, start, _, _, distribution = example = random_chain(seed)
        stable, exact = iteration_converges(example), mdp.analyze(phi, distribution=distribution)
        padded = np.column_stack([phi, 1000 * phi[:, 0], phi.sum(axis=1), np.zeros(len(phi))])
        data = mdp.sample(steps, distribution, seed=seed)
        sampled = vf.diagnose(data[:2000], phi, discount=mdp.discount)
        tally["expected TD converges"] += stable
        tally["diagnose agrees"] += vf.diagnose(mdp, phi, distribution=distribution).stable == stable
        tally["with redundant features"] += vf.diagnose(mdp, padded, distribution=distribution).stable == stable
        tally["from 2,000 rows, it gives a verdict"] += sampled.conclusive
        tally["and that is wrong"] += sampled.conclusive and sampled.stable != stable
        for kind in (vf.TD, vf.GradientTD):
            learner = kind(Lookup(phi), discount=mdp.discount, initial_weights=start)
            try:
                learner.fit(data)
            except vf.DivergenceError:
                tally[f"{kind.__name__} is stopped where expected TD {'converges' if stable else 'diverges'}"] += 1
        left.append(np.sqrt(exact.projected_bellman_error(learner.weights_) / exact.projected_bellman_error(start)))
    print(f"Of {count:,} random chains, with {steps:,} sampled rows each:")
    for name, number in tally.items():
        print(f"{number:6,}  {name}")
    print(f"GradientTD leaves a median {np.median(left):.3f} of its first √PBE, and at most {max(left):.3f}.\n")


def random_task(seed):
    """Eight states and an end, with three features whose norms differ up to tenfold, and a target policy."""
    random = np.random.default_rng(seed)
    moves = np.pad(0.9 * random.dirichlet(np.ones(8), (9, 2)), ((0, 0), (0, 0), (0, 1)), constant_values=0.1)
    mdp = vf.FiniteMDP(moves, random.normal(1, 1, (9, 2)), 0.9, terminal=[8])
    phi = random.normal(0.5, 1, (9, 3)) * 10 ** random.uniform(0, 1, (9, 1))
    return mdp, phi, random.dirichlet([8, 8], 9)


def fixed_points(seeds, lengths):
    """Uniform actions make the data. The distance is in root-mean-square value, over that of the fixed point."""
    distances = {name: [] for name in LEARNERS}
    for seed in seeds:
        mdp, phi, policy = random_task(seed)
        data = vf.collect(mdp, lengths[-1], seed=seed)
        for name, (kind, method, decay) in LEARNERS.items():
            exact = mdp.analyze(phi, policy, behavior=[0.5, 0.5], trace_decay=decay)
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
        print(f"{name:22}", *(f"{np.median(each):7.3f} ({each.max():.3f})" for each in np.transpose(rows)))


if __name__ == "__main__":
    stability(30 if QUICK else 1000, 100_000)
    fixed_points(range(2 if QUICK else 20), [10**4, 10**5, 10**6])
