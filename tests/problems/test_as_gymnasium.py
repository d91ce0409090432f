import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import valuefit as vf
from valuefit import problems
from valuefit.approximators.linear_policy import LinearPolicy
from valuefit.problems.as_gymnasium import ProblemEnv


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("height", [6, 20])
def test_tetris_passes_gymnasiums_checker(height):
    check_env(gymnasium.make("valuefit/Tetris-v0", height=height).unwrapped)


@pytest.mark.parametrize("problem", [problems.MountainCar(), problems.RandomWalk()])
def test_other_problems_pass_it_too(problem):
    check_env(ProblemEnv(problem), skip_render_check=True)


@pytest.mark.parametrize("imports", ["valuefit, gymnasium", "gymnasium, valuefit"])
def test_the_id_is_registered_in_either_order_without_numba(imports):
    code = f"import sys, {imports}; gymnasium.spec('valuefit/Tetris-v0'); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_horizon_truncates_and_then_asks_for_a_reset():
    env = ProblemEnv(problems.MountainCar(horizon=3))
    env.reset(seed=0)
    assert [env.step(1)[1:4] for _ in range(3)] == [(-1, False, False)] * 2 + [(-1, False, True)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)


def test_drawings_show_the_board():
    text, pixels = (gymnasium.make("valuefit/Tetris-v0", height=6, render_mode=mode) for mode in ("ansi", "rgb_array"))
    for env in (text, pixels):
        info = env.reset(seed=3)[1]
        before = env.render()
        env.step(int(info["action_mask"].argmax()))
    assert info["action_mask"].sum() in (9, 17, 34)
    assert [text.render().count(mark) for mark in "#@."] == [4, 4, 56]
    assert pixels.render().dtype == np.uint8 and (pixels.render() != before).any()


def test_a_copy_goes_on_alike_and_apart():
    env = gymnasium.make("valuefit/Tetris-v0", height=20)
    env.reset(seed=0)
    env.step(0)
    twin = copy.deepcopy(env)
    assert [env.step(k)[0].tolist() for k in range(6)] == [twin.step(k)[0].tolist() for k in range(6)]


@pytest.mark.parametrize("action", [34, -1, 0.5, "left", [0, 1]])
def test_an_action_outside_the_space_is_refused(action):
    env = gymnasium.make("valuefit/Tetris-v0").unwrapped
    env.reset(seed=0)
    with pytest.raises(vf.InputError, match="from 0 to 33"):
        env.step(action)


def test_a_player_scores_alike_through_gymnasium():
    game, env = problems.Tetris(5), gymnasium.make("valuefit/Tetris-v0", height=5)
    player = LinearPolicy(env, [-1, 1, -1, -1, -4, -1, 0, 0, 0])
    stepped = vf.evaluate(player, env, 500)
    assert vf.evaluate(player, game, 20_000).estimate == pytest.approx(stepped.estimate, abs=stepped.high - stepped.low)
