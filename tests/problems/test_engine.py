import numpy as np
import pytest

import valuefit as vf


def test_the_true_cost_is_what_the_simulator_charges():
    problem = vf.problems.EngineReplacement()
    assert problem.true_cost(np.ones(len(problem.mileages())), 0.9) == pytest.approx(100)
    data = vf.collect(problem, episodes=4000, policy=[0.95, 0.05], seed=0)
    costs = data.cost.reshape(4000, -1) @ 0.9 ** np.arange(120)
    exact = problem.true_cost(np.full(len(problem.mileages()), 0.05), 0.9)
    assert costs.mean() == pytest.approx(exact, abs=3 * costs.std() / np.sqrt(4000))
    assert not data.terminated.any()
