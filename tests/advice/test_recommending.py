import json
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs_problems import Buses, Dosing, Engines, Maze

import valuefit as vf


def choices(*groups):
    """A log of one-step episodes, from (state, action, reward, how many)."""
    frame = pl.DataFrame([row[:3] for row in groups for _ in range(row[3])], ["s", "a", "r"], orient="row")
    return vf.read_log(frame.with_columns(done=True), state="s", action="a", reward="r", terminated="done")


@pytest.fixture(scope="module")
def engines():
    log = Engines().log(0)
    return log, vf.recommend(log, discount=0.99, approximator="table")


def test_engines_are_replaced_near_the_best_mileage(engines):
    problem, advice = Engines(), engines[1]
    assert problem.value(advice.policy) < 1.02 * problem.best
    assert advice.value.low <= problem.value(advice.policy) <= advice.value.high
    assert (advice.verdict, advice.refit) == ("better", True)
    assert [rule["action"] for rule in advice.as_dict()["policy"]] == ["keep", "replace"]
    assert all(words in str(advice) for words in ("mileage >", "refit", "all that the decision-maker saw"))


def test_a_state_outside_the_data_is_treated_as_the_nearest_inside(engines):
    log, advice = engines
    edge = log.state.max()
    assert advice.policy.action_values(1e9).tolist() == advice.policy.action_values(edge).tolist()
    assert advice.policy.support([-1.0, 50_000, edge, 1e9]).tolist() == ["outside", "supported", "supported", "outside"]


def test_a_policy_is_not_valued_on_the_log_that_made_it(engines):
    found = vf.estimate(engines[1].policy, engines[0], discount=0.99)
    assert found.verdict == "cannot tell" and "this very log" in found.note


def test_held_out_episodes_play_no_part_in_the_tested_policy():
    """Changing one episode's rewards moves the policy or the practice's held-out value, and never both."""
    log, moved = Maze().log(0, 100), []
    first = vf.recommend(log, discount=0.95, refit=False)
    assert first.policy is first.tested
    for episode in range(10):
        changed = log[np.arange(len(log))]
        changed.reward[changed.episode == episode] *= 0.5
        second = vf.recommend(changed, discount=0.95, refit=False)
        fitted = not np.array_equal(first.policy.values_, second.policy.values_)
        moved.append((fitted, first.current.estimate != second.current.estimate))
    assert set(moved) == {(True, False), (False, True)}


def test_labelled_states_keep_to_what_was_logged():
    log = choices(
        ("busy", "a", -2, 60), ("busy", "b", -1, 30), ("busy", "lucky", 9, 1),
        ("rare", "a", -3, 2), ("rare", "b", 5, 1), ("other", "c", -9, 20),
    )  # fmt: skip
    policy = vf.recommend(log, discount=1).policy
    assert policy.act(["busy", "rare", "other"]).tolist() == ["b", "a", "c"]
    assert policy.support(["busy", "rare", "new"]).tolist() == ["supported", "thin", "unseen"]
    assert policy.action_values("other").tolist() == [-np.inf, -np.inf, pytest.approx(-9), -np.inf]
    assert policy.act("busy", allowed=[False, False, True, True]) == "lucky"
    with pytest.warns(UserWarning, match="not in the log"):
        assert policy.act("new") == "a"


def test_nothing_is_gained_by_steering_to_where_the_log_stops():
    action = np.arange(400) % 2
    data = vf.Transitions(
        state=["home"] * 400, action=action, cost=1.0 + (action == 0), next_state=np.where(action, "void", "home")
    )
    assert vf.recommend(data, discount=0.9).policy.state_values("home") >= 10


def test_a_forbidden_action_adds_nothing_to_a_value():
    """Going on leads to a state with a prize, but there the prize is always forbidden."""
    rows = [(0, 0, 1, 1, True, [1, 1]), (0, 1, 0, 1, False, [1, 0]), (1, 0, 0, 1, True, [1, 1])] * 100
    rows += [(1, 1, 9, 1, True, [1, 1])] * 100
    names = "state", "action", "reward", "next_state", "terminated", "next_allowed"
    data = vf.Transitions(**dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))
    assert vf.recommend(data, discount=1).policy.act([0, 1]).tolist() == [0, 1]


def test_regressions_are_candidates_and_win_where_states_are_smooth():
    problem = Dosing()
    advice = vf.recommend(problem.log(0), discount=0.9)
    tried = {each.candidate.approximator for each in advice.trials if np.isfinite(each.lead)}
    assert tried == {"table", "linear", "tree", "extra-trees", "boosting", "neighbors"}
    assert advice.policy.model_ is not None
    assert advice.verdict == "better" and advice.value.low <= problem.value(advice.policy) <= advice.value.high


@pytest.mark.parametrize("approximator", ["linear", "network", "tree", "extra-trees", "boosting", "neighbors"])
def test_each_approximator_learns_and_is_saved(approximator, tmp_path):
    random = np.random.default_rng(0)
    state, action = random.uniform(-1, 1, (400, 2)), random.integers(2, size=400)
    reward = 100 + state[:, 1] + action * state[:, 0]
    data = vf.Transitions(state=state, action=action, reward=reward, next_state=state, terminated=True)
    advice = vf.recommend(data, discount=0.9, approximator=approximator)
    advice.policy.save(tmp_path / "policy.vf")
    assert advice.chosen.approximator == approximator
    assert np.mean(advice.policy.act(state) == (state[:, 0] > 0)) > 0.8
    assert vf.load(tmp_path / "policy.vf").action_values(state).tolist() == advice.policy.action_values(state).tolist()


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([1, 2, 3, 8, 40, 300]),
    columns=st.lists(st.sampled_from(["label", "whole", "real", "constant"]), min_size=1, max_size=3),
    discount=st.sampled_from([0, 0.9, 0.999, 1]),
    ending=st.sampled_from([0, 0.05, 1]),
    episodes=st.sampled_from([1, 3, 30]),
    scale=st.sampled_from([0, 1, -1e9]),
    actions=st.integers(1, 4),
)
def test_any_log_gives_possible_values_and_logged_actions(
    seed, rows, columns, discount, ending, episodes, scale, actions
):
    random = np.random.default_rng(seed)
    kinds = {"label": random.choice(list("abcdef"), rows), "whole": random.integers(4, size=rows)}
    kinds |= {"real": random.lognormal(size=rows), "constant": np.full(rows, 0.1)}
    state = {f"x{j}": kinds[kind] for j, kind in enumerate(columns)}
    frame = state | {
        "a": random.integers(actions, size=rows),
        "r": scale * random.random(rows),
        "p": [1 / actions] * rows,
    }
    frame |= {"done": random.random(rows) < ending, "e": random.integers(episodes, size=rows)}
    try:
        log = vf.read_log(
            frame, state=list(state), action="a", reward="r", terminated="done", episode="e", probability="p"
        )
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            advice = vf.recommend(log, discount=discount, approximator="table")
    except vf.InputError:
        assert rows < 40 or (discount == 1 and not frame["done"].any())
        return
    low, high = sorted([0, scale * (1 / (1 - discount) if discount < 1 else np.inf) if scale else 0])
    for each in (advice.value, advice.current):
        assert np.isfinite(each.estimate) and low <= each.estimate <= high
        assert each.note if each.low is None else low <= each.low <= each.estimate <= each.high <= high
    values = advice.policy.state_values(log.state)
    assert np.isfinite(values).all() and low <= values.min() <= values.max() <= high
    assert json.dumps(advice.as_dict()) and str(advice)
    if set(columns) == {"label"}:
        logged = set(zip(log.state[:, 0], log.action, strict=True))
        assert not advice.refit or set(zip(log.state[:, 0], advice.policy.act(log.state), strict=True)) <= logged


def test_buses(public_data):
    buses = Buses(public_data("zurcher/buses.csv"))
    assert buses.best == pytest.approx(161.52, abs=0.01)
    assert buses.value(vf.recommend(buses.log(), discount=0.999).policy) < 1.02 * buses.best


def test_two_thousand_sepsis_episodes_cannot_tell(public_data):
    columns = {"state": "state", "action": "action", "reward": "reward", "next_state": "next_state"}
    columns |= {"episode": "patient", "terminated": "done", "categorical": "state", "probability": "prob"}
    advice = vf.recommend(vf.read_log(public_data("icu-sepsis/clinician_2000.csv"), **columns), discount=1)
    assert advice.verdict == "cannot tell" and advice.current.low < 0.782 < advice.current.high


def test_tic_tac_toe_makes_no_illegal_move(public_data):
    columns = {"state": "State", "action": "Action", "reward": "Reward", "next_state": "NextState", "ends": "terminal"}
    log = vf.read_log(public_data("tictactoe/tictactoe.csv.gz"), **columns)
    boards, advice = sorted(set(log.state)), vf.recommend(log, discount=1)
    assert all(board[int(move[1]) - 1] == "." for board, move in zip(boards, advice.policy.act(boards), strict=True))
    assert advice.verdict == "better"
