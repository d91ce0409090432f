"""Keeping and resuming a sweep: in this process, from the command line, and on a real Dask cluster."""

import json
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import valuefit as vf
from valuefit.incremental.rules import Rule

CLUSTERS = runpy.run_path(str(Path(__file__).parents[1] / "clusters.py"))
STUDY = {
    "problem": "CartPole-v1", "method": "sarsa", "steps": 500, "seeds": 8,
    "features": "tiles(8, 4, low=[-2, -3, -0.2, -3], high=[2, 3, 0.2, 3])", "grid": {"step_size": [0.01, 0.05, 5.0]},
}  # fmt: skip
# Notes each run, and holds the runs of one seed for as long as a file is there.
GATED = """
import os, pathlib, time
HERE = pathlib.Path(__file__).parent
def score(model):
    with open(HERE / "made", "a") as made:
        made.write(f"{os.getpid()} {model.step_size} {model.seed}\\n")
    while model.seed == 6 and model.step_size == 0.05 and (HERE / "gate").exists():
        time.sleep(0.02)
    return model.history_.returns.mean()
"""


def write_study(folder, **changes):
    keys = STUDY | changes
    lines = [f"{name} = {json.dumps(value)}" for name, value in keys.items() if name != "grid"]
    lines += ["[grid]", *(f"{name} = {values}" for name, values in keys["grid"].items())]
    (folder / "study.toml").write_text("\n".join(lines))
    return folder / "study.toml"


def held_by(folder):
    """The process that is held at the gate, once there is one."""
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        for line in (folder / "made").read_text().splitlines() if (folder / "made").exists() else ():
            if line.endswith(" 0.05 6"):
                return int(line.split()[0])
        time.sleep(0.02)
    raise AssertionError("no run reached the gate")


@pytest.fixture(scope="module")
def expected():
    return vf.sweep(STUDY)


def assert_holds(folder, expected):
    assert pl.read_parquet(folder / "runs.parquet").equals(expected.runs)
    assert pl.read_parquet(folder / "curves.parquet").equals(expected.curves)


def test_an_interrupted_sweep_keeps_its_runs_and_makes_only_the_rest(tmp_path, expected):
    def interrupt(done, total):
        if done >= 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vf.sweep(STUDY, out=tmp_path, callback=interrupt)
    kept = len(pl.read_parquet(tmp_path / "runs.parquet"))
    assert 10 <= kept < 24
    assert [vf.sweep(STUDY, out=tmp_path).made for _ in range(2)] == [24 - kept, 0]
    assert_holds(tmp_path, expected)


def test_more_seeds_add_to_a_folder(tmp_path, expected):
    vf.sweep(STUDY, seeds=3, out=tmp_path)
    assert vf.sweep(STUDY, out=tmp_path).made == 15
    assert_holds(tmp_path, expected)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 600}, "steps"),
        ({"seeds": 7}, "seeds"),
        ({"seed": 1}, "seed"),
        ({"method": "q-learning"}, "method"),
        ({"exploration": 0.3}, "parameters"),
        ({"grid": {"step_size": [0.05, 0.01, 5.0]}}, "grid"),
        ({"problem": vf.problems.CartPole(horizon=30)}, "problem"),
        ({"score": "final-return"}, "score"),
    ],
)
def test_a_folder_of_another_study_is_refused_and_unharmed(change, named, tmp_path, expected):
    vf.sweep(STUDY, out=tmp_path)
    with pytest.raises(vf.InputError, match=f"different study: it differs in {named}"):
        vf.sweep(STUDY | change, out=tmp_path)
    assert_holds(tmp_path, expected)


def test_an_edit_to_a_users_code_makes_another_study(tmp_path):
    def score_from(text):
        exec(f"{text}\ndef score(model): return helper()", scope := {"__name__": "mine"})
        return scope["score"]

    first = "FACTOR = 1\ndef helper(): return FACTOR"
    vf.sweep(STUDY, score=score_from(first), out=tmp_path)
    assert vf.sweep(STUDY, score=score_from(f"# a comment\n{first}"), out=tmp_path).made == 0
    for edited in (first.replace("= 1", "= 2"), first + " + 1"):
        with pytest.raises(vf.InputError, match="differs in score"):
            vf.sweep(STUDY, score=score_from(edited), out=tmp_path)


def test_a_changed_log_makes_another_study(tmp_path):
    first, second = (vf.collect(vf.problems.RandomWalk(5), 200, seed=seed) for seed in (0, 1))
    assert [vf.sweep(first, "td", discount=1, out=tmp_path).made for _ in range(2)] == [10, 0]
    with pytest.raises(vf.InputError, match="differs in problem"):
        vf.sweep(second, "td", discount=1, out=tmp_path)


def test_other_peoples_files_are_not_overwritten(tmp_path):
    for name in ("runs.parquet", "study.json", "journal.sqlite"):
        (folder := tmp_path / name[:4]).mkdir()
        (folder / name).write_text("mine" * 100)
        with pytest.raises(vf.InputError, match=name):
            vf.sweep(STUDY, out=folder)
        assert (folder / name).read_text() == "mine" * 100


def test_two_sweeps_cannot_write_to_one_folder(tmp_path, expected):
    def second(done, total):
        with pytest.raises(vf.InputError, match="Another sweep"):
            vf.sweep(STUDY, out=tmp_path)

    vf.sweep(STUDY, out=tmp_path, callback=second)
    assert_holds(tmp_path, expected)


def test_the_command_writes_tables_and_plots(tmp_path, command, expected):
    study, out = write_study(tmp_path), tmp_path / "new" / "out"
    status, printed, _ = command("sweep", study, "--out", out, "--json")
    result = json.loads(printed)
    assert (status, result["runs"], result["made"], result["diverged"]) == (0, 24, 24, 8)
    assert (result["best"], result["score"]) == (expected.best, expected.best_score.as_dict())
    assert_holds(out, expected)
    assert expected["valuefit_version"][0] and all((out / f"{name}.png").exists() for name in ("curves", "sensitivity"))
    assert "0 were made now" in command("sweep", study, "--out", out)[1]


def test_the_command_reports_faults_in_one_message(tmp_path, command):
    (tmp_path / "broken.toml").write_text("problem = ")
    with CLUSTERS["dead_address"]() as address:
        for tokens, message in (
            ([tmp_path / "broken.toml"], "not valid TOML"),
            ([tmp_path / "absent.toml"], "Cannot read"),
            ([write_study(tmp_path), "--scheduler", address], "Cannot reach"),
        ):
            status, _, errors = command("sweep", *tokens, "--out", tmp_path / "out")
            assert status == 1 and message in errors and not (tmp_path / "out").exists()


def test_a_killed_command_loses_nothing_and_counts_nothing_twice(tmp_path, expected):
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "gate").touch()
    tokens = [sys.executable, "-m", "valuefit", "sweep", write_study(tmp_path, score="gated:score")]
    tokens += ["--out", "out", "--workers", "1", "--json"]
    with subprocess.Popen(tokens, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        try:
            assert any("runs" in line for line in first.stderr)
            held_by(tmp_path)
        finally:
            first.kill()
    (tmp_path / "gate").unlink()
    again = subprocess.run(tokens, cwd=tmp_path, capture_output=True, check=True)
    assert 10 <= json.loads(again.stdout)["made"] < 24
    assert pl.read_parquet(tmp_path / "out" / "runs.parquet").equals(expected.runs)


def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed(tmp_path, command, expected, monkeypatch):
    class Half(Rule):
        def update(self, store, row, next_row, step):
            store.add(row, step.action, 0.5 * step.step_size * step.error)
            return True

    class HalfTD(vf.TD):
        def _rule(self):
            return Half()

    (tmp_path / "gated.py").write_text(GATED)
    monkeypatch.syspath_prepend(tmp_path)
    with CLUSTERS["start_cluster"](tmp_path) as cluster:
        assert command("sweep", write_study(tmp_path), "--out", tmp_path / "a", "--scheduler", cluster.address)[0] == 0
        assert_holds(tmp_path / "a", expected)

        data = vf.collect(vf.problems.RandomWalk(5), 500, seed=0)
        there = vf.sweep(data, HalfTD, discount=1, step_size=0.2, seeds=1, client=cluster.client)
        assert there["score"].equals(vf.sweep(data, "td", discount=1, step_size=0.1, seeds=1)["score"])

        killed = []

        def kill(done, total):
            if not killed:
                killed.append(held_by(tmp_path))
                assert killed[0] in [worker.pid for worker in cluster.workers]
                os.kill(killed[0], signal.SIGKILL)
                (tmp_path / "gate").unlink()

        (tmp_path / "gate").touch()
        vf.sweep(STUDY, score="gated:score", client=cluster.client, out=tmp_path / "b", callback=kill)
        assert pl.read_parquet(tmp_path / "b" / "runs.parquet").equals(expected.runs)
        assert (tmp_path / "made").read_text().count(" 0.05 6\n") == 2
