import json

import numpy as np
import pytest
from PIL import Image

import valuefit as vf
from valuefit.evaluation import filming, simulated
from valuefit.problems import Tetris
from valuefit.problems.danger import Danger

DELLACHERIE = [-1, 1, -1, -1, -4, -1, 0, 0, 0]
PLAYER = vf.LinearPolicy(Tetris(), DELLACHERIE)


class Place(Danger):
    scale: int

    def rating(self, observation):
        return self.scale * int(observation[0])


def ladder(rungs, scale):
    """A walk that drifts down, now and then jumps up by two, and ends at the top. Each step pays 1."""
    places = np.arange(rungs + 1)
    moves = sum(p * np.eye(rungs + 1)[(places + up).clip(0, rungs)] for up, p in ((-1, 0.8), (1, 0.15), (2, 0.05)))
    problem = vf.FiniteMDP(moves[:, None], 1.0, start=0, terminal=[rungs])
    problem.danger = lambda: Place(scale=scale)
    return problem, np.linalg.solve(np.eye(rungs) - moves[:-1, :-1], np.ones(rungs))[0]


@pytest.mark.parametrize(("rungs", "scale"), [(3, 1), (8, 0), (8, 1), (25, 1)])
def test_splitting_finds_the_exact_mean_even_of_episodes_longer_than_its_budget(rungs, scale):
    problem, exact = ladder(rungs, scale)
    found = vf.evaluate(None, problem, split=2e7 if rungs > 20 else 3e6)
    assert abs(found.estimate - exact) < found.high - found.low < 0.25 * exact
    assert (exact > 2e7) == (rungs > 20)


def test_splitting_agrees_with_whole_games():
    whole, split = vf.evaluate(PLAYER, Tetris(9), 1000), vf.evaluate(PLAYER, Tetris(9), split=2e6)
    assert whole.low < split.high and split.low < whole.high
    assert split.high - split.low < whole.high - whole.low


def test_splitting_says_when_it_cannot_score():
    with pytest.raises(vf.InputError, match="rates danger"):
        vf.evaluate(None, "mountain-car", split=1e6)
    with pytest.raises(vf.InputError, match="too few endings"):
        vf.evaluate(PLAYER, Tetris(20), split=1e5)
    with pytest.raises(vf.InputError, match="max_steps"):
        vf.evaluate(PLAYER, Tetris(), split=1e6, max_steps=10)


def test_a_score_does_not_depend_on_the_cores(monkeypatch):
    score = vf.evaluate(PLAYER, Tetris(6), 100)
    monkeypatch.setattr(simulated, "cores", lambda: 1)
    assert vf.evaluate(PLAYER, Tetris(6), 100) == score != vf.evaluate(PLAYER, Tetris(6), 100, seed=1)


def test_an_episode_is_cut_at_the_cap_or_the_problems_longest():
    game = Tetris(20)
    capped = vf.evaluate(PLAYER, game, 3, max_steps=1000)
    assert 380 < capped.estimate <= 400 and "3 of 3 episodes" in capped.note
    game.longest_episode = 1000
    assert vf.evaluate(PLAYER, game, 3) == capped
    assert len(vf.collect(game, episodes=2, policy=PLAYER, seed=0)) == 2000


def test_a_gif_has_a_frame_for_each_step(tmp_path):
    filming.film(PLAYER, Tetris(), tmp_path / "game.gif", steps=12)
    with Image.open(tmp_path / "game.gif") as gif:
        assert gif.n_frames == 13
    with pytest.raises(vf.InputError, match=r"end in \.gif"):
        filming.film(PLAYER, Tetris(), tmp_path / "game.png")
    with pytest.raises(vf.InputError, match="draws its states"):
        filming.film(None, "mountain-car", tmp_path / "car.gif")


def test_the_command_line_trains_scores_and_films_tetris(command, tmp_path):
    model, gif = tmp_path / "tetris.vf", tmp_path / "tetris.gif"
    status, printed, _ = command("train", "tetris", "--height", 6, "--steps", 1e6, "--out", model, "--json")
    assert not status and json.loads(printed)["method"] == "RolloutPolicyIteration"
    assert vf.load(model).weights_.shape == (9,)
    whole = json.loads(command("evaluate", model, "--episodes", 2000, "--gif", gif, "--json")[1])
    split = json.loads(command("evaluate", model, "--split", 3e5, "--json")[1])
    assert whole["arguments"] == {"height": 6} and whole["low"] > 10 and gif.read_bytes()[:3] == b"GIF"
    assert split["estimate"] == pytest.approx(whole["estimate"], rel=0.1)
    assert "stopped at the cap" in command("evaluate", model, "--height", 20, "--max-steps", 50)[1]
