"""Tetris beside the referee, baselines/tetris.c.

python benchmarks/tetris.py                    pieces a second on one core, and scores with the published weights
python benchmarks/tetris.py --model tetris.vf  a model of the nine features, scored in the referee
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import valuefit as vf
from valuefit.approximators.given import LinearPolicy
from valuefit.cli.output import print_table
from valuefit.experiments.reproductions.tetris import DT_10
from valuefit.problems import Tetris

SOURCE = Path(__file__).parent / "baselines" / "tetris.c"
TARGET_RATIO, TARGET_LINES = 5, 5000
PIECES_A_LINE = 2.5


def referee(weights, games, seed, processes=1):
    """The mean lines on 10×10, and each process's pieces a second."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "tetris"
        subprocess.run(["cc", "-O3", "-march=native", SOURCE, "-o", program, "-lm"], check=True)
        commands = [[program, 10, games // processes, seed * processes + k, *weights] for k in range(processes)]
        running = [subprocess.Popen(list(map(str, each)), stdout=subprocess.PIPE) for each in commands]
        results = [json.loads(each.communicate()[0]) for each in running]
    return [sum(each[key] for each in results) / processes for key in ("mean_lines", "pieces_per_second")]


def interval(lines, games):
    """A game's length is near geometric, so its standard deviation is its mean."""
    return f"{lines:,.0f} ± {1.96 * lines / math.sqrt(games):,.0f}"


def speed(games, seed):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    lines, baseline = referee(DT_10, games, seed)
    rows = [{"simulator": "referee", "lines": interval(lines, games), "pieces a second": f"{baseline:,.0f}"}]
    rows[0] |= {"ratio": "", "target": ""}
    game, games = Tetris(10), 10 * games
    player = LinearPolicy(game, DT_10)
    vf.evaluate(player, game, 2, max_steps=10)
    start = time.perf_counter()
    lines = vf.evaluate(player, game, games, seed=seed).estimate
    rate = lines * games * PIECES_A_LINE / (time.perf_counter() - start)  # leaves out the pieces of the last board
    rows.append({"simulator": "vf.evaluate", "lines": interval(lines, games), "pieces a second": f"{rate:,.0f}"})
    rows[1] |= {"ratio": f"{rate / baseline:.1f}x", "target": f"{TARGET_RATIO}x"}
    print_table(rows, "The published weights DT-10 on 10×10, one core")


def score(path, games, seed):
    model = vf.load(path)
    if getattr(model.features_, "name", None) != "dellacherie-thiery":
        raise SystemExit("The referee plays only with the nine features. Score this model with `valuefit evaluate`.")
    theirs = referee(model.weights_, games, seed, processes=2)[0]
    ours = vf.evaluate(model, Tetris(10), 5 * games, seed=seed).estimate
    rows = [
        {"simulator": name, "games": count, "lines": interval(lines, count), "target": TARGET_LINES}
        for name, count, lines in (("referee", games, theirs), ("vf.evaluate", 5 * games, ours))
    ]
    print_table(rows, f"{path} on 10×10")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a model file to score in the referee")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="a few games only")
    options = parser.parse_args()
    if options.model:
        score(options.model, 10 if options.quick else 2000, options.seed)
    else:
        speed(10 if options.quick else 400, options.seed)
