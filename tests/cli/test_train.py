import json
import signal
import subprocess
import sys

import pytest

import valuefit as vf


def test_train_plot_evaluate_and_resume(command, tmp_path):
    model, plot = tmp_path / "car.vf", tmp_path / "curve.png"
    status, printed, progress = command("train", "MountainCar-v0", "--steps", "2e5", "--out", model, "--plot", plot)
    assert status == 0
    assert "Gymnasium's MountainCar-v0" in printed
    assert "95% interval" in printed
    assert "100%" in progress
    assert plot.read_bytes().startswith(b"\x89PNG")

    score = json.loads(command("evaluate", model, "--json")[1])
    assert -110 < score["estimate"] < -90
    assert f"{score['estimate']:.5g}" in printed

    resumed = json.loads(command("train", "--resume", model, "--steps", 1000, "--episodes", 0, "--json")[1])
    assert resumed["steps"] == vf.load(model).steps_ == 201_000


@pytest.mark.parametrize("flags", [["--env-arg", "is_slippery=false"], ["--is-slippery", "false"]])
def test_environment_arguments(command, flags):
    result = json.loads(command("train", "FrozenLake-v1", *flags, "--steps", 20_000, "--json")[1])
    assert result["score"]["estimate"] == 1


def test_a_users_own_environment_and_features(command, tmp_path, monkeypatch):
    (tmp_path / "my_lake.py").write_text(
        "import gymnasium, numpy\n"
        "def make(): return gymnasium.make('FrozenLake-v1', is_slippery=False)\n"
        "def table(state): return numpy.eye(16)[int(state[0])]\n"
    )
    monkeypatch.chdir(tmp_path)
    own = ["--features", "my_lake:table"]
    assert command("train", "my_lake:make", *own, "--steps", 20_000, "--out", "lake.vf")[0] == 0
    assert "Name a problem" in command("evaluate", "lake.vf", *own)[2]
    assert json.loads(command("evaluate", "lake.vf", "my_lake:make", *own, "--json")[1])["estimate"] == 1


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (["Nowhere-v0"], "Unknown environment"),
        (["MountainCar-v0", "--out", "no/such/folder/car.vf"], "does not exist"),
        (["MountainCar-v0", "--method", "sarza"], "Did you mean 'sarsa'"),
        (["MountainCar-v0", "--features", "furier(3)"], "Did you mean 'fourier'"),
        (["MountainCar-v0", "--steps", "0"], "steps must be"),
        (["MountainCar-v0", "--stepz", "10"], "stepz"),
        (["--resume", __file__], "damaged"),
        (["no_such_module:thing"], "Cannot import"),
    ],
)
def test_a_failure_is_one_message(command, tokens, message):
    status, printed, errors = command("train", *tokens)
    assert (status, printed) == (1, "")
    assert message in errors
    assert "Traceback" not in errors


def test_ctrl_c_saves_the_model(tmp_path):
    tokens = [
        sys.executable,
        "-m",
        "valuefit",
        "train",
        "MountainCar-v0",
        "--steps",
        "1e11",
        "--out",
        tmp_path / "car.vf",
    ]
    with subprocess.Popen(
        tokens,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert "Learning" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert "--resume" in process.stderr.read()
        finally:
            process.kill()
    assert vf.load(tmp_path / "car.vf").steps_ > 0
