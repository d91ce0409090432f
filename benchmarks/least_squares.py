"""LSPI against plain NumPy, for the same iterations, ridge and weights. Both use all cores.

Our time includes computing the features, and the baseline's does not.
"""

import numpy as np
from baselines.lspi import lspi
from timing import QUICK, Row, fastest, report

import valuefit as vf

SETTINGS = {"discount": 0.95, "ridge": 0.01}


def compared(rows, target):
    """A constant and 10 × 10 Gaussians, on random steps of the pendulum, which has three actions."""
    data = vf.collect(vf.problems.InvertedPendulum(), rows, seed=0)
    model = vf.LSPI(vf.features.Radial(10), max_iterations=10, recover=False, **SETTINGS).fit(data)
    here, there = (model.features_.transform(each) for each in (data.state, data.next_state))
    there[data.terminated] = 0.0

    def plain():
        return lspi(here, data.action, data.reward, there, actions=3, iterations=model.iterations_, **SETTINGS)

    np.testing.assert_allclose(model.weights_, plain(), atol=1e-6)
    # They are timed apart, as BLAS's threads keep the cores busy for a while after the baseline ends.
    (ours,) = fastest(lambda: model.fit(data), repeats=3 if rows > 10_000 else 20)
    (theirs,) = fastest(plain, repeats=2 if rows > 10_000 else 20)
    what = f"LSPI, {rows:,} rows, {here.shape[1]} features, {model.iterations_} iterations"
    return Row(what, ours, "NumPy", theirs, target)


if __name__ == "__main__":
    report(compared(*each) for each in ((1000, 1.0), (5000 if QUICK else 200_000, 10.0)))
