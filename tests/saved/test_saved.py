"""Every release opens the models that earlier ones saved, and they answer as they did then."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import valuefit as vf
from valuefit.core.archive import FORMAT_VERSION

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version-*/*.vf"))


def test_every_version_has_its_models():
    assert {file.parent.name for file in FILES} == {f"version-{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_model_answers_as_when_it_was_saved(file):
    model, answers = vf.load(file), json.loads((file.parent / "answers.json").read_text("utf-8"))
    if isinstance(model, vf.Forecaster):
        assert model.predict(**answers[file.stem]["given"]).ravel() == pytest.approx(answers[file.stem]["values"])
    else:
        values = model.state_values(answers[file.stem]["states"])
        assert values == pytest.approx(answers[file.stem]["values"], rel=1e-4)


def test_each_opens_in_a_process_that_has_imported_nothing_for_it():
    script = (
        "import os, sys, valuefit as vf, valuefit.features\n"
        "for file in sys.argv[1:]:\n"
        "    if not os.fork(): vf.load(file); os._exit(0)\n"
        "    assert os.wait()[1] == 0, file"
    )
    if sys.platform != "linux":
        pytest.skip("it forks")
    done = subprocess.run([sys.executable, "-c", script, *FILES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
