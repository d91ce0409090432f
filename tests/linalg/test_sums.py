import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import valuefit as vf
from valuefit import features
from valuefit.linalg import matrices, traces
from valuefit.linalg.sums import sums_of

FAMILIES = {"sparse": features.Tiles(3, 4), "dense": features.Radial(4)}
DISCOUNTS = [0.5, 1.0]


def walk(seed, rows=60):
    random = np.random.default_rng(seed)
    states = random.random(rows + 1)
    return vf.Transitions(
        state=states[:-1],
        next_state=np.where(random.random(rows) < 0.05, 0.5, states[1:]),
        action=random.integers(2, size=rows),
        reward=random.normal(size=(rows, 2)),
        terminated=random.random(rows) < 0.05,
        truncated=random.random(rows) < 0.05,
        ratio=random.choice([0.0, 0.7, 1.3, 1.5], size=rows),
        actions=2,
    )


def row_by_row(data, fitted, discount, trace_decay, chances):
    here, there = (matrices.dense(fitted.transform(states)) for states in (data.state, data.next_state))
    a = b = c = trace = 0
    for i, ends in enumerate(data.ends()):
        x, onward, ratio = here[i], there[i] * ~data.terminated[i], data.ratio[i]
        if chances is not None:
            x, onward = np.kron(np.eye(2)[data.action[i]], x), np.kron(chances[i], onward)
        trace = discount * trace_decay * ratio * trace + (ratio if chances is None else 1) * x
        a, b, c = a + np.outer(trace, x - discount * onward), b + np.outer(trace, data.reward[i]), c + np.outer(x, x)
        trace = trace * ~ends
    return a, b, c


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("of_actions", [False, True])
@given(seed=st.integers(0, 999), trace_decay=st.sampled_from([0, 0.6, 1]), cuts=st.sets(st.integers(1, 59), max_size=6))
def test_sums_of_any_split_equal_the_definition(family, of_actions, seed, trace_decay, cuts):
    data = walk(seed)
    chances = np.random.default_rng(seed).dirichlet([1, 1], len(data)) if of_actions else None
    fitted = FAMILIES[family].fitted(data.states, data.coded.state, 1 + of_actions)
    bounds = [0, *sorted(cuts), len(data)]
    first, *rest = (
        sums_of(data[part], fitted, DISCOUNTS, trace_decay, data.ratio[part], chances[part] if of_actions else None)
        for part in map(slice, bounds, bounds[1:])
    )
    total = first + sum(rest[1:], rest[0]) if rest else first
    assert total.rows == len(data)
    for k, discount in enumerate(DISCOUNTS):
        expected = row_by_row(data, fitted, discount, trace_decay, chances)
        for ours, theirs in zip((total.a[k], total.b[k], total.c), expected, strict=True):
            np.testing.assert_allclose(matrices.dense(ours), theirs, atol=1e-10)


def test_small_chunks_and_little_room_for_traces_change_nothing(monkeypatch):
    monkeypatch.setattr(matrices, "chunk_rows", lambda _: 70)
    monkeypatch.setattr(traces, "_ENTRIES_AT_ONCE", 8)
    data = walk(0, rows=500)
    fitted = features.Tiles(2, 30).fitted(data.states, data.coded.state)
    total = sums_of(data, fitted, 0.9, 0.9, data.ratio)
    np.testing.assert_allclose(total.a[0].toarray(), row_by_row(data, fitted, 0.9, 0.9, None)[0], atol=1e-10)
