import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs_problems import Balancing, Dosing, Engines, Maze
from scipy import sparse, stats

import valuefit as vf
from valuefit.evaluation.equations import Equations
from valuefit.evaluation.partition import partition


def bandit(action, reward, state=0, **more):
    states = np.broadcast_to(state, len(action))
    return vf.Transitions(state=states, action=action, reward=reward, next_state=states, terminated=True, **more)


def holds(found, truth):
    return found.low <= truth <= found.high


def test_one_step_episodes_give_a_mean_and_nearly_students_interval():
    random = np.random.default_rng(0)
    action = random.integers(2, size=2000)
    reward = action + random.normal(size=2000)
    found = vf.estimate(lambda state: 1, bandit(action, reward, behavior_probability=0.5), discount=1)
    chosen = reward[action == 1]
    assert [each.estimate for each in found.methods.values()] == pytest.approx([chosen.mean()] * 3)
    assert found.high - found.estimate == pytest.approx(1.96 * stats.sem(chosen), rel=0.02)
    assert found.current.estimate == pytest.approx(reward.mean())
    assert found.gain.estimate == pytest.approx(chosen.mean() - reward.mean())
    assert found.verdict == "better"


def test_with_costs_values_are_costs_and_a_positive_gain_is_still_better():
    action = np.arange(200) % 2
    data = bandit(action, None, cost=1 + 2 * action + np.arange(200) % 3 / 100)
    cheap, dear = (vf.estimate([each], data, discount=1) for each in (0, 1))
    assert (cheap.estimate, cheap.gain.estimate) == pytest.approx((1.01, 1), abs=0.001)
    assert (cheap.verdict, dear.verdict) == ("better", "worse")
    assert cheap.low < cheap.estimate < cheap.high


def test_a_cut_is_not_an_end():
    data = vf.Transitions(state=[0] * 100, action=[0] * 100, reward=1.0, next_state=[0] * 100, truncated=[0, 1] * 50)
    found = vf.estimate([0], data, discount=0.9)
    assert (found.estimate, found.verdict) == (pytest.approx(10), "cannot tell")
    with pytest.raises(vf.InputError, match="No episode in this log ends"):
        vf.estimate([0], data, discount=1)


def test_an_action_never_seen_is_not_worth_zero_and_gets_no_interval():
    found = vf.estimate([1], bandit([0] * 50, -5 - np.arange(50) % 2, actions=2), discount=1)
    assert (found.estimate, found.low, found.verdict) == (pytest.approx(-5.5), None, "cannot tell")
    assert "Too little support" in found.note


def test_a_threshold_that_the_log_never_crossed_cannot_be_judged():
    state = np.random.default_rng(0).random(2000)
    data = bandit(1 * (state > 0.5), state + (state > 0.5), state)
    assert vf.estimate(lambda x: int(x > 0.2), data, discount=1).low is None
    assert holds(vf.estimate(lambda x: int(x > 0.5), data, discount=1), 1.0)


def test_a_policy_that_never_ends_gets_no_interval():
    action = np.arange(100) % 2
    data = vf.Transitions(state=[0] * 100, action=action, reward=1.0, next_state=[0] * 100, terminated=action)
    found = vf.estimate([0], data, discount=1)
    assert found.low is None and found.estimate <= found.current.estimate + 1e-9


def test_intervals_respect_episodes():
    """Each episode has a level of its own, so its 50 rows are worth about one."""
    level = np.random.default_rng(0).normal(size=40)
    same = np.zeros(2000, dtype=int)
    data = vf.Transitions(
        state=same, action=same, reward=level.repeat(50), next_state=same, episode=np.arange(2000) // 50
    )
    found = vf.estimate([0], data, discount=0.5)
    assert found.high - found.estimate == pytest.approx(2 * 2.02 * stats.sem(level), rel=0.05)


def test_intervals_cover_the_exact_value_and_a_false_better_is_rare():
    maze, null, rule = Maze(), Maze(signal=0.0), np.arange(20) % 3
    truth = maze.value(rule.__getitem__)
    assert sum(holds(vf.estimate(rule, maze.log(seed, 200), discount=0.95), truth) for seed in range(60)) >= 54
    assert sum(vf.estimate(rule, null.log(seed, 200), discount=0.95).verdict == "better" for seed in range(60)) <= 3


def test_every_method_finds_the_value_of_a_random_policy():
    maze = Maze()
    table = 0.8 * maze.habits + 0.2 * np.eye(3)[np.arange(20) % 3]
    found = vf.estimate(table, maze.log(0, 5000), discount=0.95)
    assert list(found.methods) == ["fitted_q", "importance_sampling", "doubly_robust"]
    assert all(
        holds(each, maze.worth(table.__getitem__)) and each.high - each.low < 0.4 for each in found.methods.values()
    )


def test_continuous_states_that_confound_the_actions():
    def rule(state):
        return np.digitize(-state[..., 0] - state[..., 1], [-0.5, 0.5])

    found = vf.estimate(rule, Dosing().log(0), discount=0.9)
    assert holds(found, Dosing().value(rule)) and holds(found.current, Dosing().current)
    assert found.verdict == "better"


def test_a_policy_that_stays_where_the_log_only_passes_through():
    found = vf.estimate(lambda s: int(np.digitize(s[0] + 0.3 * s[1], [-0.1, 0.1])), Balancing().log(0), discount=0.95)
    assert found.estimate > -0.02 and holds(found, 0.0)  # it never falls


def test_cut_episodes_and_a_policy_that_drives_off_the_data():
    def rule(miles):
        return np.where(miles > 150_000, "replace", "keep")[()]

    engines = Engines()
    log = engines.log(0)
    found, never = (vf.estimate(each, log, discount=0.99) for each in (rule, lambda miles: "keep"))
    assert holds(found, engines.value(rule)) and found.verdict == "better"
    assert never.verdict != "better" and never.gain.estimate < 0


def test_one_stream_is_split_into_blocks_of_time():
    chain = vf.problems.ChainWalk()
    found = vf.estimate([0.5, 0.5], vf.collect(chain, 20_000, seed=0), discount=0.9)
    assert "blocks of time" in str(found) and holds(found.gain, 0)


@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 20), st.lists(st.booleans(), min_size=1, max_size=3))
def test_a_cell_holds_its_own_rows_and_one_set_of_labels(seed, count, least, labelled):
    random, labelled = np.random.default_rng(seed), np.array(labelled)
    rows = random.integers(5, size=(count, len(labelled))) + ~labelled * random.random((count, 1)).round(1)
    cells = partition(rows, labelled, np.ones(len(labelled)), least, random.integers(2, size=count))
    found, known = cells.locate(rows)
    assert known.all() and (cells.nearest(rows, found) == rows).all() and len(set(found)) == len(cells)
    assert (cells.low == cells.high)[:, labelled].all()
    assert labelled.any() or np.bincount(found).min() >= min(least, count)


@pytest.mark.parametrize("mixing", [True, False])
def test_large_equations_agree_with_a_dense_solve(mixing):
    random, states = np.random.default_rng(0), np.arange(900).repeat(3)
    following = random.integers(900, size=2700) if mixing else (states + random.integers(2, size=2700)) % 900
    moves, known = sparse.csr_array((np.full(2700, 0.333), (states, following)), (900, 900)), random.random(900)
    dense = np.eye(900) - moves.toarray()
    assert Equations(moves).solve(known) == pytest.approx(np.linalg.solve(dense, known))
    assert Equations(moves).solve(known, transposed=True) == pytest.approx(np.linalg.solve(dense.T, known))


def test_a_deadline_that_the_state_does_not_show_is_pointed_out():
    frame = {"job": np.arange(90) // 3, "step": np.arange(90) % 3, "s": [0] * 90, "a": [0] * 90, "r": [1.0] * 90}
    for state, told in (("s", True), (["s", "step"], False)):
        log = vf.read_log(frame, state=state, action="a", reward="r", episode="job", ends="terminal")
        assert ("deadline" in str(vf.estimate(lambda state: 0, log, discount=1))) == told
