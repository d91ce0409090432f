"""A worker's side of a sweep: making a batch of runs, and scoring them."""

import dataclasses
import functools
import importlib.metadata
import inspect
import json
import math
import threading
from typing import Any

import numpy as np

import valuefit
from valuefit.core.arrays import Ints
from valuefit.core.errors import DivergenceError, InputError
from valuefit.core.random import derive
from valuefit.core.transitions import Transitions
from valuefit.experience.collecting import UNLIMITED, collect
from valuefit.experiments.sweeps import probes, scores
from valuefit.experiments.sweeps.rigs import NO_PLACES, NO_VALUES, PredictionRig, Rig, Run
from valuefit.experiments.sweeps.study import Plan, Setting
from valuefit.incremental.control import Controller
from valuefit.incremental.prediction import Predictor
from valuefit.problems.problem import Problem

PACKAGES = ("valuefit", "numpy", "numba")
GREEDY_EPISODES = 20
_HELD_OUT = 5
"""One in so many episodes of a log is kept for scoring."""
_TRIAL_STEPS = 2000
_STEPS_A_BATCH = 4_000_000
"""Of the fastest kind, which take a few tenths of a second."""

stopped: set[str] = set()
"""The tokens of interrupted sweeps. Threads of this process drop the runs that they are making for those."""
_worker = threading.local()


class Stopped(Exception):
    """The sweep was interrupted."""


@dataclasses.dataclass
class Batch:
    """Run i has the setting `settings[which[i]]`, and the seed that `numbers[i]` counts from 0."""

    settings: list[Setting]
    which: Ints
    numbers: Ints


@dataclasses.dataclass
class Effort:
    """How to group one build's runs. It is a guess, and never changes their results."""

    share: float = 1.0
    """Of a batch, for one run."""
    by_seed: bool = False
    """Whether each seed needs a learner of its own, so that its runs had best go together."""


def record_type(points: int) -> np.dtype[Any]:
    """What is kept of a run. `number` counts its seed from 0."""
    whole = [(name, "<i8") for name in ("setting", "number", "steps")]
    return np.dtype([*whole, ("score", "<f8"), ("diverged", "?"), ("curve", "<f8", (points,))])


@functools.cache
def _versions() -> str:
    return json.dumps([importlib.metadata.version(name) for name in PACKAGES])


def _discount(model: Any) -> float:
    if np.ndim(discount := model.discount_ if hasattr(model, "discount_") else model.discount):
        raise InputError(
            "A model of several discounts has no one error. Put them in the grid, or give a score function."
        )
    return discount


def run_batch(plan: Plan, batch: Batch, total_steps: int) -> tuple[bytes, str]:
    """The runs' records, and the versions that made them. A thread keeps what it built for its next batch."""
    if getattr(_worker, "token", None) != plan.token:
        _worker.bench, _worker.token = Bench(plan, total_steps), plan.token
    return _worker.bench.records(batch).tobytes(), _versions()


class Bench:
    """Makes one sweep's runs on one thread. `total_steps` tells whether specialised code would repay compiling."""

    def __init__(self, plan: Plan, total_steps: int = 0) -> None:
        self.plan, self._total_steps = plan, total_steps
        self._compiled: Problem | None = None
        self._rig: Rig | None = None
        self._probes: dict[tuple[float, bool], probes.Probe] = {}

    def records(self, batch: Batch) -> np.ndarray:
        plan, rows, places, values = self.plan, [], [], []
        for which, number in zip(batch.which.tolist(), batch.numbers.tolist(), strict=True):
            setting, seed = batch.settings[which], plan.first_seed + number
            self._heed()
            try:
                run, score = self._scored_run(self._rig_for(setting, seed), setting, seed)
            except InputError as error:
                raise InputError(f"In the run with {setting} and seed {seed}: {error}") from None
            rows.append((setting.number, number, run.steps, score, run.diverged))
            places.append(run.places)
            values.append(run.values)
        records = np.zeros(len(rows), record_type(len(plan.marks)))
        for name, column in zip(records.dtype.names or (), zip(*rows, strict=True), strict=False):
            records[name] = column
        if len(plan.marks):
            records["curve"] = scores.curves(plan.marks, places, values)
            for i in np.flatnonzero(records["diverged"]):
                records["curve"][i, plan.marks > places[i].max(initial=0)] = np.nan
        return records

    def check(self, settings: list[Setting]) -> dict[int, Effort]:
        """Refuse an impossible value, by building each setting or trying it on a little data."""
        tried: set[Any] = set()
        rig, efforts = None, {}
        for setting in sorted(settings, key=lambda each: each.build):
            try:
                if setting.build not in efforts:
                    if rig := self._new_rig(setting, self.plan.first_seed):
                        rig.run(lambda _: True)
                    efforts[setting.build] = self._effort(rig)
                if rig is not None:
                    rig.retune(setting)
                    rig.learner._tune(rig.learner.planned_)
                elif new := {(setting.kind, *cell) for cell in setting.cells.items()} - tried:
                    self._try(setting)
                    tried |= new
            except InputError as error:
                raise InputError(f"With {setting}: {error}") from None
        return efforts

    def _effort(self, rig: Rig | None) -> Effort:
        plan = self.plan
        if rig is None or callable(plan.score) or not rig.learner.features_.linear:
            return Effort()
        features = rig.learner.features_
        steps = plan.steps or (plan.episodes or 0) * 200
        step = max(features.width_ / 16, 1) if self._compiled else 200
        start = 50_000 if plan.score == "greedy" else 5000 if rig.surveyed else 500
        return Effort((steps * step + start + features.size_ * features.actions_ / 50) / _STEPS_A_BATCH, rig.surveyed)

    def _try(self, setting: Setting) -> None:
        """What fails on a little data may only need more, so the whole run has the last word."""
        plan = self.plan
        try:
            learner = setting.learner(plan.first_seed)
            if plan.logged:
                learner.fit(plan.source[:_TRIAL_STEPS])
            else:
                self._learn(learner, plan.first_seed, min(plan.steps or UNLIMITED, _TRIAL_STEPS), None, lambda _: True)
        except InputError:
            self._plain_run(setting, plan.first_seed)
        except DivergenceError:
            pass

    def _heed(self, _: object = None) -> None:
        if self.plan.token in stopped:
            raise Stopped

    def _problem(self) -> Problem:
        problem = self._compiled or self.plan.problem()
        self._compiled = problem if problem.compiled else None
        return problem

    def _probe(self, learner: Any) -> probes.Probe:
        if getattr(learner, "target_policy", None) is not None and self.plan.score in scores.ERRORS:
            raise InputError("The returns that are seen are not a target_policy's. Give a function as the score.")
        question = _discount(learner), learner.actions_ is not None
        if question not in self._probes:
            self._probes[question] = probes.probe_of_problem(self._problem(), *question)
        return self._probes[question]

    def _new_rig(self, setting: Setting, seed: int) -> Rig | None:
        learn = None if self.plan.logged else getattr(setting.kind, "learn", None)
        if learn is Controller.learn:
            return Rig(self.plan, self._problem(), setting, seed, self._total_steps)
        plain = (
            learn is Predictor.learn
            and issubclass(setting.kind, Predictor)
            and setting.kind.partial_fit is Predictor.partial_fit
        )
        if plain and setting.parameters.get("target_policy") is None:
            return PredictionRig(self.plan, self._problem(), setting, seed, self._probe)
        return None

    def _rig_for(self, setting: Setting, seed: int) -> Rig | None:
        """The last rig, restarted, if it can make this run."""
        if self._rig is not None and self._compiled and self._rig.can_turn_to(setting, seed):
            self._rig.turn_to(setting, seed)
        else:
            self._rig = self._new_rig(setting, seed)
        return self._rig

    def _scored_run(self, rig: Rig | None, setting: Setting, seed: int) -> tuple[Run, float]:
        score = self.plan.score
        run, held_out = None if rig is None else rig.run(self._heed), None
        if run is None:
            run, held_out = self._plain_run(setting, seed)
        if run.diverged:
            return run, math.nan
        if score in scores.RETURNS:
            return run, scores.of_returns(score, run.values, run.unfinished)
        if score in scores.ERRORS and held_out is None:
            return run, run.values[-1] if score == "error" else np.add.reduce(run.values) / len(run.values)
        return run, self._score_of_model(run.model, seed, held_out)

    def _score_of_model(self, model: Any, seed: int, held_out: Any) -> float:
        score = self.plan.score
        if score == "greedy":
            return valuefit.evaluate(model, self._problem(), GREEDY_EPISODES, seed=seed).estimate
        if score == "estimate":
            return valuefit.estimate(model, held_out, discount=_discount(model)).estimate
        if score == "error":
            coded = held_out.recoded(model.states_, model.actions_)
            return probes.error_of(model, probes.probe_of_returns(coded, _discount(model)))
        if not hasattr(result := score(model), "__float__") or np.ndim(result):
            raise InputError(f"The score function must give a number, not {result!r}.")
        return float(result)

    def _plain_run(self, setting: Setting, seed: int) -> tuple[Run, Transitions | None]:
        """A run through the learner's own `learn` or `fit`, and the rows of a log that it did not see."""
        plan, learner = self.plan, setting.learner(seed)
        seen, held_out = self._split(seed) if plan.logged else (None, None)
        errors: dict[int, float] = {}

        def watch(_: Any, ended: bool = False) -> None:
            self._heed()
            if plan.score in scores.ERRORS and (ended or hasattr(learner, "history_")):
                place = learner.steps_ if plan.steps else len(getattr(learner, "history_", ())) or plan.episodes
                errors[place or 0] = probes.error_of(learner, self._probe(learner))

        try:
            if seen is not None:
                return Run(learner.fit(seen), len(seen)), held_out
            self._learn(learner, seed, plan.steps, plan.episodes, watch)
            watch(learner, ended=True)
            run = Run(learner, learner.steps_, unfinished=getattr(learner, "open_return_", math.nan))
        except DivergenceError as error:
            run = Run(learner, error.step or 0, diverged=True)
        if errors:
            run.places, run.values = np.array(list(errors)), np.array(list(errors.values()))
        elif plan.score not in scores.ERRORS and hasattr(history := getattr(learner, "history_", None), "ended_at"):
            run.places = history.ended_at if plan.steps else np.arange(1, len(history) + 1)  # type: ignore[union-attr,arg-type]
            run.values = history.returns  # type: ignore[union-attr]
        else:
            run.places, run.values = NO_PLACES, NO_VALUES
        return run, None

    def _learn(self, learner: Any, seed: int, steps: int | None, episodes: int | None, callback: Any) -> None:
        """A learner that cannot act for so long is fitted to that much experience of uniform actions."""
        taken = inspect.signature(learner.learn).parameters if hasattr(learner, "learn") else ()
        if "episodes" in taken or "options" in taken:
            learner.learn(self._problem(), steps, episodes=episodes, callback=callback)
        elif taken and steps:
            learner.learn(self._problem(), steps, callback=callback)
        elif hasattr(learner, "fit"):
            data = collect(self._problem(), steps, episodes=episodes, seed=seed)
            learner.fit(data).steps_ = len(data)
        else:
            raise InputError(f"{type(learner).__name__} counts in steps, not in episodes.")

    def _split(self, seed: int) -> tuple[Transitions, Transitions | None]:
        """A seed picks the episodes to hold out. A log of few episodes is cut into stretches first."""
        data = self.plan.source
        if callable(self.plan.score):
            return data, None
        if len(data) < _HELD_OUT:
            raise InputError(f"A log of {len(data)} rows is too short to hold some out for the score.")
        if data.ratio is not None and self.plan.score == "error":
            raise InputError("The returns in an off-policy log are not the target's. Give a function as the score.")
        ends = data.ends()
        piece = np.cumsum(ends) - ends if ends.sum() >= 2 * _HELD_OUT else np.arange(len(data)) * 20 // len(data)
        piece = np.unique(piece, return_inverse=True)[1]
        held = (np.random.default_rng(derive(seed, 8)).permutation(piece[-1] + 1) % _HELD_OUT == 0)[piece]
        return data[~held], data[held]
