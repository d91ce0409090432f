"""What a sweep costs beside its runs: on one thread, on two, and on Dask. Then Sutton & Barto's study."""

import functools
import multiprocessing
import runpy
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from timing import QUICK, Row, duration, fastest, report

import valuefit as vf
from valuefit.core.jit import compiling
from valuefit.experiments.reproductions import mountain_car

start_cluster = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "clusters.py"))["start_cluster"]
PROBLEM, STEPS = "MountainCar-v0", 10_000
SEEDS = 2 if QUICK else 100
SETTINGS = 100
GRID = {"step_size": np.linspace(0.0002, 0.002, 10), "trace_decay": np.linspace(0.5, 0.95, 10)}
LONG = 100_000 if QUICK else 10_000_000


def short_runs(features: object, seeds: int, **where: object) -> None:
    """As the command does it, with every run kept in a folder."""
    with tempfile.TemporaryDirectory() as out:
        results = vf.sweep(PROBLEM, "sarsa", GRID, steps=STEPS, seeds=seeds, features=features, out=out, **where)
    assert results["steps"].sum() == SETTINGS * seeds * STEPS, "a run diverged"


def long_run(features: object, steps: int = LONG) -> None:
    vf.Sarsa(features, step_size=0.001, trace_decay=0.75, seed=0).learn(PROBLEM, steps)


def one_thread(name: str, features: object, seeds: int, steps: int) -> Row:
    long_run(features, 100_000)
    before = compiling._build.cache_info().misses
    sweep, long = fastest(lambda: short_runs(features, seeds, workers=1), lambda: long_run(features, steps), repeats=1)
    more = compiling._build.cache_info().misses - before
    what = f"A step of {SETTINGS * seeds:,} runs of {STEPS:,} steps, {name} ({more} further compiles)"
    return Row(what, sweep / (SETTINGS * seeds * STEPS), "one long run", long / steps, 0.8)


def rows() -> Iterator[Row]:
    tiles = vf.features.Tiles(8, 8)
    yield one_thread("8 tilings", tiles, SEEDS, LONG)
    yield one_thread("default features", None, SEEDS // 10 + 1, LONG // 4)

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        half = functools.partial(short_runs, seeds=SEEDS // 2, workers=1)
        threads, processes, long = fastest(
            lambda: short_runs(tiles, SEEDS, workers=2),
            lambda: list(pool.map(half, [tiles] * 2)),
            lambda: list(pool.map(long_run, [tiles] * 2)),
            repeats=2,
        )
    yield Row(f"{SETTINGS * SEEDS:,} runs on two threads", threads, "two processes, half each", processes, 0.9)

    with tempfile.TemporaryDirectory() as folder, start_cluster(Path(folder)) as cluster:
        (dask,) = fastest(lambda: short_runs(tiles, SEEDS, client=cluster.client), repeats=2)
    step = 2 * dask / (SETTINGS * SEEDS * STEPS)
    yield Row("A step of the same on two Dask workers, per core", step, "a long run on each core", long / LONG, 0.7)


def main() -> None:
    report(rows())
    mountain_car.trace_study(0, 1)
    start = time.perf_counter()
    study = mountain_car.trace_study(0, SEEDS)
    seconds, steps = time.perf_counter() - start, study["steps"].sum()
    print(f"\nSutton & Barto's study on all cores: {len(study):,} runs, {steps:,} steps, {duration(seconds)}.")


if __name__ == "__main__":
    main()
