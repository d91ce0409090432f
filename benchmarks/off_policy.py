"""A step of each gradient and emphatic method against a step of TD(λ), and `diagnose` on a large sparse log."""

import functools

import numpy as np
from timing import QUICK, Row, fastest, one_core, report

import valuefit as vf
from valuefit.features import Identity, Tiles

MOST_STEPS_OF_TD = 2.5
METHODS = {
    "GradientTD (GTD2)": vf.GradientTD,
    "TDC": functools.partial(vf.GradientTD, variant="tdc"),
    "TDRC": functools.partial(vf.GradientTD, variant="tdrc"),
    "EmphaticTD": vf.EmphaticTD,
}


def walk(rows, columns):
    """A smooth path through the unit cube, with mild ratios, and an end every 200 rows."""
    random = np.random.default_rng(0)
    states = abs(random.normal(0, 0.03, (rows + 1, columns)).cumsum(axis=0) % 2 - 1)
    return vf.Transitions(
        state=states[:-1],
        next_state=states[1:],
        reward=random.normal(size=rows),
        terminated=np.arange(rows) % 200 == 199,
        ratio=random.uniform(0.9, 1.1, rows),
    )


def steps():
    for what, features, rows, columns in (
        ("8 tilings", Tiles(8, 8, 0, 1), 1_000_000, 2),
        ("32 tilings", Tiles(32, 8, 0, 1), 500_000, 2),
        ("100 dense", Identity(), 200_000, 100),
        ("1,000 dense", Identity(), 30_000, 1000),
    ):
        data = walk(2000 if QUICK else rows, columns)
        for decay in (0.0, 0.5, 0.9, 0.99):
            learners = (kind(features, discount=0.99, trace_decay=decay) for kind in (vf.TD, *METHODS.values()))
            plain, *others = (each / len(data) for each in fastest(*(functools.partial(x.fit, data) for x in learners)))
            for name, seconds in zip(METHODS, others, strict=True):
                yield Row(f"{name}, {what}, λ = {decay}", seconds, "TD(λ)", plain, 1 / MOST_STEPS_OF_TD)


def diagnosis():
    data, features = walk(20_000 if QUICK else 1_000_000, 2), Tiles(8, 5 if QUICK else 15, 0, 1)
    (seconds,) = fastest(lambda: vf.diagnose(data, features, discount=0.99), repeats=1)
    return Row(
        f"diagnose, {len(data):,} rows, {features.transform(data.state[:1]).shape[1]:,} tiles",
        seconds,
        "a budget",
        10.0,
    )


if __name__ == "__main__":
    on_all_cores = diagnosis()
    one_core()
    report([*steps(), on_all_cores])
