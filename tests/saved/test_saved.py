"""Every release opens the models and sweeps that earlier ones saved. They answer, and go on, as they did then."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cases import cases, studies

import valuefit as vf
from valuefit.core.archive import FORMAT_VERSION

HERE = Path(__file__).parent
FILES, SWEEPS = sorted(HERE.glob("version-*/*.vf")), sorted(HERE.glob("version-*/sweep-*"))
CASES = cases()
MODELS = [file for file in FILES if file.stem in CASES]


def named(path):
    return f"{path.parent.name}/{path.stem}"


def answers(path):
    return json.loads((path.parent / "answers.json").read_text("utf-8"))[path.stem]


def assert_answers(model, file, key):
    noted, tolerance = answers(file), CASES[file.stem].tolerance
    assert model.state_values(noted["states"]) == pytest.approx(np.array(noted[key]), rel=tolerance, abs=tolerance)


def test_every_version_has_its_models():
    assert {file.parent.name for file in FILES} == {f"version-{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("file", MODELS, ids=named)
def test_a_model_answers_and_goes_on_as_it_would_have(file, tmp_path):
    """So does the file that it saves in its turn."""
    case = CASES[file.stem]
    vf.load(file, **case.supplied).save(tmp_path / "again.vf")
    for path in (file, tmp_path / "again.vf"):
        assert_answers(model := vf.load(path, **case.supplied), file, "values")
        if case.go_on:
            assert_answers(case.go_on(model), file, "later")


@pytest.mark.parametrize("file", [file for file in FILES if file.stem == "forecaster"], ids=named)
def test_a_forecaster_answers_as_it_did(file):
    assert vf.load(file).predict(**answers(file)["given"]).ravel() == pytest.approx(answers(file)["values"])


@pytest.mark.parametrize("folder", SWEEPS, ids=named)
def test_a_sweep_keeps_its_runs_and_takes_more_seeds(folder, tmp_path):
    if folder.stem in ("sweep-simulator", "sweep-own-rule") and sys.version_info[:2] != (3, 11):
        pytest.skip("it holds a digest of Python 3.11's bytecode")
    copy, before = shutil.copytree(folder, tmp_path / "sweep"), pl.read_parquet(folder / "runs.parquet")
    results = vf.sweep(**studies()[folder.stem.removeprefix("sweep-")], seeds=4, out=copy)
    assert results["score"].to_list() == pytest.approx(answers(folder)["scores"], rel=1e-9)
    assert results.runs.filter(pl.col("seed") < 2).equals(before)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_each_opens_in_a_process_that_has_imported_nothing_for_it():
    script = (
        "import os, sys, valuefit as vf, valuefit.features\n"
        "for file in sys.argv[1:]:\n"
        "    if not os.fork(): vf.load(file); os._exit(0)\n"
        "    assert os.wait()[1] == 0, file"
    )
    ours = [file for file in FILES if "own-" not in file.stem and not (file in MODELS and CASES[file.stem].supplied)]
    one_of_each = {file.stem.split("-")[0]: file for file in ours}
    done = subprocess.run([sys.executable, "-c", script, *one_of_each.values()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
