"""Tetris beside the referee, baselines/tetris.c, on 10×10.

With no flag: the cost of a piece on one core, and both simulators' scores with the published weights DT-10.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import QUICK, Row, built, one_core, report

import valuefit as vf
from valuefit.experiments.reproductions.tetris import DT_10
from valuefit.problems import Tetris

GAME, PIECES_A_LINE = Tetris(10), 2.5


def referee(weights, games, seed, processes=1):
    """The mean lines, and each process's pieces a second."""
    program = built("tetris.c")
    commands = [[program, 10, games // processes, seed * processes + k, *weights] for k in range(processes)]
    running = [subprocess.Popen(list(map(str, each)), stdout=subprocess.PIPE) for each in commands]
    results = [json.loads(each.communicate()[0]) for each in running]
    return [sum(each[key] for each in results) / processes for key in ("mean_lines", "pieces_per_second")]


def interval(lines, games):
    """A game's length is near geometric, so its standard deviation is its mean."""
    return f"{lines:,.0f} ± {1.96 * lines / math.sqrt(games):,.0f} lines over {games:,} games"


def speed(games):
    one_core()
    theirs, their_rate = referee(DT_10, games, seed=1)
    player = vf.LinearPolicy(GAME, DT_10)
    vf.evaluate(player, GAME, 2, max_steps=10)
    start = time.perf_counter()
    ours = vf.evaluate(player, GAME, 5 * games).estimate
    cost = (time.perf_counter() - start) / (ours * 5 * games * PIECES_A_LINE)  # leaves out the last board's pieces
    report([Row("Tetris, a greedy piece with the nine features", cost, "baselines/tetris.c", 1 / their_rate, 5)])
    print(f"\nReferee: {interval(theirs, games)}. valuefit: {interval(ours, 5 * games)}.")


def score(path):
    model, games = vf.load(path), 10 if QUICK else 2000
    if getattr(model.features_, "name", None) != "dellacherie-thiery":
        raise SystemExit("The referee plays only with the nine features. Score this model with `valuefit evaluate`.")
    lines = referee(model.weights_, games, seed=model.seed or 0, processes=2)[0]
    split = vf.evaluate(model, GAME, split=1e6 if QUICK else 4e7)
    print(f"Referee: {interval(lines, games)}; the target is 5,000. By splitting: {split}", flush=True)


def learn(seed):
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder) / "tetris.vf", time.perf_counter()
        command = ["train", "tetris", "--height", "10", "--seed", str(seed), "--out", path, *["--steps", "2e6"] * QUICK]
        subprocess.run([sys.executable, "-m", "valuefit", *command], check=True, stdout=subprocess.DEVNULL)
        print(f"Seed {seed}: the command took {time.perf_counter() - start:.0f} s, of 600 allowed.", end=" ")
        score(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learn", type=int, nargs="+", metavar="SEED", help="time the default command, and score it")
    parser.add_argument("--model", help="score this model file in the referee")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    options = parser.parse_args()
    for each in options.learn or ():
        learn(each)
    if options.model:
        score(options.model)
    if not (options.learn or options.model):
        speed(10 if QUICK else 1000)
