"""λ-policy iteration and roll-out policy iteration, against exact solutions and in Tetris."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit import features, problems
from valuefit.core import executors
from valuefit.experiments.reproductions import reproduce
from valuefit.planning.policy_search import Search
from valuefit.planning.regret import Choices
from valuefit.planning.rollouts import Places, Runner

BOTH = pytest.mark.parametrize("kind", [vf.LambdaPolicyIteration, vf.RolloutPolicyIteration])
SMALL = problems.Tetris(6)
DELLACHERIE = [-1, 1, -1, -1, -4, -1, 0, 0, 0]


@BOTH
def test_the_chain_walk_is_solved(kind):
    chain = problems.ChainWalk(horizon=20)
    exact = vf.FiniteMDP(*chain.tables(), discount=0.9, costs=True)
    model = kind(features.OneHot(), seed=0).learn(chain, 1e6)
    reached = exact.state_values(model.act(np.arange(1, 51)))
    assert reached.mean() / exact.optimal_values().mean() > 0.98
    assert model.steps_ <= 1e6


@pytest.mark.parametrize("rounds", [1, 3])
def test_with_no_trace_decay_each_round_is_one_of_value_iteration(rounds):
    random = np.random.default_rng(0)
    moves, rewards = random.integers(4, size=(4, 2)), random.random((4, 2))
    problem = vf.FiniteMDP(np.eye(4)[moves], rewards, discount=0.8, horizon=5)
    learner = vf.LambdaPolicyIteration(features.OneHot(), trace_decay=0, exploration=1, iterations=rounds + 1, seed=0)
    values = np.zeros((4, 2))
    for _ in range(rounds):
        values = rewards + 0.8 * values.max(axis=1)[moves]
    assert learner.learn(problem).action_values(np.arange(4)) == pytest.approx(values, rel=1e-3)


def test_lambda_iteration_values_a_move_as_its_rows_plus_the_board_that_it_leaves():
    bertsekas = SMALL.named_features("bertsekas")
    model = vf.LambdaPolicyIteration(bertsekas, iterations=25, seed=0).learn(SMALL)
    data = vf.collect(SMALL, steps=300, policy=model, seed=0)
    taken = np.arange(300), data.action
    after = bertsekas.transform(data.state)[taken] @ model.weights_
    assert model.action_values(data.state)[taken] == pytest.approx(data.reward + after)
    assert vf.evaluate(model, SMALL, 500).low > 20 * vf.evaluate(None, SMALL, 500).high


def test_lambda_iteration_needs_only_play_but_roll_outs_need_a_state_to_set():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    model = vf.LambdaPolicyIteration(discount=0.9, exploration=0.7, iterations=10, episodes=200, seed=0).learn(env, 4e4)
    assert vf.evaluate(model, env, 2).estimate == 1
    with pytest.raises(vf.InputError, match="set to a state"):
        vf.RolloutPolicyIteration().learn(env)


def test_a_branch_sums_discounted_rewards_until_it_terminates():
    """Action 0 moves on and pays the state's number. Action 1 stays and pays nothing. State 3 is terminal."""
    moves = np.array([[1, 0], [2, 1], [3, 2], [3, 3]])
    problem = vf.FiniteMDP(np.eye(4)[moves], [[1, 0], [2, 0], [3, 0], [0, 0]], start=0, terminal=[3])
    onwards = [0, 0, 0, 0]
    places = Runner(problem, onwards, Places.blank(problem, 1), 0).walk(2, restart=0.0)
    made = Runner(problem, onwards, places, 0).branch(depth=2, discount=0.5)
    assert places.observation.ravel().tolist() == [0, 1]
    assert made.gain.tolist() == [1 + 1, 0 + 0.5, 2 + 1.5, 0 + 1]
    assert made.onward.tolist() == [0.25, 0.25, 0, 0.25]


@given(st.integers(0, 1000))
def test_a_ranking_is_recovered_whatever_each_states_level(seed):
    random = np.random.default_rng(seed)
    rows, state = random.normal(size=(2000, 4)) * [1, 10, 0.1, 1], np.repeat(np.arange(400), 5)
    values = rows @ random.normal(size=4) + 100 * random.normal(size=400)[state]
    chosen = (rows @ Choices(rows, state).least_regret(values, np.zeros(4))).reshape(400, 5).argmax(axis=1)
    assert (chosen == values.reshape(400, 5).argmax(axis=1)).mean() > 0.95


def test_the_search_finds_a_far_direction_through_noise():
    random, goal = np.random.default_rng(0), np.ones(6) / np.sqrt(6)
    search = Search(np.eye(6)[0], np.eye(6), generations=60, seed=0)
    for _ in range(60):
        search.tell([each @ goal / np.linalg.norm(each) + random.normal(0, 0.1) for each in search.ask()])
    assert search.best @ goal / np.linalg.norm(search.best) > 0.99


@pytest.fixture(scope="module")
def rolled():
    return vf.RolloutPolicyIteration(iterations=6, starts=2000, generations=12, seed=0).learn(SMALL, 4e6)


def test_roll_outs_and_search_beat_dellacheries_hand_tuned_weights(rolled):
    assert [each["stage"] for each in rolled.rounds_] == ["roll-outs"] * 6 + ["search"] * 12
    assert rolled.weights_.shape == (9,) and rolled.steps_ <= 4e6
    assert vf.evaluate(rolled, SMALL, 4000).low > vf.evaluate(vf.LinearPolicy(SMALL, DELLACHERIE), SMALL, 4000).high


def test_a_saved_model_that_has_searched_only_searches_on(rolled, tmp_path):
    rolled.save(tmp_path / "model.vf")
    more = vf.load(tmp_path / "model.vf").learn(SMALL, 3e6)
    assert [each["stage"] for each in more.rounds_[18:]] == ["search"] * 12
    assert vf.evaluate(more, SMALL, 4000).high > vf.evaluate(rolled, SMALL, 4000).low


@BOTH
def test_a_seed_fixes_the_result_on_any_number_of_cores(kind, monkeypatch):
    found = []
    for count, seed in ((1, 0), (3, 0), (1, 1)):
        monkeypatch.setattr(executors, "cores", lambda count=count: count)
        found.append(kind(iterations=3, seed=seed).learn(SMALL, 8e5).weights_.tolist())
    assert found[0] == found[1] != found[2]


@BOTH
def test_a_callback_stops_learning_and_another_problem_is_refused(kind):
    model = kind(seed=0).learn(SMALL, 2e5, callback=lambda learner: len(learner.rounds_) == 2)
    assert len(model.rounds_) == 2
    with pytest.raises(vf.InputError, match="differ in their columns"):
        model.learn(problems.ChainWalk())


@pytest.mark.parametrize(
    ("learner", "cause"),
    [
        (vf.LambdaPolicyIteration(trace_decay=1.5), "trace_decay"),
        (vf.LambdaPolicyIteration(episodes=0), "episodes"),
        (vf.LambdaPolicyIteration(initial_weights=[1, 2]), "weights"),
        (vf.RolloutPolicyIteration(discount=-1), "discount"),
        (vf.RolloutPolicyIteration(depth=0), "depth"),
        (vf.RolloutPolicyIteration(starts=1000), "Give at least"),
    ],
)
def test_bad_settings_are_named(learner, cause):
    with pytest.raises(vf.InputError, match=cause):
        learner.learn(SMALL, 1000)


def test_the_reproduction_sets_each_kind_of_player_beside_its_published_score():
    rows = {row["player"]: row for row in reproduce("tetris", quick=True).rows}
    lines = {player: float(row["lines"].replace(",", "")) for player, row in rows.items()}
    assert lines["published weights (DT-10)"] == pytest.approx(5000, rel=0.15)
    assert min(lines.values()) > 10
    assert (rows["risk network"]["kind"], rows["roll-outs"]["kind"]) == ("value function", "only ranks moves")
