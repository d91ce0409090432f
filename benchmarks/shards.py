"""LSPI on a folder of shards: each process's peak memory, and a projection to 100 workers from measured costs.

The log is 8 million rows of the inverted pendulum, or with `--full` 100 million, which need 4 GB of disk.
Memory is read from /proc, so this runs on Linux.
"""

import math
import multiprocessing
import re
import runpy
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from timing import QUICK, duration

import valuefit as vf
from valuefit.logs.shards import task_count

start_cluster = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "clusters.py"))["start_cluster"]
FILES, ROWS_A_FILE = (4, 10_000) if QUICK else (100 if "--full" in sys.argv else 8, 1_000_000)
MOST_BYTES = 2e9
PROJECTED_ROWS = (10**8, 10**9, 10**10)
PROJECTED_WORKERS = (2, 10, 100)


def write_shard(folder: Path, number: int) -> None:
    data = vf.collect(vf.problems.InvertedPendulum(), ROWS_A_FILE, seed=number)
    states = {f"{name}_{j}": getattr(data, name)[:, j] for name in ("state", "next_state") for j in range(2)}
    others = {name: getattr(data, name) for name in ("action", "reward", "terminated")}
    pl.DataFrame(states | others).write_parquet(folder / f"part-{number}.parquet", compression="lz4")


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def fitted(folder: Path, **where: object) -> vf.LSPI:
    features = vf.problems.InvertedPendulum().named_features("paper")
    return vf.LSPI(features, discount=0.95).fit(vf.Shards(folder, **where))


def on_threads(folder: Path) -> tuple[vf.LSPI, float, int]:
    start = time.perf_counter()
    return fitted(folder), time.perf_counter() - start, peak_bytes()


def spent(client: object) -> np.ndarray:
    """Seconds on the clock; CPU-seconds of the workers, and of the scheduler and this process; and tasks."""
    workers = sum(client.run(time.process_time).values())
    serial = client.run_on_scheduler(time.process_time) + time.process_time()
    tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    return np.array([time.perf_counter(), workers, serial, tasks])


def print_projection(passes: float, rows: float, parallel: float, serial: float) -> None:
    """In CPU-seconds, a stretch of so many `rows` costs `parallel`, and a task `serial`."""
    print(
        f"\nProjection, not a measurement. The fit made {passes:.0f} passes. In each, a stretch of {rows:,.0f} rows "
        f"cost a worker {duration(parallel)}, and a task cost the scheduler and client {duration(serial)}.\n"
    )
    print("| Rows |", " | ".join(f"{each} workers" for each in PROJECTED_WORKERS), "| Gain of 100 over one |")
    print("|---" * (len(PROJECTED_WORKERS) + 2) + "|")

    def projected(stretches: int, workers: int) -> float:
        tasks = task_count(stretches, workers)
        return passes * (math.ceil(tasks / workers) * stretches / tasks * parallel + tasks * serial)

    for total in PROJECTED_ROWS:
        alone, *seconds = (projected(round(total / rows), workers) for workers in (1, *PROJECTED_WORKERS))
        print(f"| {total:,} |", " | ".join(map(duration, seconds)), f"| {alone / seconds[-1]:.0f}x |")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        log, warm_up = Path(temporary, "log"), Path(temporary, "warm-up")
        log.mkdir(), warm_up.mkdir()
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(2, spawn) as pool:
            list(pool.map(write_shard, [log] * FILES, range(FILES)))
        for number in range(4):
            pl.read_parquet(log / "part-0.parquet", n_rows=5000).write_parquet(warm_up / f"{number}.parquet")
        with ProcessPoolExecutor(1, spawn) as pool:
            local, seconds, peak = pool.submit(on_threads, log).result()
        with start_cluster(Path(temporary)) as cluster:
            client = cluster.client
            fitted(warm_up, client=client)
            before = spent(client)
            remote = fitted(log, client=client)
            clock, workers, serial, tasks = spent(client) - before
            peaks = {
                f"One process with threads, {duration(seconds)}": peak,
                f"The larger of two Dask workers, {duration(clock)}": max(client.run(peak_bytes).values()),
                "Their scheduler": client.run_on_scheduler(peak_bytes),
                "Their client": peak_bytes(),
            }
        stretches = len(vf.Shards(log).plan())
    np.testing.assert_allclose(remote.weights_, local.weights_, atol=1e-8)
    falls = -vf.evaluate(local, vf.problems.InvertedPendulum(), episodes=100, seed=0).estimate + 0.0
    print(f"LSPI on {local.steps_:,} rows {local.status_} in {local.iterations_} iterations.")
    print(f"Under its policy, the pendulum fell in {falls:.0%} of 100 episodes.\n")
    print("| Process | Peak memory | Target |\n|---|---|---|")
    for name, size in peaks.items():
        print(f"| {name} | {size / 1e9:.2f} GB | {MOST_BYTES / 1e9:g} GB{', missed' * (size > MOST_BYTES)} |")
    passes = tasks / task_count(stretches, 2)
    print_projection(passes, local.steps_ / stretches, workers / (passes * stretches), serial / tasks)


if __name__ == "__main__":
    main()
