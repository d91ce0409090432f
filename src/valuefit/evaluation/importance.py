"""Estimates that weigh logged episodes by how much likelier the policy makes their actions."""

import numpy as np
from scipy.special import stdtrit

from valuefit.core.arrays import Floats
from valuefit.core.estimate import Estimate
from valuefit.evaluation.fitted import Solution
from valuefit.evaluation.sample import Sample

_FEWEST_EPISODES = 30


def importance_estimates(sample: Sample, ratios: Floats, fitted: Solution) -> dict[str, Estimate]:
    """Weighted importance sampling, and the weighted doubly robust estimate (Thomas & Brunskill 2016).

    Both close a cut episode with the fitted value of its last state.
    """
    first = np.append(True, np.diff(sample.run) != 0)
    run, begins = np.cumsum(first) - 1, np.flatnonzero(first)
    last, step = np.append(begins[1:], len(run)) - 1, np.arange(len(run)) - begins[run]

    def so_far(terms: Floats) -> Floats:
        sums = np.cumsum(terms)
        return sums - (sums - terms)[begins][run]

    logs = np.where(so_far(1.0 * (ratios == 0)) > 0, -np.inf, so_far(np.log(np.where(ratios > 0, ratios, 1.0))))
    products, discounts = np.exp(np.minimum(logs, 300.0)), sample.discount**step
    if not (total := products[last].sum()):
        none = Estimate(np.nan, note="No logged episode takes the policy's actions throughout.")
        return {"importance_sampling": none, "doubly_robust": none}
    final = products[last] / total
    effective = 1 / (final**2).sum()

    def estimate(value: float, errors: Floats) -> Estimate:
        low, high = sample.limits
        value = float(np.clip(value, low, high))
        if effective < _FEWEST_EPISODES:
            return Estimate(value, note=f"Too little support: in effect it rests on {effective:.1f} episodes.")
        error = np.linalg.norm(np.bincount(sample.unit[begins], errors))
        margin = float(stdtrit(min(effective, len(sample.units)) - 1, 0.975) * error)
        return Estimate(value, max(value - margin, low), min(value + margin, high))

    gains = sample.reward.copy()
    gains[last] = sample.targets(fitted.values)[last]
    returns = np.bincount(run, discounts * gains)
    # At each step the weights are scaled to sum to 1, with finished episodes keeping their last.
    totals = np.bincount(step, products) + np.cumsum(np.bincount(step[last] + 1, products[last]))[:-1]
    corrections = np.bincount(run, discounts * products / totals[step] * fitted.residuals)
    terms = fitted.values[sample.here[begins]] / len(begins) + corrections
    return {
        "importance_sampling": estimate(final @ returns, final * (returns - final @ returns)),
        "doubly_robust": estimate(terms.sum(), terms - terms.mean()),
    }
