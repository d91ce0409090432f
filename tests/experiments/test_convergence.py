import dataclasses

import pytest

from valuefit.experiments.reproductions import _trials, convergence, reproduce

METHODS = {method.name: method for method in convergence.METHODS}


def test_every_cell_is_observed_to_do_as_theory_says():
    rows = reproduce("convergence", quick=True).rows
    differing = {
        (row["method"], row["approximator"]): row["observed"] for row in rows if row["observed"] != row["theory"]
    }
    unproven = [("Monte Carlo control", "non-linear"), ("Gradient Q-learning", "non-linear")]
    assert differing == dict.fromkeys(unproven, "no guarantee; not observed")


@pytest.mark.parametrize(("changes", "verdict"), [({}, "✓"), ({"rate": 1e-6}, "?"), ({"rate": 50.0}, "✗")])
def test_the_verdict_comes_from_the_run_and_not_from_theory(changes, verdict):
    trial = dataclasses.replace(_trials.random_model("linear"), **changes)
    assert convergence.observe(METHODS["TD, on-policy"]._replace(theory="~~~"), trial, 0).verdict == verdict
