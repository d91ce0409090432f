"""Tetris against a slow definition, cell by cell, and against the referee in C."""

import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.problems import Tetris
from valuefit.problems.tetris.board import SHAPES

DT_10 = [-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27]
DELLACHERIE = [-1, 1, -1, -1, -4, -1, 0, 0, 0]
SETS = ("basic", "bertsekas", "dellacherie-thiery")


def dropped(cells, shape, left):
    """The board after a placement, the rows cleared, the landing height and the eroded cells. None if it is lost."""
    height, piece = len(cells), [(y, left + x) for y, x in np.argwhere(shape)]
    top = -len(shape)
    while all(top + 1 + y < height and (top + 1 + y < 0 or not cells[top + 1 + y, x]) for y, x in piece):
        top += 1
    if top < 0:
        return None
    after = cells.copy()
    for y, x in piece:
        after[top + y, x] = True
    full = after.all(axis=1)
    eroded = full.sum() * sum(full[top + y] for y, _ in piece)
    landing = height - top - len(shape) + (len(shape) - 1) / 2
    return np.vstack([np.zeros((full.sum(), 10), dtype=bool), after[~full]]), full.sum(), landing, eroded


def described(cells, landing, eroded):
    height, places = len(cells), list(np.ndindex(cells.shape))
    walled = np.pad(cells, ((0, 0), (1, 1)), constant_values=True)
    floored = np.vstack([np.zeros(10, dtype=bool), cells, np.ones(10, dtype=bool)])
    heights = [height - column.argmax() if column.any() else 0 for column in cells.T]
    steps = np.diff(heights)
    holes = [(y, x) for y, x in places if not cells[y, x] and cells[:y, x].any()]
    wells = 0
    for x in range(10):
        run = 0
        for y in range(height):
            run = 0 if cells[y, x] else run + 1 if run or (walled[y, x] and walled[y, x + 2]) else 0
            wells += run
    return {
        "basic": [max(heights), abs(steps).sum(), len(holes), wells],
        "bertsekas": [1, *heights, *abs(steps), max(heights), len(holes)],
        "dellacherie-thiery": [
            landing,
            eroded,
            (walled[:, 1:] != walled[:, :-1]).sum(),
            (floored[1:] != floored[:-1]).sum(),
            len(holes),
            wells,
            sum(cells[y, x] and not cells[y:, x].all() for y, x in places),
            len({y for y, _ in holes}),
            len(set(steps) & {-2, -1, 0, 1, 2}),
        ],
    }


def random_board(height, seed):
    """Ragged columns with holes, and one low column, so that wells and cleared rows are common."""
    random = np.random.default_rng(seed)
    tops = np.clip(random.integers(height + 1) + random.integers(-2, 3, 10), 0, height)
    cells = (np.arange(height)[:, None] >= tops) & (random.random((height, 10)) < random.choice([0.6, 0.9, 1.0]))
    cells[: random.integers(height + 1), gap := random.integers(10)] = False
    cells[cells.all(axis=1), gap] = False
    return cells


def outcomes(cells, piece):
    return [dropped(cells, SHAPES[piece][turn], left) for turn, left in Tetris.placements(piece)]


def test_the_pieces_are_the_seven_tetrominoes_in_every_rotation():
    assert [len(Tetris.placements(piece)) for piece in "OISZTLJ"] == [9, 17, 17, 17, 34, 34, 34]
    for turns in SHAPES:
        assert turns[0].sum() == 4
        assert {str(np.rot90(turns[0], k)) for k in range(4)} == set(map(str, turns))
    assert len({str(shape) for turns in SHAPES for shape in turns}) == 19


@pytest.mark.parametrize("height", [4, 6, 10, 14, 15, 20, 30])
def test_features_match_their_definitions_on_random_boards(height):
    boards = [(random_board(height, seed), seed % 7) for seed in range(42)]
    states = np.array([Tetris.state(*each) for each in boards])
    found = {name: Tetris(height).named_features(name).transform(states) for name in SETS}
    cleared = 0
    for i, board in enumerate(boards):
        for action, outcome in itertools.zip_longest(range(34), outcomes(*board)):
            expected = dict.fromkeys(SETS, 0) if outcome is None else described(outcome[0], *outcome[2:])
            cleared += 0 if outcome is None else outcome[1]
            for name in SETS:
                assert (found[name][i, action] == expected[name]).all(), (name, i, action)
    assert cleared > 0


@given(st.integers(4, 30), st.integers(0, 2**32), st.integers(0, 6))
def test_steps_follow_the_rules(height, seed, piece):
    cells, game = random_board(height, seed), Tetris(height)
    for action, expected in itertools.zip_longest(range(34), outcomes(cells, piece)):
        found = game.step(game.state(cells, piece), action, seed)
        if expected is None:
            assert found.terminated and found.reward == 0
            continue
        assert (game.cells(found.state) == expected[0]).all() and found.reward == expected[1]
        fitting = [k for k, each in enumerate(outcomes(expected[0], int(found.state[10]))) if each is not None]
        assert np.flatnonzero(found.allowed).tolist() == fitting
        assert found.terminated == (not fitting)


def test_four_rows_clear_at_once_but_not_if_the_piece_sticks_out():
    cells, upright = np.ones((6, 10), dtype=bool), Tetris.placements("I").index((1, 9))
    cells[:2], cells[:, 9] = False, False
    assert Tetris(6).step(Tetris.state(cells, "I"), upright).reward == 4
    cells = np.ones((6, 10), dtype=bool)
    cells[:3, 9], cells[3:, 0] = False, False
    lost = Tetris(6).step(Tetris.state(cells, "I"), upright)
    assert lost.terminated and lost.reward == 0


def test_pieces_are_uniform_and_independent():
    pieces = vf.collect(Tetris(), steps=49_000, seed=0).next_state[:, 10]
    pairs = np.bincount(7 * pieces[:-1] + pieces[1:], minlength=49)
    assert ((pairs - 1000) ** 2 / 1000).sum() < 90  # χ² with 48 degrees of freedom


@pytest.mark.parametrize("height", [8, 20])
def test_play_in_lanes_takes_the_action_that_the_features_score_highest(height):
    game = Tetris(height)
    data = vf.collect(game, steps=3000, policy=LinearPolicy(game, DELLACHERIE), seed=0)
    scores = np.where(data.allowed, game.features().transform(data.state) @ DELLACHERIE, -np.inf)
    assert (data.action == scores.argmax(axis=1)).all()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_scores_agree_with_the_referee(tmp_path):
    source = Path(__file__).parents[2] / "benchmarks" / "baselines" / "tetris.c"
    subprocess.run(["cc", "-O2", source, "-o", tmp_path / "tetris", "-lm"], check=True)
    for weights in (DT_10, DELLACHERIE):
        printed = subprocess.check_output([tmp_path / "tetris", *map(str, [6, 4000, 1, *weights])])
        ours = vf.evaluate(LinearPolicy(Tetris(6), weights), Tetris(6), 40_000)
        assert ours.estimate == pytest.approx(json.loads(printed)["mean_lines"], rel=0.05)


def test_published_weights_score_as_published():
    score = vf.evaluate(LinearPolicy(Tetris(10), DT_10), Tetris(10), 400)
    assert score.low < 5100 < score.high and not score.note


def test_a_model_plays_on_a_board_of_any_height():
    small, tall = (LinearPolicy(Tetris(height), DT_10) for height in (6, 20))
    assert vf.evaluate(small, Tetris(20), 4, max_steps=500) == vf.evaluate(tall, Tetris(20), 4, max_steps=500)


@pytest.mark.parametrize("method", ["Sarsa", "QLearning", "LSPI"])
def test_general_learners_run_unchanged_and_beat_chance(method):
    game = Tetris(8)
    learner = getattr(vf, method)(seed=0).learn(game, 30_000)
    assert learner.weights_.shape == (9,)
    assert vf.evaluate(learner, game, 200).low > 5 * vf.evaluate(None, game, 200).high


@pytest.mark.parametrize("height", [3, 31, 10.5, "tall"])
def test_a_bad_height_is_refused(height):
    with pytest.raises(vf.InputError, match="height"):
        Tetris(height)


@pytest.mark.parametrize(("place", "value"), [(10, 7), (10, -1), (11, 99), (0, 1024), (3, 0.5), (3, -1)])
def test_a_bad_state_is_refused(place, value):
    game = Tetris(10)
    state = game.reset(0).state.copy()
    state[place] = value
    with pytest.raises(vf.InputError, match="not a Tetris state"):
        game.step(state, 0)
    with pytest.raises(vf.InputError, match="not a Tetris state"):
        LinearPolicy(game, DT_10).act(state)
