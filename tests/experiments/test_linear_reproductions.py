"""The reproductions of off-policy and batch results, with fewer runs."""

import json

import pytest


@pytest.fixture
def reproduced(command, tmp_path):
    def run(name):
        status, printed, _ = command("reproduce", name, "--quick", "--json", "--out", tmp_path)
        assert status == 0 and (tmp_path / f"{name}.png").stat().st_size > 10_000
        return json.loads(printed)["rows"]

    return run


@pytest.mark.parametrize("name", ["divergence", "projection", "baird", "kolter"])
def test_a_counterexample_gives_its_reference_figures(name, reproduced):
    for row in reproduced(name):
        ours, reference = row["ours"], row["reference"]
        assert str(ours).startswith("diverged") == (reference == "diverges")
        if not isinstance(reference, str):
            assert ours == pytest.approx(reference, rel=0.005, abs=0 if reference else 1e-3)


def test_chain_walk(reproduced):
    long, short, recovered, _ = reproduced("chain-walk")
    assert long["optimal states, median"] == 50 and short["worst"] >= 48
    assert recovered["share of optimal value, worst"] > 0.9


def test_pendulum(reproduced):
    steps = {(row["features"], row["episodes"]): row["steps balanced"] for row in reproduced("pendulum")}
    assert steps["paper", 1000] >= 2850 and steps["default", 400] >= 2950


def test_boyan(reproduced):
    lstd, *incremental, exact = reproduced("boyan")
    for name in ("w1", "w2", "w3", "w4"):
        assert lstd[name] == pytest.approx(exact[name], abs=0.2)
        assert incremental[0][name] == pytest.approx(exact[name], abs=0.6)
    early = next(name for name in lstd if name.startswith("error"))
    assert lstd[early] < min(row[early] for row in incremental)


def test_descent(reproduced):
    fixed, normalised, searched = reproduced("descent")
    assert fixed["verdict"] == searched["verdict"] == "strict global minimum" != normalised["verdict"]
    assert max(fixed["distance from least squares"], searched["distance from least squares"]) < 1e-5
