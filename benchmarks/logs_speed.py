"""How long `valuefit fit` takes, and how much memory, as a log grows. Each run is a fresh process.

python benchmarks/logs_speed.py [--buses buses.csv] [--quick]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from logs_problems import Dosing, Maze, played
from timing import QUICK

SIZES = (10_000,) if QUICK else (100_000, 1_000_000)
BUSES = "--state mileage --action replace --cost cost --episode bus --time month --ends cut --discount 0.999"


def written(problem, rows, path):
    """Writes about so many rows, interleaved, and gives the flags that read them."""
    columns = played(problem, problem.practice, rows // 10, problem.steps, np.random.default_rng(0))
    del columns["next_state"]
    state = {f"x{j}": column for j, column in enumerate(np.atleast_2d(columns.pop("state").T))}
    pl.DataFrame(columns | state).write_csv(path)
    flags = f"--state {','.join(state)} --action action --reward reward --episode episode --time step"
    return f"{flags} --terminated terminated --discount {problem.discount}" + " --categorical x0" * (len(state) == 1)


def measured(path, flags):
    """Seconds and peak gigabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "valuefit", "fit", str(path), *flags.split()]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main():
    print("| Log | Rows | Seconds | GB | Times the row above |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, problem in (("3 quantities", Dosing()), ("200 labels", Maze(200))):
            measured(path, written(problem, 2000, path))  # compiles
            before = None
            for rows in SIZES:
                seconds, memory = measured(path, written(problem, rows, path))
                ratio, before = f"{seconds / before:.1f}" if before else "", seconds
                print(f"| {name} | {rows:,} | {seconds:.1f} | {memory:.2f} | {ratio} |", flush=True)
    if "--buses" in sys.argv:
        seconds, memory = measured(sys.argv[sys.argv.index("--buses") + 1], BUSES)
        print(f"| Buses | 8,260 | {seconds:.1f} | {memory:.2f} | |")


if __name__ == "__main__":
    main()
