"""Memory beyond the data, and time against rows, with about 20,000 tile-coded weights. Linux only.

Each fit runs in a process of its own, so that its peak is its own.
"""

import multiprocessing
import resource
import time
from pathlib import Path

import numpy as np
from timing import QUICK

import valuefit as vf
from valuefit.features import Tiles

CASES = {
    "LSTD, 2 columns": (2, vf.LSTD(Tiles(8, 49, 0, 1), discount=0.95)),
    "LSTD, 4 columns": (4, vf.LSTD(Tiles(8, 6, 0, 1), discount=0.95)),
    "LSPI, 2 columns, 5 iterations": (2, vf.LSPI(Tiles(8, 28, 0, 1), discount=0.95, max_iterations=5)),
}


def scattered(rows, columns):
    """States all over the unit cube, so that every tile is used. An action pushes along the first column."""
    random = np.random.default_rng(0)
    state, action = random.random((rows, columns)), random.integers(3, size=rows)
    following = random.normal(state, 0.02)
    following[:, 0] += 0.02 * (action - 1)
    return vf.Transitions(state=state, action=action, reward=-abs(state[:, 0] - 0.5), next_state=following)


def measured(name, rows):
    columns, model = CASES[name]
    data = scattered(rows, columns)
    model.fit(data[:100])  # compiles
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    start = time.perf_counter()
    weights = model.fit(data).weights_.size
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"| {name} | {weights:,} | {rows:,} | {seconds:.1f} s | {(peak - before) / 1e6:,.0f} MB |"


if __name__ == "__main__":
    print("| Work | Weights | Rows | Time | Memory beyond the data |\n|---|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in CASES:
            for rows in (2000,) if QUICK else (2_500_000, 10_000_000):
                print(pool.apply(measured, (name, rows)), flush=True)
