import csv
import io
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import valuefit as vf

SCRIPT, FORMULA = "<script>alert(1)</script>", "=HYPERLINK($x$)"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def run(command):
    def succeed(line):
        status, printed, errors = command(*shlex.split(line))
        assert status == 0, errors
        return printed

    return succeed


def test_collect_prints_a_fit_that_works_and_predict_follows(run, tmp_path):
    fit = run("collect engine-replacement --out log.csv --episodes 200").split("  valuefit ")[1]
    result = json.loads(run(f"{fit} --approximator table --out policy.vf --report page.html --json"))
    assert all(
        result[name]["low"] < result[name]["estimate"] < result[name]["high"] for name in ("value", "current", "gain")
    )
    assert (result["verdict"], result["counts"]["cut_offs"]) == ("better", 200)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Verdict: better" in page and set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}

    (tmp_path / "fleet.csv").write_text("bus;Mileage\n007;1000,5\n008;250000\n009;9000000\n")
    rows = list(csv.DictReader(io.StringIO(run("predict policy.vf fleet.csv"))))
    assert [(row["bus"], row["action"], row["support"]) for row in rows] == [
        ("007", "keep", "supported"),
        ("008", "replace", "supported"),
        ("009", "replace", "outside"),
    ]
    assert float(rows[1]["value"]) == float(rows[1]["value_replace"]) > 0
    subprocess.run([sys.executable, "-c", "import valuefit; valuefit.load('policy.vf').act(1.0)"], check=True)

    (tmp_path / "own_rule.py").write_text("def rule(miles): return 'replace' if miles > 150_000 else 'keep'")
    found = json.loads(run(fit.replace("fit", "evaluate own_rule:rule", 1) + " --json"))
    assert found["verdict"] == "better"


@pytest.mark.parametrize("name", ["log.tsv", "log.csv.gz", "log.parquet"])
def test_a_collected_log_reads_back_exactly(run, name):
    columns = json.loads(run(f"collect cart-pole --out {name} --steps 200 --seed 3 --json"))["columns"]
    log, data = vf.read_log(name, **columns), vf.collect("cart-pole", 200, seed=3)
    for field in ("state", "action", "reward", "next_state", "terminated", "truncated", "behavior_probability"):
        assert getattr(log, field).tolist() == getattr(data, field).tolist()


@pytest.mark.parametrize("quantity", [False, True])
def test_labels_stay_text_in_the_page_and_in_csv(run, tmp_path, quantity):
    good = np.arange(200) % 2
    state = np.arange(200) / 200 if quantity else [SCRIPT] * 200
    frame = {"$<i>$": state, "a": np.where(good, FORMULA, r"$\oops$<b>"), "r": good, "done": [1] * 200}
    pl.DataFrame(frame).write_csv("log.csv")
    flags = "--state '$<i>$' --action a --reward r --terminated done --discount 1 --approximator table"
    run(f"fit log.csv {flags} --out policy.vf --report page.html")
    assert not re.search("<(script|i|b)>", (tmp_path / "page.html").read_text(encoding="utf-8"))
    pl.DataFrame({"$<i>$": [0.5, 7.0] if quantity else [SCRIPT, "new"]}).write_csv("states.csv")
    first, second = csv.DictReader(io.StringIO(run("predict policy.vf states.csv")))
    assert first["action"] == "'" + FORMULA
    assert (second["action"], second["support"]) == (("'" + FORMULA, "outside") if quantity else ("", "unseen"))


def test_with_no_action_signals_are_forecast(run, tmp_path):
    hours = np.arange(2000)
    times = np.datetime64("2024-01-01", "us") + hours.astype("timedelta64[h]")
    frame = pl.DataFrame({"when": times, "load": np.sin(hours * np.pi / 12)})
    frame.write_csv("log.csv")
    flags = "--state load --reward load --time when --discount 0,0.9"
    result = json.loads(run(f"fit log.csv {flags} --out model.vf --report page.html --json"))
    assert result["rmse"] < 0.01 * result["same_as_now"] and "same as now" in (tmp_path / "page.html").read_text(
        "utf-8"
    )
    frame.reverse().write_csv("backwards.csv")
    run("predict model.vf backwards.csv --out forecasts.parquet")
    found = pl.read_parquet("forecasts.parquet")["load_0"].to_numpy()
    assert found[1:1000] == pytest.approx(frame["load"].to_numpy()[::-1][:999], abs=0.01)


def test_predict_takes_any_model_of_a_simulator(run, tmp_path):
    model = vf.LSPI(discount=0.9).fit(vf.collect("chain-walk", 2000, seed=0))
    model.save("model.vf")
    (tmp_path / "states.csv").write_text("position\n5\n20\n")
    rows = json.loads(run("predict model.vf states.csv --json"))
    assert [row["action"] for row in rows] == model.act([5, 20]).tolist()


def test_a_folder_of_shards_is_fitted_as_asked(run, tmp_path):
    (tmp_path / "shards").mkdir()
    run("collect chain-walk --out shards/0.parquet --steps 2000")
    assert json.loads(run("fit shards --discount 0.9 --out model.vf --json"))["transitions"] == 2000
    assert isinstance(vf.load("model.vf"), vf.LSPI)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out log.csv", "already reads or writes"),
        ("--report missing/page.html", "does not exist"),
        ("--approximator tre", "Did you mean 'tree'"),
        ("--method sarsa", "Unknown method"),
        ("--seed=-1", "seed must be"),
    ],
)
def test_a_bad_option_is_one_message_and_loses_nothing(command, tmp_path, flags, message):
    (tmp_path / "log.csv").write_text(text := "s,a,r\n1,0,1\n2,1,0\n3,0,1\n")
    line = f"fit log.csv --state s --action a --reward r --ends cut --discount 0.9 {flags}"
    status, printed, errors = command(*line.split())
    assert (status, printed) == (1, "") and message in errors
    assert (tmp_path / "log.csv").read_text() == text
