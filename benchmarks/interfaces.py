"""Each learner and each family of features through each interface, beside its natural baseline, worst first.

    python benchmarks/interfaces.py [--quick] [learners | families | reading | commands ...]

The shapes (CartPole's four columns, odd counts of tilings and centres) are not those that the code was tuned on.
The NumPy baseline is a floor for any learner: TD(0)'s two dot products and one add, on features already computed.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import numpy as np
import polars as pl
from timing import QUICK, Row, fastest, one_core, printed, report, step_bare

import valuefit as vf
from valuefit import features

SMALL, LARGE, STEPPED = (200, 2000, 200) if QUICK else (1000, 200_000, 10_000)
BOX = {"low": [-2.4, -3, -0.3, -3], "high": [2.4, 3, 0.3, 3]}
POINTS = np.random.default_rng(0).uniform(BOX["low"], BOX["high"], (37, 4))
CONTROLLERS = (vf.Sarsa, vf.ExpectedSarsa, vf.QLearning, vf.MonteCarloControl, vf.GradientQ)
PREDICTORS = (vf.TD, vf.MonteCarlo, vf.GradientTD, vf.EmphaticTD, vf.ResidualGradient)
BATCH = (vf.LSMC, vf.LSTD, vf.LSTDQ, vf.LSPI)


def own(state: np.ndarray) -> np.ndarray:
    return np.array([1.0, state[0], state[1], state[2], state[3], state[2] * state[3], np.sin(state[2])])


FAMILIES = {
    "Tiles(5, 6)": features.Tiles(5, 6, **BOX),
    "Tiles(48, 12), hashed": features.Tiles(48, 12, size=300_000, **BOX),
    "Radial(3)": features.Radial(3, **BOX),
    "Radial, 37 centres": features.Radial(centers=POINTS),
    "Fourier(4)": features.Fourier(4, **BOX),
    "Wavelet(2)": features.Wavelet(2, **BOX),
    "Polynomial(3)": features.Polynomial(3, **BOX),
    "Landmarks": features.Landmarks(POINTS),
    "Identity": features.Identity(),
    "Function": features.Function(own),
    "Tiles + Polynomial": features.Tiles(5, 6, **BOX) + features.Polynomial(2, **BOX),
}


def numpy_floor(family: features.Features, data: vf.Transitions) -> float:
    """Seconds a step."""
    matrix = family.transform(data.state[:SMALL])
    weights = np.zeros(matrix.shape[1])
    rows = np.split(matrix.indices, matrix.indptr[1:-1]) if hasattr(matrix, "indices") else list(matrix)

    def sparse() -> None:
        for this, following in itertools.pairwise(rows):
            weights[this] += 1e-6 * (1.0 + 0.9 * weights[following].sum() - weights[this].sum())

    def dense() -> None:
        for this, following in itertools.pairwise(rows):
            weights[:] += 1e-6 * (1.0 + 0.9 * (weights @ following) - weights @ this) * this

    return fastest(sparse if hasattr(matrix, "indices") else dense)[0] / SMALL


def interfaces(name: str, make: Callable[[], object], data: vf.Transitions, floor: float) -> Iterator[Row]:
    """One learner through every way in that it has."""
    problem, env, small = vf.problems.CartPole(), gymnasium.make("CartPole-v1"), data[:SMALL]
    one = data[:STEPPED]
    columns = (one.state, one.action.tolist(), one.reward.tolist(), one.next_state, one.terminated.tolist())
    steps = list(zip(*columns, strict=True))

    def stepwise() -> None:
        update = make().update
        for step in steps:
            update(*step)

    ways = {
        f"arrays of {SMALL:,}": (lambda: make().fit(small), SMALL),
        f"arrays of {LARGE:,}": (lambda: make().fit(data), LARGE),
        "compiled": (lambda: make().learn(problem, LARGE), LARGE),
        "one step": (stepwise, STEPPED),
    }
    for way, (run, count) in ways.items():
        yield Row(f"{name}: {way}", fastest(run, repeats=2)[0] / count, "NumPy", floor)
    ours, bare = fastest(lambda: make().learn(env, STEPPED), lambda: step_bare(env, STEPPED), repeats=2)
    yield Row(f"{name}: Gymnasium, above `step`", (ours - bare) / STEPPED, "the bare `step`", bare / STEPPED)


def learners(data: vf.Transitions, _: Path) -> Iterator[Row]:
    tiles = FAMILIES["Tiles(5, 6)"]
    floor = numpy_floor(tiles, data)
    for kind in CONTROLLERS + PREDICTORS:
        yield from interfaces(
            kind.__name__, lambda kind=kind: kind(tiles, discount=0.9, actions=2, seed=0), data, floor
        )
    radial = FAMILIES["Radial(3)"]
    stream = vf.LSTD(radial, discount=0.9, recursive=True)
    steps = list(zip(data.state[:SMALL], data.action, data.reward, data.next_state, strict=False))
    ours = fastest(lambda: [stream.update(*step) for step in steps], repeats=1)[0] / SMALL
    yield Row("Recursive LSTD: one step", ours, "NumPy", numpy_floor(radial, data))
    for kind in BATCH:
        for rows in (data[:SMALL], data):
            settings = {"target_policy": np.array([0.5, 0.5])} if kind is vf.LSTDQ else {}
            learner = kind(radial, discount=0.9, **settings)
            solves = learner.fit(rows).iterations_ if kind is vf.LSPI else 1
            ours, theirs = fastest(
                lambda learner=learner, rows=rows: learner.fit(rows),
                lambda kind=kind, rows=rows: numpy_solve(rows, 1 + (kind in (vf.LSTDQ, vf.LSPI))),
                repeats=2,
            )
            yield Row(f"{kind.__name__}: arrays of {len(rows):,}, a solve", ours / solves, "NumPy", theirs)


def numpy_radial(states: np.ndarray) -> np.ndarray:
    centers = np.stack(np.meshgrid(*[[-1.0, 0.0, 1.0]] * 4), axis=-1).reshape(-1, 4)
    squares = (states**2).sum(axis=1)[:, None] - 2 * states @ centers.T + (centers**2).sum(axis=1)
    return np.column_stack([np.ones(len(states)), np.exp(-0.5 * squares)])


def numpy_solve(data: vf.Transitions, blocks: int) -> None:
    """Features at both ends, one product and one least-squares solve."""
    here, there = (np.tile(numpy_radial(states), blocks) for states in (data.state, data.next_state))
    np.linalg.lstsq(here.T @ (here - 0.9 * there), here.T @ data.reward)


def families(data: vf.Transitions, _: Path) -> Iterator[Row]:
    env, states = gymnasium.make("CartPole-v1"), list(data.state[:STEPPED].astype(np.float32))
    for name, family in FAMILIES.items():

        def make(family: features.Features = family) -> vf.Sarsa:
            return vf.Sarsa(family, discount=0.9, actions=2, seed=0)

        yield from interfaces(name, make, data, numpy_floor(family, data))
        act = make().fit(data).act
        ours, bare = fastest(lambda act=act: [act(each) for each in states], lambda: step_bare(env, STEPPED))
        yield Row(f"{name}: `act` on one state", ours / STEPPED, "the bare `step`", bare / STEPPED, 3)
    walk = vf.collect(vf.problems.ChainWalk(), LARGE, seed=0)
    ours = fastest(lambda: vf.Sarsa(features.OneHot(), discount=0.9).fit(walk))[0] / LARGE
    yield Row(f"OneHot: arrays of {LARGE:,}", ours, "NumPy", numpy_floor(features.OneHot(), walk))


def reading(data: vf.Transitions, folder: Path) -> Iterator[Row]:
    model = vf.Sarsa(FAMILIES["Radial(3)"], discount=0.9).fit(data)
    weights = model.weights_.T
    for states in (data.state[:SMALL], data.state):
        ours, theirs = fastest(lambda s=states: model.action_values(s), lambda s=states: numpy_radial(s) @ weights)
        yield Row(f"Values of {len(states):,} states", ours, "NumPy", theirs)
    for size, learner in (("small", model), ("large", vf.Sarsa(seed=0).learn("CartPole-v1", LARGE))):
        learner.save(path := folder / f"{size}.vf")
        ours, bare = fastest(lambda path=path: vf.load(path), lambda path=path: dict(np.load(path)))
        yield Row(f"Loading a {size} model, above reading its arrays", ours - bare, "`numpy.load`", bare)
    for rows in (SMALL, 5 * LARGE):
        random, number = np.random.default_rng(0), np.arange(rows)
        table = {"unit": number % 97, "day": number // 97, "x": random.random(rows), "y": random.random(rows)}
        table |= {"choice": random.choice(["keep", "swap"], rows), "gain": random.random(rows)}
        pl.DataFrame(table).write_csv(path := folder / "log.csv")
        columns = {"state": ["x", "y"], "action": "choice", "reward": "gain", "episode": "unit", "time": "day"}
        ours, bare = fastest(lambda c=columns, p=path: vf.read_log(p, ends="cut", **c), lambda p=path: pl.read_csv(p))
        yield Row(f"Reading a log of {rows:,} rows, above the bare read", ours - bare, "`polars.read_csv`", bare)


def commands(_: vf.Transitions, folder: Path) -> Iterator[Row]:
    for method, steps in (("sarsa", SMALL), ("sarsa", 5 * LARGE), ("q-learning", LARGE), ("td", LARGE)):
        kind = {"sarsa": "Sarsa", "q-learning": "QLearning", "td": "TD"}[method]
        script = f"import valuefit as vf; vf.{kind}(discount=0.9, seed=0).learn('CartPole-v1', {steps})"
        flags = "--method", method, "--discount", 0.9, "--steps", steps, "--episodes", 0
        ours, bare = fastest(
            lambda flags=flags: printed(sys.executable, "-m", "valuefit", "train", "CartPole-v1", *flags),
            lambda script=script: printed(sys.executable, "-c", script),
            repeats=2,
        )
        yield Row(f"`train` by {method}, {steps:,} steps, above the script", ours - bare, "the same in Python", bare)
    train = sys.executable, "-m", "valuefit", "train", "CartPole-v1", "--steps", LARGE, "--episodes", 1
    cold, warm = (printed(*train, NUMBA_CACHE_DIR=str(folder / "cache"))[1] for _ in range(2))
    yield Row("Compiling in a first `train`", cold - warm, "the limit", 10)


def main() -> None:
    one_core()
    groups = [each for each in (learners, families, reading, commands) if each.__name__ in sys.argv]
    data = vf.collect(vf.problems.CartPole(), LARGE, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for group in groups or (learners, families, reading, commands) for row in group(data, Path(folder))]
    for row in rows:
        row.ours = max(row.ours, 1e-9)  # a difference of two timings can fall below 0
    report(sorted(rows, key=lambda row: row.theirs / row.ours / row.target))


if __name__ == "__main__":
    main()
