import numpy as np
import pytest

import valuefit as vf
from valuefit.experiments.reproductions.tetris import DT_10
from valuefit.problems import Tetris
from valuefit.problems.tetris import risk
from valuefit.problems.tetris.board import STRIDE

GAME = Tetris(6)


@pytest.fixture(scope="module")
def model():
    return vf.TetrisValueIteration(seed=0).learn(GAME, 5e6)


def test_it_beats_the_best_published_weights(model):
    assert vf.evaluate(model, GAME, 2000).low > 1.2 * vf.evaluate(vf.LinearPolicy(GAME, DT_10), GAME, 2000).high


def test_values_follow_the_discounted_chance_of_losing(model):
    """The least of several noisy risks is too low, so small ones are understated."""
    data = vf.collect(GAME, episodes=1000, policy=model, seed=0)
    ends = np.flatnonzero(data.terminated)
    met = model.discount ** (ends[data.episode] - np.arange(len(data)) + 1)
    foreseen = -model.state_values(data.state)
    groups = np.array_split(np.argsort(foreseen), 4)
    foreseen, met = (np.array([each[group].mean() for group in groups]) for each in (foreseen, met))
    assert (np.diff(met) > 0).all() and (met / 3 < foreseen).all() and (foreseen < 1.1 * met).all()


def test_a_saved_model_plays_as_it_did_in_lanes(model, tmp_path):
    model.save(tmp_path / "risk.vf")
    data = vf.collect(GAME, steps=500, policy=model, seed=0)
    assert (vf.load(tmp_path / "risk.vf").act(data.state) == data.action).all()


def test_mirrored_inputs_are_those_of_the_mirrored_board(model):
    network = model.features_.encoder()

    def inputs(cells):
        network.call("survey", Tetris.state(cells, "O"))
        return network.planes.reshape(risk.INPUTS, STRIDE).T[:9].copy()

    for seed in range(10):
        cells = np.random.default_rng(seed).random((12, 10)) < np.linspace(-0.3, 0.7, 12)[:, None]
        assert (risk.mirrored(inputs(cells)) == inputs(cells[:, ::-1])[::-1]).all()


def test_other_problems_and_heights_are_refused(model):
    with pytest.raises(vf.InputError, match="Tetris"):
        vf.TetrisValueIteration().learn("mountain-car")
    with pytest.raises(vf.InputError, match="6 rows"):
        vf.evaluate(model, Tetris(10), 1)
    with pytest.raises(vf.InputError, match="6 rows"):
        model.learn(Tetris(10), 1000)
