"""SARSA(λ) on Mountain Car against C and against the peers on pip, on one core.

    python benchmarks/control.py [--quick] [--peers] [--dqn]

`--peers` needs swiftsarsa and PyFixedReps-andnp, and `--dqn` stable-baselines3, in this interpreter or `PEERS_PYTHON`.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gymnasium
from timing import PEERS, QUICK, Row, built, fastest, one_core, printed, report, step_bare

import valuefit as vf

HERE = Path(__file__).parent
STEPS, GYMNASIUM_STEPS, COMMAND_STEPS = (100_000, 2000, 2000) if QUICK else (10_000_000, 100_000, 100_000)


def sarsa(trace_decay: float) -> vf.Sarsa:
    """The settings of baselines/sarsa.c."""
    settings = {"discount": 1, "step_size": 0.1 / 8, "trace": "replacing", "exploration": 0.05, "seed": 0}
    return vf.Sarsa(vf.features.Tiles(8, 8), trace_decay=trace_decay, **settings)


def against_c() -> Iterator[Row]:
    program = built("sarsa.c")
    for decay, target in ((0, 1), (0.9, 2), (0.99, 2)):
        ours, theirs = fastest(
            lambda decay=decay: sarsa(decay).learn("MountainCar-v0", STEPS),
            lambda decay=decay: printed(program, STEPS, decay),
        )
        yield Row(f"A compiled step, λ = {decay}", ours / STEPS, "`sarsa.c`", theirs / STEPS, target)


def against_pip() -> Iterator[Row]:
    env, steps = gymnasium.make("MountainCar-v0"), GYMNASIUM_STEPS
    compiled, stepped, bare = fastest(
        lambda: sarsa(0.9).learn("MountainCar-v0", STEPS),
        lambda: sarsa(0.9).learn(env, steps),
        lambda: step_bare(env, steps),
    )
    theirs, their_bare = map(float, printed(PEERS, HERE / "peers" / "swift_sarsa_route.py", steps)[0].split())
    route = "swiftsarsa + PyFixedReps + Gymnasium"
    yield Row("A compiled step, simulator included", compiled / STEPS, route, theirs, 2)
    yield Row("A step in Gymnasium, above the bare `step`", (stepped - bare) / steps, route, theirs - their_bare, 5)


def whole_command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-m", "valuefit", "train", "MountainCar-v0", "--steps", COMMAND_STEPS, "--json"
        command += "--out", Path(folder) / "car.vf"
        cold = printed(*command, NUMBA_CACHE_DIR=folder)[1]
        runs = [printed(*command, "--seed", seed, NUMBA_CACHE_DIR=folder) for seed in range(1 if QUICK else 10)]
    warm = statistics.median(seconds for _, seconds in runs)
    score = statistics.mean(json.loads(text)["score"]["estimate"] for text, _ in runs)
    yield Row("Compiling in a first `train`", cold - warm, "the limit", 10)
    if "--dqn" in sys.argv:
        steps = 2000 if QUICK else 120_000
        seconds, reached = map(float, printed(PEERS, HERE / "peers" / "tuned_dqn.py", steps)[0].split())
        theirs = f"Stable-Baselines3's tuned DQN, which scored {reached:.1f}"
        yield Row(f"The whole `train` command, which scored {score:.1f}", warm, theirs, seconds, 100)


def rows() -> Iterator[Row]:
    yield from against_c()
    if "--peers" in sys.argv:
        yield from against_pip()
    yield from whole_command()


if __name__ == "__main__":
    one_core()
    report(rows())
