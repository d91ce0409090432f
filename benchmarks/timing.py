"""What every benchmark shares: side-by-side timing on one core, and a table of ratios.

A benchmark is a script whose `main` calls `report` with a `Row` for each comparison. `--quick` shrinks the inputs,
to check that it runs.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

QUICK = "--quick" in sys.argv
BASELINES = Path(__file__).parent / "baselines"
PEERS = os.environ.get("PEERS_PYTHON", sys.executable)
"""The interpreter in which the optional peers are installed."""


@dataclasses.dataclass
class Row:
    """Two costs in seconds, of the same work. `target` is the least `theirs / ours` that we aim for."""

    what: str
    ours: float
    baseline: str
    theirs: float
    target: float = 1.0


def fastest(*runs: Callable[[], object], repeats: int = 3) -> list[float]:
    """The least seconds that each takes. They run in turn, after one call each that compiles and warms up."""
    for run in runs:
        run()
    best = [float("inf")] * len(runs)
    for _ in range(1 if QUICK else repeats):
        for place, run in enumerate(runs):
            start = time.perf_counter()
            run()
            best[place] = min(best[place], time.perf_counter() - start)
    return best


def one_core() -> None:
    """Keep this process and its children on one core, where the system allows it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def built(source: str) -> str:
    """The path of a C baseline, compiled for this machine."""
    program = str(Path(tempfile.mkdtemp()) / Path(source).stem)
    subprocess.run(["cc", "-O3", "-march=native", "-o", program, str(BASELINES / source), "-lm"], check=True)
    return program


def duration(seconds: float) -> str:
    scale, unit = next((each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= each[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def report(rows: Iterable[Row]) -> None:
    """Print a Markdown table, a row at a time."""
    print("| Work | valuefit | Baseline | Its cost | Ratio | Target |\n|---|---|---|---|---|---|")
    for row in rows:
        ratio = row.theirs / row.ours
        target = f"{row.target:.3g}x" + (", missed" if ratio < row.target else "")
        cells = row.what, duration(row.ours), row.baseline, duration(row.theirs), f"{ratio:.3g}x", target
        print("|", " | ".join(cells), "|", flush=True)


def printed(*command: object, **variables: str) -> tuple[str, float]:
    """What a command prints with these environment variables, and the seconds that it takes."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start


def step_bare(env: Any, steps: int) -> None:
    """Step a Gymnasium environment, and do nothing else."""
    env.reset(seed=0)
    for step in range(steps):
        _, _, terminated, truncated, _ = env.step(step & 1)
        if terminated or truncated:
            env.reset()
