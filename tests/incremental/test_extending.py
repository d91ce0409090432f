"""Learners added from outside the package: the examples against plain NumPy, and each slip that an author may make."""

import dataclasses
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import valuefit as vf
from valuefit.core.random import derive
from valuefit.experiments.contract import stream
from valuefit.features import Fourier, Tiles
from valuefit.incremental.rules import Rule

sys.path.append(str(Path(__file__).parents[2] / "examples"))
TILES, DENSE, DATA = Tiles(3, 2, 0, 1), Fourier(1, 0, 1), stream(3, 400)


def rows(features, data=DATA):
    """For each transition: x, action, reward, x' (zero after the end), and whether its trace stops."""
    x, following = (features.transform(each) for each in (data.state, data.next_state))
    x, following = (each.toarray() if sparse.issparse(each) else each for each in (x, following))
    return zip(x, data.action, data.reward, following * ~data.terminated[:, None], data.ends(), strict=True)


def split_mix(counter):
    while True:
        z = counter = (counter + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


def test_double_q_learning_is_the_textbooks_two_tables():
    tables, coins = np.zeros((2, 3, 4)), split_mix(derive(5, 100))
    for x, action, reward, following, _ in rows(DENSE):
        mine, other = tables if next(coins) < 0.5 else tables[::-1]
        error = reward + 0.9 * (other @ following)[(mine @ following).argmax()] - mine[action] @ x
        mine[action] += 0.1 * error * x
    model = importlib.import_module("double_q").DoubleQ(DENSE, discount=0.9, step_size=0.05, seed=5).fit(DATA)
    assert model.weights_ == pytest.approx(tables.mean(axis=0), abs=1e-9)


def test_retrace_truncates_its_ratios():
    policy, behavior = np.array([0.1, 0.2, 0.7]), 1 / 3
    columns = {
        name: getattr(DATA, name) for name in ("state", "action", "reward", "next_state", "terminated", "truncated")
    }
    w, z = np.zeros((2, 3, 27))
    for x, action, reward, following, ends in rows(TILES):
        error = reward + 0.9 * policy @ w @ following - w[action] @ x
        z *= 0.9 * 0.8 * min(1, policy[action] / behavior)
        z[action] += x
        w += 0.05 * error * z
        z *= not ends
    learner = importlib.import_module("retrace").Retrace(TILES, discount=0.9, step_size=0.05, trace_decay=0.8)
    model = learner.set_params(target_policy=policy).fit(vf.Transitions(**columns, behavior_probability=behavior))
    assert model.weights_ == pytest.approx(w, abs=1e-9)


@pytest.mark.parametrize(("features", "of"), [(TILES, "actions"), (DENSE, "states")])
def test_autostep_is_the_papers_table(features, of):
    blocks = 3 if of == "actions" else 1
    w, h, v = np.zeros((3, blocks * features.transform(DATA.state).shape[1]))
    alpha = w + 0.1
    for (x, action, reward, following, _), next_action in zip(rows(features), DATA.next_action, strict=True):
        x, following = (
            np.kron(np.eye(blocks)[action % blocks], x),
            np.kron(np.eye(blocks)[next_action % blocks], following),
        )
        error = reward + 0.9 * w @ following - w @ x
        v = np.maximum(abs(error * x * h), v + 1e-4 * alpha * x * x * (abs(error * x * h) - v))
        alpha = alpha * np.exp(0.3 * error * x * h / np.where(v > 0, v, 1))
        alpha = alpha / np.where(x != 0, max(alpha @ (x * x), 1), 1)
        w = w + alpha * error * x
        h = h * (1 - alpha * x * x) + alpha * error * x
    learner = importlib.import_module("autostep").Autostep(features, discount=0.9, of=of, meta_step_size=0.3)
    assert learner.fit(DATA).weights_.ravel() == pytest.approx(w, abs=1e-9)


class Scaled(Rule):
    """With a default, annotations as `from __future__ import annotations` leaves them, and no `return`."""

    scale: "float" = 1.0
    steps: "int"

    def update(self, store, row, next_row, step):
        self.steps += 1
        store.add(row, step.action, self.scale * step.step_size * step.error)


class PassesOn(vf.TD):
    def __init__(self, features=None, beta=None, **others):
        super().__init__(features, **others)
        self.beta = beta

    def _rule(self):
        return Scaled() if self.beta is None else Scaled(scale=self.beta)


def td(step_size):
    return vf.TD(TILES, discount=0.9, step_size=step_size)


def test_own_arguments_and_those_passed_on_are_all_kept():
    learner = PassesOn(TILES, beta=2.0, discount=0.9, step_size=0.05, seed=4)
    assert clone(learner).get_params()["seed"] == 4
    assert learner.fit(DATA).weights_ == pytest.approx(td(0.1).fit(DATA).weights_)
    assert learner.set_params(beta=None).fit(DATA).weights_ == pytest.approx(td(0.05).fit(DATA).weights_)
    vf.check_learner(PassesOn)


def test_a_change_to_an_own_argument_is_taken_up_and_what_was_counted_stays():
    learner = PassesOn(TILES, beta=2.0, discount=0.9, step_size=0.05).fit(DATA[:200])
    expected = td(0.1).fit(DATA[:200]).set_params(step_size=0.15).partial_fit(DATA[200:])
    assert learner.set_params(beta=3.0).partial_fit(DATA[200:]).weights_ == pytest.approx(expected.weights_)
    assert learner._agent.rule.steps == 400


@pytest.mark.parametrize(
    ("given", "cause"), [({"trace_decay": 0.9}, "never reads"), ({"trace": "forward"}, "no forward")]
)
def test_a_trace_that_the_rule_would_ignore_is_refused(given, cause):
    with pytest.raises(vf.InputError, match=cause):
        PassesOn(TILES, discount=0.9, **given).fit(DATA)


def test_a_controller_with_a_rule_of_one_step_gets_no_trace():
    class OneStep(vf.Sarsa):
        def _rule(self):
            return Scaled()

    assert OneStep(TILES, discount=0.9).fit(DATA).trace_decay_ == 0


class Misspelt(Rule):
    def update(self, store, row, next_row, step):
        store.add(row, step.action, step.step_size * step.eror)


class Undeclared(Rule):
    def update(self, store, row, next_row, step):
        self.total = step.error


class WrongCall(Rule):
    def update(self, store, row, next_row, step):
        store.add(row, "left", step.error)


class Unset(Rule):
    totals: np.ndarray


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Misspelt, ["'eror'. Did you mean 'error'?", "step.step_size * step.eror"]),
        (Undeclared, ["'total'", "self.total = step.error"]),
        (WrongCall, ['store.add(row, "left"']),
        (Unset, ["without its totals"]),
    ],
)
def test_a_slip_in_a_rule_gives_a_short_error_that_shows_the_line(rule, words):
    learner = type("Slipped", (vf.TD,), {"_rule": lambda self: rule()})(TILES, discount=0.9)
    with pytest.raises(vf.InputError) as caught:
        learner.fit(DATA)
    assert [word for word in words if word not in str(caught.value)] == []
    assert len(str(caught.value).splitlines()) <= 3 and not hasattr(learner, "weights_")


class DropsItsArgument(vf.TD):
    def __init__(self, features=None, beta=0.1, **others):
        super().__init__(features, **others)
        self.rate = beta


class DrawsItsOwn(vf.TD):
    def _rule(self):
        return Scaled(scale=np.random.default_rng().random())


class Idle(vf.TD):
    def _rule(self):
        return Scaled(scale=0.0)


@dataclasses.dataclass(eq=False, repr=False)
class CountsItsBatches(vf.TD):
    def partial_fit(self, data):
        return super().partial_fit(data[:-1] if data and len(data) > 50 else data)


@pytest.mark.parametrize(
    ("kind", "promise"),
    [
        (DropsItsArgument, "keeps each argument"),
        (DrawsItsOwn, "same seed"),
        (Idle, "differ between states"),
        (CountsItsBatches, "any split"),
        (dict, "subclass"),
    ],
)
def test_the_contract_names_what_a_learner_breaks(kind, promise):
    with pytest.raises(vf.InputError, match=promise):
        vf.check_learner(kind)
